// Calibrating one ear, out of the ear. Each step shows what the profile holds for it.

import { post, upload } from "./api.js";
import { button, field, outcome, toggle, typedNumber, viewChoice } from "./controls.js";
import { fixed, h, setText } from "./dom.js";

const numberField = (label, value = "") => field(label, { inputmode: "decimal", value });

function number({ input, firstChild }) {
  const value = typedNumber(input.value);
  if (!Number.isFinite(value)) throw new Error(`${firstChild.textContent}: enter a number.`);
  return value;
}

function part(title, instruction, ...rest) {
  const done = h("small");
  const element = h("div.part", h("h4", title, done), h("p.help", instruction), rest);
  element.mark = (text) => setText(done, text || "");
  return element;
}

export function calibration() {
  let [chosen, out] = [null, false];
  const ear = viewChoice(
    "Ear",
    [
      [0, "Left"],
      [1, "Right"],
    ],
    () => show(chosen),
  );
  const coupler = viewChoice(
    "Coupler",
    [
      ["2cc", "2 cc coupler"],
      ["711", "711 simulator"],
    ],
    () => {},
  );
  const which = () => ({ out_of_ear: out, ear: ear.hidden ? 0 : ear.value });
  const onCoupler = () => ({ ...which(), coupler: coupler.value });
  const results = [outcome(), outcome(), outcome(), outcome()];

  const [input, level] = [
    field("Microphone", {}, "select"),
    numberField("Calibrator (dB SPL)", 94),
  ];
  const readMicrophone = () =>
    post("calibration/microphone", {
      ...which(),
      microphone: input.input.selectedIndex,
      db_spl: number(level),
    });
  const microphone = part(
    "Microphone",
    "Put the calibrator on it, and switch it on.",
    h("div.row", input, level, button("Read", readMicrophone, results[0])),
    results[0],
  );

  const reference = numberField("The coupler microphone's input");
  const picker = h("input", { type: "file", hidden: true, "aria-label": "Response file" });
  picker.onchange = () => {
    const [file] = picker.files;
    picker.value = "";
    results[1].run(() =>
      upload("calibration/response/file", file, { ...onCoupler(), name: file.name }),
    );
  };
  const measure = () =>
    post("calibration/response", { ...onCoupler(), reference_input: number(reference) });
  const response = part(
    "Response",
    "Put the receiver on the coupler. Without this step, the limits are kept lower.",
    h(
      "div.row",
      reference,
      button("Measure", measure, results[1]),
      button("Load a table…", () => picker.click(), results[1]),
    ),
    picker,
    results[1],
  );

  const readings = [numberField("First tone (dB SPL)"), numberField("Quieter tone (dB SPL)")];
  const tone = (second) =>
    button("Play", () => post("calibration/tone", { ...which(), second }), results[2]);
  const meter = part(
    "Meter",
    "With the receiver on the coupler, play each tone and type what the meter reads.",
    h("div.row", tone(false), readings[0], tone(true), readings[1]),
    results[2],
  );

  const store = () =>
    post("calibration/receiver", {
      ...onCoupler(),
      db_spl: number(readings[0]),
      second_db_spl: number(readings[1]),
    });
  const receiver = part(
    "Receiver",
    "Lay the earpiece in the open, with its dome or mould on. A probe checks the readings.",
    h("div.row", button("Check and store", store, results[3])),
    results[3],
  );

  const steps = h(
    "div.calibration",
    { hidden: true },
    h("div.row", ear, coupler),
    microphone,
    response,
    meter,
    receiver,
  );
  const confirm = toggle(
    "Nobody is wearing the earpiece",
    () => out,
    (now) => void (steps.hidden = !(out = now)),
    results[0],
  );
  const caution = h(
    "p.caution",
    "Calibrate out of the ear: it plays tones whose level is not yet known.",
  );
  const [form, about] = [h("div.calibration", caution, h("div", confirm), steps), h("p.help")];

  let shownEar;
  function show(now) {
    const { on_scene, rig, earpieces, profile } = (chosen = now);
    form.hidden = on_scene;
    ear.hidden = earpieces.length < 2;
    const stored = `Stored in ${profile}. The limits cannot rise until the console is started with it as --rig.`;
    const needed =
      "A fitting and levels in dB SPL need this. Without it, peaks stay under a low ceiling.";
    setText(about, on_scene ? "The simulated scene comes calibrated." : profile ? stored : needed);
    const { inputs, output } = earpieces[which().ear];
    const entries = inputs.map((channel) =>
      rig.calibration.find(
        (entry) => entry.input_channel === channel && entry.output_channel === output,
      ),
    );
    if (shownEar !== (shownEar = JSON.stringify([rig.device, inputs, output]))) {
      input.input.replaceChildren(...inputs.map((channel) => h("option", `Input ${channel}`)));
      for (const reading of readings) reading.input.value = ""; // they were another receiver's
      if (entries[0]?.coupler) coupler.select((coupler.value = entries[0].coupler));
    }
    const scale = (db) => (db ? `✓ full scale is ${fixed(db, 1)} dB SPL` : "");
    const doubted = inputs.some((channel) => now.in_doubt.includes(channel));
    microphone.mark(
      doubted
        ? "Read it again at another level, to confirm it"
        : entries.map((e) => scale(e?.mic_db_spl)).join(" "),
    );
    response.mark(entries[0]?.receiver_response && "✓ known");
    receiver.mark(scale(entries[0]?.receiver_db_spl));
  }

  /** The confirmation lapses once the aid has run, since someone may be wearing it again. */
  const lapse = () => (steps.hidden = !(out = false));
  return { parts: [about, form], show, lapse };
}
