// The spectrogram, the loop gain and the feedback path of one ear.

import { chart } from "./chart.js";
import { viewChoice } from "./controls.js";
import { capital, card, h, isShown, setText } from "./dom.js";
import { spectrogram } from "./spectrogram.js";
import { on, watch } from "./state.js";

const SOURCES = {
  canceller: "as the canceller is learning it",
  earlier: "as the canceller last knew it",
  probe: "as the probe found it",
};

const spaced = (values, step) => [values.map((_, i) => i * step), values];

function loopGain() {
  const plot = chart("Loop gain against frequency", {
    x: { label: "Frequency (kHz)", range: [0, 8] },
    y: { label: "Loop gain (dB)", range: [-50, 30] },
    series: [
      { name: "unstable", colour: "danger", band: true, label: "Can howl" },
      { name: "estimated", colour: "second", label: "With no canceller" },
      { name: "remaining", colour: "accent", label: "What is left" },
    ],
  });
  watch(
    (status) => status.rate_hz,
    ({ rate_hz }) => {
      plot.figure.x_range.end = rate_hz / 2000;
      plot.draw({
        unstable: [
          [0, rate_hz / 2000],
          [0, 0],
          [200, 200],
        ],
      });
    },
  );
  const draw = ({ loop_gain_db: { estimated, remaining } }, { rate_hz }) => {
    const step = rate_hz / 2000 / (estimated.length - 1);
    plot.draw({
      estimated: spaced(estimated, step),
      remaining: remaining && spaced(remaining, step),
    });
  };
  return { element: card("Loop gain", null, plot.element), draw };
}

function path() {
  const plot = chart("The estimated feedback path", {
    x: { label: "Time after the round trip (ms)", range: [0, 6] },
    y: { label: "Impulse response", range: [-0.1, 0.1] },
    series: [
      { name: "true", colour: "faint", label: "True", width: 5 },
      { name: "estimate", colour: "accent", label: "Estimated", width: 1.6 },
    ],
  });
  const source = h("small");
  const draw = (ear, { rate_hz }) => {
    const peak = Math.max(1e-4, ...[...ear.path, ...(ear.true_path ?? [])].map(Math.abs));
    const { y_range } = plot.figure;
    // The scale stays still until the path has really changed in size.
    if (peak > y_range.end || peak < y_range.end / 3)
      y_range.setv({ start: -1.4 * peak, end: 1.4 * peak });
    const step = 1000 / rate_hz;
    plot.draw({
      estimate: spaced(ear.path, step),
      true: ear.true_path ? spaced(ear.true_path, step) : undefined,
    });
    setText(source, SOURCES[ear.source]);
  };
  return { element: card(["Feedback path", source], null, plot.element), draw };
}

export function feedbackPlots() {
  const [sound, plots, earPlace] = [spectrogram(), [loopGain(), path()], h("div")];
  const signals = [
    ["receiver_dbfs", "Out"],
    ["microphone_dbfs", "In"],
  ];
  const signal = viewChoice("Signal", signals, () => {});
  let ear;
  watch(
    (status) => status.sides,
    ({ sides }) => {
      ear = viewChoice(
        "Ear",
        sides.map((side, i) => [i, capital(side)]),
        () => {},
      );
      earPlace.replaceChildren(ear);
      earPlace.hidden = sides.length < 2;
    },
  );
  const element = h(
    "div.plots",
    card("Spectrogram", [sound.key, signal, earPlace], sound.element),
    plots.map((plot) => plot.element),
  );
  on("plots", (frames, status) => {
    const shown = frames.map((ears) => ears[ear.value]).filter(Boolean);
    sound.add(
      shown.flatMap((frame) => frame[signal.value]),
      status,
    );
    if (!shown.length || !isShown(element)) return;
    sound.paint();
    for (const plot of plots) plot.draw(shown.at(-1), status);
  });
  return element;
}
