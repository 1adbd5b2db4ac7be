// One ear's gains by band and level. Each point is a slider, to drag or to move with the arrows.

import { fixed, svg } from "./dom.js";
import { grid } from "./grid.js";

const KEYS = { ArrowUp: 1, ArrowDown: -1, PageUp: 3, PageDown: -3 };
const [LEAST_DB, MOST_DB] = [-40, 80];

/** `commit(frequency_hz, gain_db)` is called for a point of the chosen level, then `settled()`. */
export function gainEditor(commit, settled) {
  let ear = null; // { side, frequencies_hz, gains_db[level][band], levels_db_spl, level, together }
  let range = [40, -10];
  let dragged = null;
  let [keyDown, unanswered] = [false, 0];
  const [lines, handles] = [svg("g"), svg("g")];

  function move(band, db) {
    const step =
      Math.min(Math.max(Math.round(db), LEAST_DB), MOST_DB) - ear.gains_db[ear.level][band];
    ear.gains_db.forEach(
      (row, level) => (row[band] += ear.together || level === ear.level ? step : 0),
    );
    plot.redraw();
  }
  async function send(band) {
    unanswered++;
    await commit(ear.frequencies_hz[band], ear.gains_db[ear.level][band]);
    if (!--unanswered) settled();
  }

  function handle(band) {
    const parts = [
      svg("circle.reach", { r: 18 }),
      svg("circle", { r: 6.5 }),
      svg("text", { y: -13 }),
    ];
    const limits = { "aria-valuemin": LEAST_DB, "aria-valuemax": MOST_DB };
    const element = svg("g.handle", { tabindex: 0, role: "slider", ...limits }, parts);
    element.onpointerdown = (event) => {
      element.setPointerCapture(event.pointerId);
      const from = ear.gains_db[ear.level][band];
      dragged = { offset: from - plot.point(event).db, moved: false };
    };
    element.onpointermove = (event) => {
      if (!dragged) return;
      dragged.moved = true;
      move(band, Math.min(Math.max(plot.point(event).db + dragged.offset, range[1]), range[0]));
    };
    element.onlostpointercapture = () => {
      if (dragged?.moved) send(band);
      dragged = null;
    };
    element.onkeydown = (event) => {
      const beside = { ArrowLeft: element.previousSibling, ArrowRight: element.nextSibling }[
        event.key
      ];
      beside?.focus();
      if (!(event.key in KEYS)) return;
      event.preventDefault();
      keyDown = true;
      move(band, ear.gains_db[ear.level][band] + KEYS[event.key]);
    };
    element.onkeyup = () => {
      if (keyDown) send(band);
      keyDown = false;
    };
    element.addEventListener("focusout", element.onkeyup);
    return element;
  }

  const plot = grid({
    label: "Gain by band and level",
    unit: "Gain (dB)",
    ticks_hz: () => ear?.frequencies_hz ?? [],
    range_hz: () => [
      (ear?.frequencies_hz[0] ?? 250) / 1.25,
      (ear?.frequencies_hz.at(-1) ?? 6000) * 1.3,
    ],
    range_db: () => range,
    draw(layer, { x, y }) {
      if (!layer.firstChild) layer.append(lines, handles);
      if (!ear) return;
      layer.setAttribute("class", `gains ${ear.side}`);
      const line = (row, level) => {
        const points = row.map((db, band) => [x(ear.frequencies_hz[band]), y(db)]).join(" ");
        return svg(`polyline.level-${level}${level === ear.level ? ".chosen" : ""}`, { points });
      };
      lines.replaceChildren(...ear.gains_db.map(line));
      if (handles.children.length !== ear.frequencies_hz.length) {
        handles.replaceChildren(...ear.frequencies_hz.map((_, band) => handle(band)));
      }
      ear.gains_db[ear.level].forEach((db, band) => {
        const [element, hz] = [handles.children[band], ear.frequencies_hz[band]];
        element.setAttribute("transform", `translate(${x(hz)} ${y(db)})`);
        element.setAttribute(
          "aria-label",
          `Gain at ${hz} Hz for ${ear.levels_db_spl[ear.level]} dB SPL`,
        );
        element.setAttribute("aria-valuenow", Math.round(db));
        element.lastChild.textContent = fixed(db);
      });
    },
  });

  function show(now) {
    if (dragged || keyDown || unanswered) return; // it is older than what the user sees
    ear = structuredClone(now);
    const all = ear.gains_db.flat();
    range = [
      10 * Math.ceil(Math.max(20, ...all) / 10 + 0.8),
      10 * Math.floor(Math.min(0, ...all) / 10 - 0.4),
    ];
    plot.redraw();
  }
  return { element: plot.element, show };
}
