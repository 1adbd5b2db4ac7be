// The programs, and the chain of the one in use. A stage's controls come from what it declares.

import { change } from "./api.js";
import { comparisonCard } from "./comparison.js";
import { outcome, segments, slider } from "./controls.js";
import { capital, card, fixed, h, isShown, setText } from "./dom.js";
import { gainSlider, sceneCard } from "./listen.js";
import { on, watch } from "./state.js";

const UNITS = { db_spl: "dB SPL", dbfs: "dBFS", db: "dB", hz: "Hz", ms: "ms", deg: "°", mm: "mm" };

/** "width_deg" is Width, in degrees. */
function labelled(name) {
  const [, words, unit] = name.match(new RegExp(`^(.+?)(?:_(${Object.keys(UNITS).join("|")}))?$`));
  return { label: capital(words.replaceAll("_", " ")), unit: UNITS[unit] ?? "" };
}

/** A meter declares no range, so its bar runs from zero, within what it has read so far. */
function meter(stage, name) {
  const { label, unit } = labelled(name);
  const [bar, number] = [h("b"), h("span.value")];
  let [low, high, due] = [0, 1, 0];
  const show = ({ meters }) => {
    const value = meters[`${stage}.${name}`];
    if (value == null) return;
    [low, high] = [Math.min(low, value), Math.max(high, value)];
    bar.style.translate = `${(100 * -low) / (high - low)}%`;
    bar.style.scale = `${value / (high - low)} 1`;
    if (performance.now() < due) return;
    due = performance.now() + 250;
    setText(number, `${fixed(value, Math.abs(value) < 10 && !unit ? 2 : 1)} ${unit}`);
  };
  return { element: h("div.level.wide", h("span", label), h("div.meter", bar), number), show };
}

function stageStep({ name, help, parameters, meters }, index) {
  const sliders = Object.entries(parameters).map(([key, { low, high, unit, help }]) => {
    const write = (value) => change(`${name}.${key}`, value);
    const element = slider({ label: labelled(key).label, low, high, unit, help, write });
    return { element, show: ({ stages }) => element.show(stages[index].parameters[key].value) };
  });
  const parts = [...sliders, ...meters.map((key) => meter(name, key))];
  const about =
    name === "compressor"
      ? ["Its gains are set under ", h("a", { href: "#fitting" }, "Fitting"), "."]
      : help;
  return {
    parts,
    element: step(
      name,
      about,
      parts.map((part) => part.element),
    ),
  };
}

const step = (name, about, ...controls) =>
  h("li", h("h3", name), about && h("p.help", about), controls);

function chainCard() {
  const [list, canceller] = [h("ol.chain"), h("span")];
  const first = [step("Feedback canceller", canceller), step("Flat gain", null, gainSlider())];
  const last = step(
    "Guard and limiter",
    "Always last, and always on. Only the rig's profile sets their limits.",
  );
  let steps = [];
  const shape = ({ name, parameters, meters }) => [
    name,
    meters,
    Object.entries(parameters).map(([key, { value, ...declared }]) => [key, declared]),
  ];
  watch(
    (status) => status.stages.map(shape),
    ({ stages }) => {
      steps = stages.map(stageStep);
      list.replaceChildren(...first, ...steps.map(({ element }) => element), last);
    },
  );
  const blind = h("p.empty", "The chain is hidden while the comparison is blind.");
  on("status", (status) => {
    blind.hidden = !(list.hidden = Boolean(status.comparison?.blind));
    if (!isShown(list)) return;
    setText(
      canceller,
      `${status.canceller}${status.bypassed ? ", taken out" : status.frozen ? ", frozen" : ""}`,
    );
    for (const { parts } of steps) for (const part of parts) part.show(status);
  });
  return card(["Chain", h("small", "from microphone to receiver")], null, list, blind);
}

function programsCard() {
  const [place, result] = [h("div.programs"), outcome()];
  const help = h("p.help");
  let choice;
  watch(
    (status) => status.programs,
    ({ programs }) => {
      choice = segments(
        "Program",
        programs.map((name) => [name, name]),
        (name) => change("program", name),
        result,
      );
      place.replaceChildren(choice);
      setText(
        help,
        programs.length > 1
          ? "Each keeps its own gain, stages and fitting. A switch is crossfaded."
          : "This configuration has one. List others under its key “programs”.",
      );
    },
  );
  on("status", (status) => choice.select(status.program));
  return card("Program", null, place, help, result);
}

export function chainScreen() {
  const side = h("div.column", programsCard(), sceneCard(), comparisonCard());
  return h("div.screen.programs-screen", side, chainCard());
}
