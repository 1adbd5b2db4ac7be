// What is always in view: the mute, what holds the sound down, levels, margin and timing.

import { post } from "./api.js";
import { button, outcome } from "./controls.js";
import { capital, fixed, h, setAttribute, setText } from "./dom.js";
import { muteButton } from "./mute.js";
import { isLive, on, watch } from "./state.js";

const RANGE_DB = 80;
const OVER_CEILING_DB = 8;
const NUMBERS_MS = 250; // faster than this, they cannot be read
const LINGER_MS = 1200;

/** Like `on("status")`, at a pace for reading. */
function onNumbers(listener) {
  let due = 0;
  on("status", (status) => {
    if (performance.now() < due) return;
    due = performance.now() + NUMBERS_MS;
    listener(status);
  });
}

function holding() {
  const [title, text, result] = [h("strong"), h("span"), outcome()];
  const start = button("Start", () => post("rig/start"), result, "primary");
  const element = h("div.holding", title, text, start, result);
  let lingerUntil = 0;
  on("status", (status) => {
    const [hold] = status.holding;
    const stopped = status.state === "stopped";
    start.hidden = !(stopped && status.restartable);
    if (status.state === "running" && !hold && performance.now() < lingerUntil) return;
    lingerUntil = hold?.reduction_db ? performance.now() + LINGER_MS : 0;
    let words = ["ok", "Running", "Nothing is holding the sound down."];
    if (stopped) words = [status.fault ? "fault" : "quiet", "Stopped", status.fault ?? ""];
    else if (!isLive(status))
      words = ["quiet", `${capital(status.state)}…`, "Nothing is amplified."];
    else if (hold?.reduction_db) {
      const amount = status.comparison?.blind ? "" : ` by ${fixed(hold.reduction_db)} dB`;
      words = ["held", `Held down${amount}`, hold.text];
    } else if (hold) words = ["quiet", capital(hold.stage), hold.text];
    setAttribute(element, "data-kind", words[0]);
    setText(title, words[1]);
    setText(text, words[2]);
  });
  return element;
}

function levels() {
  const element = h("div.levels");
  let rows = [];
  const share = ({ ceiling }, level) =>
    Math.min(Math.max((level - ceiling - OVER_CEILING_DB) / RANGE_DB + 1, 0), 1);
  watch(
    ({ sides, levels }) => [sides, levels.unit, levels.ceiling, levels.sustained],
    ({ sides, levels }) => {
      const limits = Object.entries({ sustained: "Minute", ceiling: "Peak" }).filter(
        ([key]) => levels[key] !== null,
      );
      const marks = () =>
        limits.map(([key]) => {
          const mark = h(`i.${key}`);
          mark.style.left = `${100 * share(levels, levels[key])}%`;
          return mark;
        });
      rows = Object.entries({ microphone: "In", receiver: "Out" }).flatMap(([signal, word]) =>
        sides.map((side, ear) => {
          const [bar, number] = [h(`b.${side}`), h("span.value")];
          const name = sides.length > 1 ? `${word} ${capital(side)[0]}` : word;
          const meter = h("div.meter", bar, signal === "receiver" && marks());
          const row = h(`div.level.${signal}`, h("span", name), meter, number);
          return { signal, ear, bar, number, row };
        }),
      );
      const key = limits.map(([key, word]) =>
        h("span", h(`i.${key}`), `${word} ${fixed(levels[key])}`),
      );
      element.replaceChildren(
        h("h2", "Levels", h("small", levels.unit)),
        ...rows.map(({ row }) => row),
        h("p.limits", "Limits:", key),
      );
    },
  );
  const level = (status, { signal, ear }) =>
    isLive(status) ? status.levels[signal][ear] : -Infinity;
  on("status", (status) => {
    for (const row of rows) row.bar.style.scale = `${share(status.levels, level(status, row))} 1`;
  });
  onNumbers((status) => {
    for (const row of rows) {
      const now = level(status, row);
      setText(row.number, now > status.levels.ceiling - 110 ? fixed(now) : "–");
    }
  });
  return element;
}

const least = (values) => Math.min(...values.map((value) => value ?? NaN));
const decibels = (db) => (Number.isFinite(db) && db > -90 ? `${fixed(db)} dB` : "–");

const FIGURES = [
  ["Gain", "The flat gain in force.", (s) => [decibels(least(s.ears.map((e) => e.gain_db)))]],
  [
    "Margin",
    "How much more gain is thought to be stable.",
    (s) => {
      const db = least(s.margins_db);
      return [decibels(db), db < 2.5];
    },
  ],
  [
    "Howls",
    "Times that the guard has cut the gain.",
    (s) => [`${Math.max(...s.ears.map((e) => e.howls))}`],
  ],
  [
    "Delay",
    "From microphone to receiver.",
    (s) => [`${fixed(s.delay.total_ms, 1)} ms`, s.delay.advice],
  ],
  [
    "Load",
    "The median share of its time that a block takes.",
    ({ timing }) => [`${fixed(100 * timing.median_load, 1)}%`, timing.median_load > 0.5],
  ],
  ["Xruns", "Blocks that came too late.", ({ timing }) => [`${timing.xruns}`, timing.xruns]],
];

function figures() {
  const cells = FIGURES.map(([name, title]) => h("div", { title }, h("dt", name), h("dd")));
  onNumbers((status) =>
    FIGURES.forEach(([name, , read], i) => {
      const hasNoGain = status.state !== "running" || status.comparison?.blind;
      const hidden = !isLive(status) || (hasNoGain && ["Gain", "Margin"].includes(name));
      const [text, warns] = hidden ? ["–"] : read(status);
      setText(cells[i].lastChild, text);
      cells[i].classList.toggle("warns", Boolean(warns));
    }),
  );
  watch(
    (status) => status.fitted,
    ({ fitted }) => setText(cells[0].firstChild, fitted ? "Volume" : "Gain"),
  );
  return h("dl.figures", cells);
}

function notes() {
  const element = h("ul.notes", { "aria-live": "polite" });
  watch(
    (status) => [status.notes, status.recording],
    (status) =>
      element.replaceChildren(
        ...(status.recording ? [h("li.recording", "Recording")] : []),
        ...status.notes.map((note) => h("li", note)),
      ),
  );
  return element;
}

export function monitor() {
  const parts = [muteButton(), holding(), levels(), figures(), notes()];
  return h("aside.monitor", { "aria-label": "Mute and levels" }, parts);
}
