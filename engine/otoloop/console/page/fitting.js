// The fitting screen: from an audiogram, through a rule and fine-tuning, to a saved configuration.

import { get, post } from "./api.js";
import { audiogram } from "./audiogram.js";
import { button, field, outcome, toggle, viewChoice, whileShown } from "./controls.js";
import { capital, card, h, setText } from "./dom.js";
import { download } from "./files.js";
import { gainEditor } from "./gains.js";
import { unlessComparing } from "./listen.js";
import { speechMap } from "./speech-map.js";
import { state } from "./state.js";

const LEVELS = ["Soft", "Medium", "Loud"];

function audiogramCard() {
  const [entry, rule, result] = [audiogram(), field("Rule", {}, "select"), outcome()];
  const prescribe = async () => {
    const { notes } = await post("fitting/prescribe", {
      ...entry.thresholds(),
      rule: rule.input.value,
    });
    return ["The aid now has this fitting.", ...notes].join(" ");
  };
  const row = h("div.row", rule, button("Prescribe and apply", prescribe, result, "primary"));
  let shown = sessionStorage.getItem("fitted");
  const show = (fitting) => {
    const first = !rule.input.length;
    if (first) rule.input.append(...fitting.rules.map((name) => h("option", name)));
    // What is being typed gives way only when the aid's own audiogram or rule has changed.
    const now = JSON.stringify([fitting.rule, fitting.thresholds_db_hl]);
    if (fitting.rule && (first || now !== shown)) rule.input.value = fitting.rule;
    if (now === shown) return;
    sessionStorage.setItem("fitted", (shown = now));
    if (Object.keys(fitting.thresholds_db_hl).length) entry.set(fitting.thresholds_db_hl);
  };
  return { element: card("Audiogram", entry.tools, entry.parts, row, result), show };
}

function saving() {
  const [name, result] = [field("Name", { type: "text", placeholder: "aid-1" }), outcome()];
  const save = async () => {
    const saved = await post("config", { name: name.input.value });
    const { folder } = await get("files");
    link.replaceChildren(download(saved.name, "Download"));
    return `Saved. Any command takes it: --config "${folder}/${saved.name}"`;
  };
  const link = h("span");
  return [h("div.row", name, button("Save configuration", save, result), link), result];
}

export function fittingScreen() {
  let [fitting, maps, together] = [null, {}, false];
  const [entry, map, result, mapResult] = [audiogramCard(), speechMap(), outcome(), outcome()];
  const [sidePlace, program] = [h("div"), h("small")];
  let side = viewChoice("Ear", [["right", "Right"]], draw);
  const level = viewChoice(
    "Input level",
    LEVELS.map((name, i) => [i, `${name} ${50 + 15 * i}`]),
    draw,
    1,
  );

  const commit = (frequency_hz, gain_db) => {
    const level_db_spl = fitting.levels_db_spl[level.value];
    const request = { side: side.value, frequency_hz, level_db_spl, gain_db, together };
    return result.run(() => post("fitting/gain", request));
  };
  const editor = gainEditor(commit, () => load(state.status));
  const linked = toggle(
    "All levels",
    () => together,
    (wanted) => draw((together = wanted)),
    result,
  );
  const undo = button("Undo", () => post("fitting/undo"), result);
  addEventListener("keydown", (event) => {
    const isUndo = (event.ctrlKey || event.metaKey) && event.key === "z" && !event.shiftKey;
    if (isUndo && undo.offsetParent && !event.target.matches("input")) undo.click();
  });

  const legend = h(
    "p.legend.levels-key",
    LEVELS.map((name, i) => h("span", h(`i.level-${i}`), name)),
  );
  legend.append(h("span.hint", "Drag a point, or use the arrow keys."));
  const fitted = [
    card(["Speech map", map.index], null, map.element, mapResult),
    card(["Gain", program], [linked, undo], editor.element, legend, result),
  ];
  const view = h("div.row.view", sidePlace, level);
  const none = h(
    "div.card.empty",
    h("h2", "No fitting yet"),
    h(
      "p",
      "The aid has flat gain. Click thresholds into the audiogram, type them or load a file, and prescribe.",
    ),
    h("p", "The speech map and the gains to fine-tune then appear here."),
  );

  function draw() {
    const ear = fitting.ears[side.value];
    for (const part of [view, ...fitted]) part.hidden = !ear;
    none.hidden = Boolean(ear);
    undo.disabled = !fitting.can_undo;
    if (!ear) return;
    editor.show({
      ...ear,
      side: side.value,
      levels_db_spl: fitting.levels_db_spl,
      level: level.value,
      together,
    });
    if (maps[side.value]) map.show(maps[side.value], side.value, level.value);
  }

  async function load(status) {
    fitting = await get("fitting").catch(() => fitting);
    if (!fitting) return;
    const sides = Object.keys(fitting.ears).sort().reverse();
    if (sides.length && sidePlace.dataset.sides !== `${sides}`) {
      sidePlace.dataset.sides = sides;
      side = viewChoice(
        "Ear",
        sides.map((name) => [name, capital(name)]),
        draw,
      );
      sidePlace.replaceChildren(side);
    }
    setText(program, status.programs.length > 1 ? `of the program ${status.program}` : "");
    entry.show(fitting);
    draw();
  }

  async function loadMaps(status) {
    if (!status.fitted) return;
    map.element.classList.add("stale");
    if (await mapResult.run(async () => (maps = await get("fitting/speech-map")))) {
      map.element.classList.remove("stale");
      if (maps[side.value]) map.show(maps[side.value], side.value, level.value);
    }
  }

  const screen = h(
    "div.screen.fitting",
    h("div.column", entry.element, h("section.card.saving", saving())),
    h("div.column", view, fitted, none),
  );
  for (const part of [view, ...fitted, none]) part.hidden = true;
  whileShown(screen, load);
  whileShown(fitted[0], loadMaps);
  return unlessComparing(screen, (status) => status.comparison);
}
