// Plays the simulated scene's output in the browser. It starts quiet, and only when asked.

import { socket } from "./api.js";
import { h, setAttribute, setText } from "./dom.js";
import { muteListeners } from "./mute.js";
import { on, state, watch } from "./state.js";

const FIRST_VOLUME_DB = -12; // at 0 dB, the aid's ceiling is the sound card's full scale
const AHEAD_S = 0.08;
const MOST_AHEAD_S = 0.3;

const volume = h("input", { type: "range", min: -40, max: 0, "aria-label": "Playback volume" });
const label = h("span");
const control = h(
  "button.play",
  { type: "button", onclick: () => setPlaying(!sound) },
  h("i"),
  label,
);
let sound = null;

function open({ rate_hz, sides, levels }) {
  const context = new AudioContext({ sampleRate: rate_hz });
  const output = new GainNode(context, { gain: 0 });
  output.connect(context.destination);
  const scale = 10 ** ((levels.full_scale - levels.ceiling) / 20);
  const stream = socket("sound");
  stream.binaryType = "arraybuffer";
  let next = 0; // in frames, so that the pieces join exactly
  stream.onmessage = ({ data }) => {
    const samples = new Float32Array(data);
    const ahead = next / rate_hz - context.currentTime;
    if (ahead > MOST_AHEAD_S) return;
    if (ahead < 0.005) next = Math.round((context.currentTime + AHEAD_S) * rate_hz);
    const buffer = context.createBuffer(sides.length, samples.length / sides.length, rate_hz);
    sides.forEach((_, ear) => {
      const channel = buffer.getChannelData(ear);
      channel.forEach((_, frame) => (channel[frame] = scale * samples[frame * sides.length + ear]));
    });
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(output);
    source.start(next / rate_hz);
    next += buffer.length;
  };
  const glide = (gain, after, seconds) =>
    output.gain.setTargetAtTime(gain, context.currentTime + after, seconds);
  return {
    follow: (after = 0, seconds = 0.03) => glide(10 ** (volume.value / 20), after, seconds),
    /** What is buffered is from before the mute, so it is not played. */
    hush() {
      output.gain.cancelScheduledValues(0);
      glide(0, 0, 0.002);
      this.follow(2 * MOST_AHEAD_S);
    },
    close() {
      stream.close();
      context.close();
    },
  };
}

export const isPlaying = () => sound !== null;

export function setPlaying(playing) {
  sound?.close();
  sound = playing && state.status.scene ? open(state.status) : null;
  sound?.follow(0, 0.3);
  setText(label, sound ? "Stop listening" : "Listen");
  setAttribute(control, "data-playing", isPlaying());
  volume.hidden = !sound;
}

export function player() {
  const element = h("div.player", volume, control);
  volume.oninput = () => {
    volume.style.setProperty("--filled", `${(100 * (volume.value - volume.min)) / -volume.min}%`);
    sound?.follow();
  };
  volume.value = FIRST_VOLUME_DB;
  volume.oninput();
  muteListeners.push(() => sound?.hush());
  on("connection", (connected) => connected && setPlaying(isPlaying()));
  watch(
    ({ scene, rate_hz, sides, levels }) => [scene === null, rate_hz, sides.length, levels.ceiling],
    ({ scene }) => {
      element.hidden = !scene;
      setPlaying(isPlaying());
    },
  );
  return element;
}
