// Six steps for a newcomer in the simulated scene. Each button does what the controls can do too.

import { change, post } from "./api.js";
import { button, outcome } from "./controls.js";
import { h, setText } from "./dom.js";
import { setPlaying } from "./player.js";
import { state, watch } from "./state.js";

const ABOVE_STABLE_DB = 10;

const stableDb = () => Math.round(Math.min(...state.status.stable_gains_db.map((db) => db ?? 16)));

async function toRestaurant() {
  await post("scene", { sound: "restaurant", telephone: false });
  await change("gain_db", 10);
  if (state.status.programs.includes("speech-in-noise")) location.hash = "programs";
}

const STEPS = [
  () => [
    "This is a hearing aid on a simulated ear.",
    "Hear what it plays. The sound starts quiet; headphones are best.",
    "Listen",
    () => setPlaying(true),
  ],
  () => [
    "Its own sound leaks back to its microphone.",
    `With no canceller it would howl above ${stableDb()} dB of gain. Go well past that.`,
    `Raise the gain to ${stableDb() + ABOVE_STABLE_DB} dB`,
    () => change("gain_db", stableDb() + ABOVE_STABLE_DB),
  ],
  () => [
    "The loop gain is now above 0 dB, and still no howl.",
    "The canceller subtracts the leak. A telephone changes the leak at once: watch the path follow.",
    "Bring the telephone",
    () => post("scene", { telephone: true }),
  ],
  () => [
    "The canceller has learned the new path.",
    "See what the aid can do without it.",
    "Turn the canceller off",
    () => change("bypass", true),
  ],
  () => [
    "The gain had to drop to what is stable.",
    "The panel under the mute always says what holds the sound down.",
    "Turn it on again",
    () => change("bypass", false),
  ],
  () => [
    "The gain is back.",
    "Next, compare programs in a noisy room. Or enter an audiogram under Fitting.",
    "Go to the restaurant",
    toRestaurant,
  ],
];

export function tour() {
  const [count, title, text, label, result] = [
    h("span.count"),
    h("strong"),
    h("span"),
    h("span"),
    outcome(),
  ];
  let step = Number(sessionStorage.getItem("tour"));
  const go = (to) => {
    sessionStorage.setItem("tour", (step = to));
    const { scene, fitted, canceller } = state.status;
    element.hidden = !scene || fitted || canceller === "off" || step >= STEPS.length;
    if (element.hidden) return;
    const words = [`${step + 1}/${STEPS.length}`, ...STEPS[step]()];
    [count, title, text, label].forEach((part, i) => setText(part, words[i]));
  };
  const act = async () => {
    await STEPS[step]()[3]();
    go(step + 1);
  };
  const element = h(
    "section.tour",
    { "aria-label": "A short tour" },
    count,
    h("div", { "aria-live": "polite" }, title, text, result),
    button(label, act, result, "primary"),
    button("Skip", () => go(STEPS.length), result, "quiet"),
  );
  watch(
    (status) => [status.scene === null, status.fitted],
    () => go(step),
  );
  return element;
}
