// The rig screen: choose a device, check it, calibrate it and run it. Then record and measure.

import { get, post } from "./api.js";
import { calibration } from "./calibration.js";
import { button, field, outcome, whileShown } from "./controls.js";
import { capital, card, fixed, h, setText } from "./dom.js";
import { filesCard, recordingCard } from "./files.js";
import { isLive, on, state, watch } from "./state.js";

const SCENE = { device: null };
const OPTIONS = {
  input_channels: ["Inputs", "1, 2"],
  output_channels: ["Outputs", "1, 2"],
  rate_hz: ["Rate (Hz)", "auto"],
  block_frames: ["Block", "auto"],
};

function choosing() {
  const [device, result] = [field("Device", {}, "select"), outcome()];
  const fields = Object.entries(OPTIONS).map(([key, [label, placeholder]]) =>
    Object.assign(field(label, { placeholder, type: "text" }), { key }),
  );
  const options = h("div.row", fields);
  let [choices, shown] = [[SCENE], null];
  const chosen = () => choices[device.input.selectedIndex];
  device.input.onchange = () => (options.hidden = chosen() === SCENE);
  const use = () => {
    const typed = fields.map(({ key, input }) => [key, input.value.trim() || null]);
    return post(
      "rig/choose",
      chosen() === SCENE ? SCENE : { ...Object.fromEntries(typed), ...chosen() },
    );
  };

  async function show({ on_scene, rig }) {
    const now = JSON.stringify([
      on_scene,
      rig.device,
      rig.host_api,
      fields.map(({ key }) => rig[key]),
    ]);
    if (now === shown) return;
    shown = now;
    const { devices, why_none } = await get("rig/devices");
    const listed = [
      [SCENE, "Simulated scene"],
      ...devices
        .filter(({ inputs, outputs }) => inputs && outputs)
        .map((each) => [
          { device: each.name, host_api: each.host_api },
          `${each.name} (${each.host_api}, ${each.inputs} in, ${each.outputs} out)`,
        ]),
      [{ device: "simulated", host_api: null }, "Software earpiece (needs JACK)"],
    ];
    const isChosen = ([{ device, host_api }]) =>
      on_scene ? device === null : device === rig.device && (host_api ?? null) === rig.host_api;
    const { output_device, host_api } = rig;
    if (!listed.some(isChosen))
      listed.push([{ device: rig.device, output_device, host_api }, rig.device]);
    choices = listed.map(([choice]) => choice);
    device.input.replaceChildren(...listed.map(([, text]) => h("option", text)));
    device.input.selectedIndex = listed.findIndex(isChosen);
    for (const { key, input } of fields) input.value = [rig[key] ?? []].flat(2).join(", ");
    device.input.onchange();
    result.show(why_none);
  }
  return {
    parts: [h("div.row", device, button("Use it", use, result)), options, result],
    show,
    result,
  };
}

function checking() {
  const [list, result] = [h("dl.checks"), outcome()];
  const row = ({ name, ok, finding }) => [
    h(`dt.${ok ? "ok" : "fault"}`, `${ok ? "✓" : "✕"} ${capital(name)}`),
    h("dd", finding),
  ];
  const check = async () => {
    list.replaceChildren();
    list.append(...(await post("rig/check")).checks.flatMap(row));
  };
  const help = h(
    "p.help",
    "The aid stops, and quiet probes look for silence, clipping, drift, xruns and delay.",
  );
  return { parts: [h("div.row", help, button("Check", check, result)), result, list], list };
}

function running() {
  const [result, word, log] = [outcome(), h("span"), h("ul.log")];
  const run = () => post(isLive(state.status) ? "rig/stop" : "rig/start");
  on("status", (status) => setText(word, isLive(status) ? "Stop" : "Start"));
  watch(
    (status) => status.log,
    (status) => log.replaceChildren(...status.log.map((line) => h("li", line))),
  );
  const help = h("p.help", "It measures the loop with a short probe, and then fades in.");
  return [h("div.row", help, button(word, run, result, "primary")), result, log];
}

function pathCard() {
  const result = outcome();
  const measure = async () => {
    const { name, stable_gain_db, round_trip_ms, snr_db } = await post("rig/measure");
    const [gain, snr] = [stable_gain_db, snr_db].map((values) => fixed(Math.min(...values), 1));
    return `Saved as ${name}: stable to ${gain} dB of gain, round trip ${fixed(round_trip_ms, 2)} ms, SNR ${snr} dB.`;
  };
  const learned = async () => `Saved as ${(await post("path")).name}.`;
  const buttons = h(
    "div.row",
    button("Measure with a probe", measure, result),
    button("Save the learned one", learned, result),
  );
  return card("Feedback path", null, buttons, result);
}

export function rigScreen() {
  const [choice, check, calibrate] = [choosing(), checking(), calibration()];
  const step = (title, parts) => h("li", h("h3", title), parts);
  const steps = h(
    "ol.steps",
    step("Choose a device", choice.parts),
    step("Check it", check.parts),
    step("Calibrate it", calibrate.parts),
    step("Run the aid", running()),
  );
  const side = h("div.column", recordingCard(), pathCard(), filesCard());
  const screen = h("div.screen.rig", card("Set up", null, steps), side);
  let device;
  watch(isLive, (status) => isLive(status) && calibrate.lapse());
  whileShown(screen, async () => {
    try {
      const chosen = await get("rig");
      const now = chosen.on_scene ? null : chosen.rig.device;
      if (now !== device) check.list.replaceChildren();
      device = now;
      calibrate.show(chosen);
      await choice.show(chosen);
    } catch (error) {
      choice.result.show(error.message, true);
    }
  });
  return screen;
}
