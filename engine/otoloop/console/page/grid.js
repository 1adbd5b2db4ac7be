// Axes in SVG for the two plots that are edited by hand: level in dB over log frequency.

import { hertz, svg } from "./dom.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [46, 14, 10, 26];

/** `draw(layer, scale)` is called by `redraw()`, and whenever the size changes. */
export function grid({ label, unit, ticks_hz, range_hz, range_db, draw }) {
  const [axes, layer] = [svg("g.axes"), svg("g")];
  const element = svg("svg.grid", { role: "group", "aria-label": label }, axes, layer);
  const scale = {};
  const redraw = () => {
    const { width, height } = element.getBoundingClientRect();
    if (!width) return;
    const [[top, bottom], [low, high]] = [range_db(), range_hz()];
    const [across, down] = [width - LEFT - RIGHT, height - TOP - BOTTOM];
    scale.x = (hz) => LEFT + (across * Math.log(hz / low)) / Math.log(high / low);
    scale.y = (db) => TOP + (down * (db - top)) / (bottom - top);
    scale.db = (y) => top + ((y - TOP) / down) * (bottom - top);
    const parts = [
      svg("text.unit", { transform: `translate(11 ${TOP + down / 2}) rotate(-90)` }, unit),
    ];
    const every = (10 * down) / Math.abs(bottom - top) < 18 ? 20 : 10;
    for (
      let db = Math.ceil(Math.min(top, bottom) / 10) * 10;
      db <= Math.max(top, bottom);
      db += 10
    ) {
      const y = scale.y(db);
      parts.push(svg(db ? "line" : "line.zero", { x1: LEFT, x2: LEFT + across, y1: y, y2: y }));
      if (db % every === 0)
        parts.push(svg("text.up", { x: LEFT - 6, y }, `${db}`.replace("-", "−")));
    }
    for (const hz of ticks_hz()) {
      const [x, octave] = [scale.x(hz), Number.isInteger(Math.log2(hz / 125))];
      parts.push(svg(octave ? "line" : "line.between", { x1: x, x2: x, y1: TOP, y2: TOP + down }));
      if (octave || hz === ticks_hz().at(-1))
        parts.push(svg("text", { x, y: height - 8 }, hertz(hz)));
    }
    axes.replaceChildren(...parts);
    draw(layer, scale);
  };
  new ResizeObserver(redraw).observe(element);
  const point = ({ clientX, clientY }) => {
    const { left, top } = element.getBoundingClientRect();
    return { x: clientX - left, db: scale.db(clientY - top) };
  };
  return { element, redraw, scale, point };
}
