// Controls. Each shows what the server says, and shows its own error beside itself.

import { h, isShown, setAttribute, setText } from "./dom.js";
import { on, state } from "./state.js";

/** A place for the outcome of `run(job)`: the text that it returns, or its error. */
export function outcome() {
  const element = h("p.outcome", { role: "status" });
  element.show = (text, failed = false) => {
    element.classList.toggle("error", failed);
    setText(element, typeof text === "string" ? text : "");
  };
  element.run = async (job) => {
    try {
      element.show(await job());
      return true;
    } catch (error) {
      element.show(error.message, true);
      return false;
    }
  };
  return element;
}

/** It is busy, and deaf, until `job` ends. `kind` is a class, such as "primary". */
export function button(label, job, result, kind = "plain") {
  const element = h(`button.${kind}`, { type: "button" }, label);
  element.onclick = async () => {
    if (element.hasAttribute("aria-busy")) return;
    element.setAttribute("aria-busy", true);
    await result.run(job);
    element.removeAttribute("aria-busy");
  };
  return element;
}

export function toggle(label, read, write, result) {
  let checked = false;
  const element = button([h("span.track"), label], () => write(!checked), result, "switch");
  element.setAttribute("role", "switch");
  on("status", (status) =>
    setAttribute(element, "aria-checked", (checked = Boolean(read(status)))),
  );
  return element;
}

/** One of several: `options` are [value, text] pairs, and `select(value)` shows which. */
export function segments(label, options, choose, result = outcome()) {
  const buttons = options.map(([value, text]) => button(text, () => choose(value), result));
  const element = h("div.segments", { role: "group", "aria-label": label }, buttons);
  element.select = (chosen) =>
    buttons.forEach((each, i) => setAttribute(each, "aria-pressed", options[i][0] === chosen));
  return element;
}

/** Segments for a choice that only changes the view. It is in `value`. */
export function viewChoice(label, options, changed, first = options[0][0]) {
  const element = segments(label, options, (value) => {
    element.select((element.value = value));
    changed(value);
  });
  element.classList.add("small");
  element.select((element.value = first));
  return element;
}

export function field(label, attributes = {}, tag = "input") {
  const input = h(tag, { autocomplete: "off", ...attributes });
  return Object.assign(h("label.field", h("span", label), input), { input });
}

/** As people type it: with a decimal comma, or a real minus sign. NaN if it is no number. */
export const typedNumber = (text) =>
  text.trim() ? Number(text.replace(",", ".").replace("−", "-")) : NaN;

/** Runs `job` with the latest arguments, never twice at once. */
export function latest(job) {
  let next = null;
  const call = async (...given) => {
    next = given;
    if (call.busy) return;
    call.busy = true;
    while (next) {
      [given, next] = [next, null];
      await job(...given);
    }
    call.busy = false;
  };
  return call;
}

/** Fetches anew after any change, but only while `element` is on the screen. */
export function whileShown(element, job, pick = (status) => [status.revision, status.program]) {
  const load = latest(job);
  let last;
  on("status", (status) => {
    const now = JSON.stringify([pick(status), status.state === "starting"]);
    if (now !== last && isShown(element)) load(status, (last = now));
  });
}

const SETTLE_MS = 200; // a status from before the change may still be on its way
const MOST_RISE_DB = 6; // in a real ear, for one slip of the finger

/** A slider with a box to type in. */
export function slider({ label, low, high, step, unit, help, write }) {
  const bounded = low != null && high != null;
  step ??= bounded ? 10 ** Math.floor(Math.log10((high - low) / 50)) : "any";
  const range = h("input", { type: "range", min: low, max: high, step, "aria-label": label });
  const box = h("input.number", { inputmode: "decimal", "aria-label": `${label}, typed` });
  const result = outcome();
  let [value, quietUntil, typing] = [0, 0, false];
  const send = latest(async (wanted) => {
    if (await result.run(async () => void (await write(wanted)))) typing = false;
    quietUntil = performance.now() + SETTLE_MS;
  });
  const paint = () => {
    range.value = value;
    range.style.setProperty("--filled", `${(100 * (range.value - low)) / (high - low)}%`);
    if (!typing) box.value = Number(value.toPrecision(5));
  };
  range.oninput = () => {
    const most = unit === "dB" && !state.status.scene ? value + MOST_RISE_DB : Infinity;
    [value, typing] = [Math.min(Number(range.value), most), false];
    paint();
    send(value);
  };
  box.oninput = () => (typing = true);
  box.onchange = () => {
    const typed = typedNumber(box.value);
    if (Number.isFinite(typed)) send(typed);
    else result.show(`“${box.value}” is not a number.`, true);
  };
  const element = h(
    "div.slider",
    h("div.line", h("span.label", label), bounded && range, box, h("span.unit", unit)),
    help && h("p.help", help),
    result,
  );
  let painted = false;
  element.show = (now) => {
    if (send.busy || performance.now() < quietUntil || (painted && now === value)) return;
    [value, painted] = [now, true];
    paint();
  };
  return element;
}
