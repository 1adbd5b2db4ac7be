// A/B between two programs, blind if wanted. The server draws the order and keeps the log.

import { get, post } from "./api.js";
import { button, field, outcome, segments, toggle, whileShown } from "./controls.js";
import { card, h, isShown, setText } from "./dom.js";
import { download } from "./files.js";
import { on, watch } from "./state.js";

function setup(result) {
  const [a, b] = ["A", "B"].map((name) => field(name, {}, "select"));
  let blind = true;
  watch(
    (status) => status.programs,
    ({ programs }) => {
      for (const { input } of [a, b])
        input.replaceChildren(...programs.map((name) => new Option(name, name)));
      b.input.value = programs.at(-1);
    },
  );
  const start = () => post("comparison/start", { a: a.input.value, b: b.input.value, blind });
  const hide = toggle(
    "Blind",
    () => blind,
    (wanted) => void (blind = wanted),
    result,
  );
  return h("div.row", a, b, hide, button("Begin", start, result, "primary"));
}

function trial(result) {
  const [title, names] = [h("p.help"), [h("small"), h("small")]];
  const options = ["A", "B"].map((side, i) => [side, [h("strong", side), names[i]]]);
  const play = segments("Playing", options, (side) => post("comparison/play", { side }), result);
  play.classList.add("large");
  const choices = [
    ["A", "Prefer A"],
    ["same", "No difference"],
    ["B", "Prefer B"],
  ].map(([side, text]) => button(text, () => post("comparison/choose", { side }), result));
  const end = button("End", () => post("comparison/end"), result, "quiet");
  const element = h("div.trial", h("div.row", title, end), play, h("div.choices", choices));
  on("status", ({ comparison }) => {
    if (!comparison) return;
    const next = comparison.heard_both
      ? "Which is better?"
      : "Listen to both; the keys A and B switch.";
    setText(title, `Trial ${comparison.number}. ${next}`);
    play.select(comparison.playing);
    names.forEach((name, i) => setText(name, comparison.blind ? "" : comparison.programs[i]));
    for (const choice of choices) choice.disabled = !comparison.heard_both;
  });
  addEventListener("keydown", ({ key, target, ctrlKey, metaKey }) => {
    if (ctrlKey || metaKey || !isShown(element) || target.matches("input[type=text], select"))
      return;
    play.children[["a", "b"].indexOf(key.toLowerCase())]?.click();
  });
  return element;
}

export function comparisonCard() {
  const [result, tally] = [outcome(), h("div.tally")];
  const [before, during] = [setup(result), trial(result)];
  const element = card("Compare", null, before, during, result, tally);
  on("status", ({ comparison, programs }) => {
    element.hidden = programs.length < 2;
    during.hidden = !(before.hidden = Boolean(comparison));
  });
  whileShown(element, async () => {
    const { file, trials } = await get("comparison").catch(() => ({}));
    if (!file) return tally.replaceChildren();
    const row = (program) => {
      const [count, bar] = [trials.filter((each) => each.program === program).length, h("b")];
      bar.style.scale = `${count / trials.length} 1`;
      const number = h("span.value", `${count} of ${trials.length}`);
      return h(
        "div.level.wide",
        h("span", program || "No difference"),
        h("div.meter", bar),
        number,
      );
    };
    tally.replaceChildren(
      ...[trials[0].a, trials[0].b].sort().concat("").map(row),
      h("p.help", "Logged in ", download(file)),
    );
  });
  return element;
}
