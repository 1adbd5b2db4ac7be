// The first screen: the scene, the gain and the canceller, over the feedback plots.

import { change, post } from "./api.js";
import { outcome, segments, slider, toggle } from "./controls.js";
import { capital, card, h, setText } from "./dom.js";
import { feedbackPlots } from "./feedback.js";
import { on, state } from "./state.js";
import { tour } from "./tour.js";

const SOUNDS = ["talker", "music", "restaurant"];

export function sceneCard() {
  const result = outcome();
  const options = SOUNDS.map((name) => [name, capital(name)]);
  const sounds = segments("Sound", options, (sound) => post("scene", { sound }), result);
  const bring = (telephone) => post("scene", { telephone });
  const telephone = toggle("Telephone", ({ scene }) => scene?.telephone, bring, result);
  const write = (level_db_spl) => post("scene", { level_db_spl });
  const level = slider({ label: "Level", low: 40, high: 85, step: 1, unit: "dB SPL", write });
  const element = card("Scene", [sounds, telephone], level, result);
  on("status", ({ scene }) => {
    element.hidden = !scene;
    if (!scene) return;
    sounds.select(scene.sound);
    level.show(scene.level_db_spl);
  });
  return element;
}

/** With ears that differ, it shows the higher gain and moves both by as much. */
export function gainSlider() {
  const write = async (db) => {
    const gains = state.status.set_gains_db;
    if (new Set(gains).size === 1) return change("gain_db", db);
    for (const [ear, own] of gains.entries())
      await change("gain_db", own + db - Math.max(...gains), ear);
  };
  const element = slider({ label: "Gain", low: -20, high: 50, step: 1, unit: "dB", write });
  on("status", (status) => {
    element.show(Math.max(...status.set_gains_db));
    setText(element.querySelector(".label"), status.fitted ? "Volume" : "Gain");
  });
  return element;
}

function aidCard() {
  const [result, about] = [outcome(), h("small")];
  const cancelling = (status) => !status.bypassed && status.canceller !== "off";
  const cancel = (wanted) =>
    wanted && state.status.canceller === "off"
      ? change("canceller", "default").then(() => change("bypass", false))
      : change("bypass", !wanted);
  const switches = [
    toggle("Canceller", cancelling, cancel, result),
    toggle(
      "Freeze",
      (status) => status.frozen,
      (frozen) => change("freeze", frozen),
      result,
    ),
  ];
  on("status", (status) => setText(about, status.programs.length > 1 ? status.program : ""));
  return card(["Aid", about], switches, gainSlider(), result);
}

/** During a blind comparison, a notice stands in for what would give it away. */
export function unlessComparing(screen, isHidden) {
  const link = h("a", { href: "#programs" }, "Programs");
  const notice = h(
    "p.card.empty",
    "A comparison is under way. End it under ",
    link,
    " to use this screen.",
  );
  on("status", (status) => (notice.hidden = !(screen.hidden = Boolean(isHidden(status)))));
  return h("div", notice, screen);
}

export function listenScreen() {
  const screen = h(
    "div.screen.listen",
    tour(),
    h("div.pair", sceneCard(), aidCard()),
    feedbackPlots(),
  );
  return unlessComparing(screen, (status) => status.comparison?.blind);
}
