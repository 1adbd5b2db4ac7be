// Recording and marking, and the files in the console's folder.

import { change, get, link, post } from "./api.js";
import { button, field, outcome, whileShown } from "./controls.js";
import { card, fixed, h, setText } from "./dom.js";
import { on, state } from "./state.js";

export const download = (name, text = name) =>
  h("a", { href: link(`/api/files/${encodeURIComponent(name)}`), download: true }, text);

export function recordingCard() {
  const name = field("Name", { type: "text", placeholder: "take-1" });
  const mark = field("Mark", { type: "text", placeholder: "Telephone at the ear" });
  const [result, markResult, word] = [outcome(), outcome(), h("span")];
  const record = async () => {
    if (!state.status.recording)
      return void (await post("recording/start", { name: name.input.value }));
    const saved = await post("recording/stop");
    name.input.value = "";
    return `Saved as ${saved.name}.`;
  };
  const addMark = async () => {
    const text = mark.input.value || "mark";
    await change("mark", text);
    mark.input.value = "";
    return `Marked “${text}”.`;
  };
  const [recorder, marker] = [
    button(word, record, result, "record"),
    button("Add mark", addMark, markResult),
  ];
  mark.input.onkeydown = ({ key }) => key === "Enter" && marker.click();
  on("status", ({ recording }) => {
    setText(word, recording ? "Stop recording" : "Record");
    name.input.disabled = Boolean(recording);
    marker.disabled = mark.input.disabled = !recording;
  });
  return card(
    "Record",
    null,
    h("div.row", name, recorder),
    result,
    h("div.row", mark, marker),
    markResult,
  );
}

const size = (bytes) =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${fixed(bytes / 1e6, 1)} MB`;

export function filesCard() {
  const [list, place, result] = [h("ul.files"), h("p.help.path"), outcome()];
  const element = card("Files", null, list, place, result);
  const row = ({ name, recording, size_bytes }) =>
    h("li", download(name), h("small", `${recording ? "recording, " : ""}${size(size_bytes)}`));
  whileShown(element, () =>
    result.run(async () => {
      const { folder, files } = await get("files");
      list.replaceChildren(...files.map(row));
      setText(place, `${files.length ? "In" : "Nothing yet. What you save goes to"} ${folder}`);
    }),
  );
  return element;
}
