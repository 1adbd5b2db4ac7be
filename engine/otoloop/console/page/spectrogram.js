// A scrolling spectrogram, a pixel for each bin and step. The browser scales it to fit.

import { fixed, h, setText } from "./dom.js";
import { watch } from "./state.js";
import { colour, onTheme } from "./theme.js";

const [COLUMNS, BINS, SECONDS] = [640, 129, 8];
const [RANGE_DB, UNDER_CEILING_DB] = [70, 10];
const SHADES = ["heat-0", "heat-1", "heat-2", "heat-3", "heat-4"];

/** A pixel for each dB of the range. */
function palette() {
  const context = new OffscreenCanvas(RANGE_DB + 1, 1).getContext("2d");
  const gradient = context.createLinearGradient(0, 0, RANGE_DB + 1, 0);
  SHADES.forEach((name, i) => gradient.addColorStop(i / (SHADES.length - 1), colour(name)));
  context.fillStyle = gradient;
  context.fillRect(0, 0, RANGE_DB + 1, 1);
  return new Uint32Array(context.getImageData(0, 0, RANGE_DB + 1, 1).data.buffer);
}

export function spectrogram() {
  const canvas = h("canvas", {
    width: COLUMNS,
    height: BINS,
    role: "img",
    "aria-label": "Spectrogram",
  });
  const image = new ImageData(COLUMNS, BINS);
  const [shades, pixels] = [new Uint8Array(COLUMNS * BINS), new Uint32Array(image.data.buffer)];
  let colours = palette();
  const paint = () => {
    for (let i = 0; i < shades.length; i++) pixels[i] = colours[shades[i]];
    canvas.getContext("2d").putImageData(image, 0, 0);
  };
  onTheme(() => paint((colours = palette())));

  const [up, low, high] = [h("div.up"), h("span"), h("span")];
  const times = [0, 1, 2, 3].map((i) => h("span", `${fixed((SECONDS * (i - 4)) / 4)} s`));
  watch(
    ({ rate_hz, levels }) => [rate_hz, levels.ceiling, levels.unit],
    ({ rate_hz, levels }) => {
      const ticks = [4, 3, 2, 1, 0].map((i) => `${Number(((i * rate_hz) / 8000).toFixed(1))}`);
      up.replaceChildren(...ticks.map((text, i) => h("span", i ? text : `${text} kHz`)));
      setText(low, fixed(levels.ceiling - UNDER_CEILING_DB - RANGE_DB));
      setText(high, `${fixed(levels.ceiling - UNDER_CEILING_DB)} ${levels.unit}`);
    },
  );

  const add = (columns, { levels }) => {
    const floor = levels.ceiling - levels.full_scale - UNDER_CEILING_DB - RANGE_DB;
    columns = columns.slice(-COLUMNS);
    shades.copyWithin(0, columns.length);
    columns.forEach((column, i) => {
      const x = COLUMNS - columns.length + i;
      column.forEach((dbfs, bin) => {
        shades[(BINS - 1 - bin) * COLUMNS + x] = Math.min(Math.max(dbfs - floor, 0), RANGE_DB);
      });
    });
  };
  const element = h("div.spectrogram", up, canvas, h("div.across", times, h("span", "now")));
  return { element, key: h("p.heat", low, h("i"), high), add, paint };
}
