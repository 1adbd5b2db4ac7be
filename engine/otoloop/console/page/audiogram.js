// An audiogram to click, type or load. Red circles are the right ear, and blue crosses the left.

import { upload } from "./api.js";
import { button, field, outcome, typedNumber, viewChoice } from "./controls.js";
import { capital, h, hertz, svg } from "./dom.js";
import { grid } from "./grid.js";

const SIDES = ["right", "left"];
const USUAL_HZ = [250, 500, 1000, 1500, 2000, 3000, 4000, 6000, 8000];
const [LOWEST, HIGHEST] = [-20, 120];
const EXAMPLE = {
  right: { 250: 15, 500: 20, 1000: 25, 2000: 35, 4000: 40, 6000: 45, 8000: 50 },
  left: { 250: 25, 500: 30, 1000: 35, 2000: 45, 4000: 50, 6000: 50, 8000: 60 },
};

const symbol = (side, x, y) =>
  side === "right"
    ? svg("circle", { cx: x, cy: y, r: 6.5 })
    : svg("path", { d: `M${x - 6} ${y - 6}l12 12m0 -12l-12 12` });

const isThreshold = (text) => typedNumber(text) >= LOWEST && typedNumber(text) <= HIGHEST;

export function audiogram() {
  let typed = JSON.parse(sessionStorage.getItem("audiogram")) ?? { right: {}, left: {} }; // texts
  const result = outcome();
  const table = h("table.thresholds");
  const frequencies = () => {
    const given = SIDES.flatMap((side) => Object.keys(typed[side]).map(Number));
    return [...new Set([...USUAL_HZ, ...given])].sort((a, b) => a - b);
  };
  const points = (side) =>
    frequencies()
      .filter((hz) => isThreshold(typed[side][hz] ?? ""))
      .map((hz) => [hz, typedNumber(typed[side][hz])]);

  const plot = grid({
    label: "Audiogram. The table below holds the same values.",
    unit: "Hearing level (dB HL)",
    ticks_hz: frequencies,
    range_hz: () => [frequencies()[0] / 1.3, frequencies().at(-1) * 1.2],
    range_db: () => [-15, HIGHEST],
    draw(layer, { x, y }) {
      const ear = (side) => {
        const places = points(side).map(([hz, db]) => [x(hz), y(db)]);
        const marks = places.map((place) => symbol(side, ...place));
        return svg(`g.ear.${side}`, svg("polyline", { points: places.join(" ") }), marks);
      };
      layer.replaceChildren(...SIDES.map(ear));
    },
  });

  const mistakes = () =>
    SIDES.flatMap((side) =>
      Object.entries(typed[side])
        .filter(([, text]) => text.trim() && !isThreshold(text))
        .map(
          ([hz, text]) =>
            `${capital(side)} ear, ${hz} Hz: “${text}” is not a level from −20 to 120 dB HL.`,
        ),
    );
  const edited = () => {
    sessionStorage.setItem("audiogram", JSON.stringify(typed));
    result.show(mistakes()[0], true);
    plot.redraw();
  };

  function drawTable() {
    const cell = (side, hz) => {
      const input = h("input", {
        inputmode: "decimal",
        "aria-label": `${capital(side)} ear, ${hz} Hz`,
      });
      const check = () =>
        (input.ariaInvalid = Boolean(input.value.trim()) && !isThreshold(input.value));
      check((input.value = typed[side][hz] ?? ""));
      input.oninput = () => edited(check((typed[side][hz] = input.value)));
      return h("td", input);
    };
    const row = (side) =>
      h(
        "tr",
        h(`th.${side}`, capital(side)),
        frequencies().map((hz) => cell(side, hz)),
      );
    table.replaceChildren(
      h(
        "tr",
        h("th", "Hz"),
        frequencies().map((hz) => h("th", hertz(hz))),
      ),
      ...SIDES.map(row),
    );
  }

  function set(ears) {
    const texts = (side) => Object.entries(ears[side] ?? {}).map(([hz, db]) => [hz, `${db}`]);
    typed = Object.fromEntries(SIDES.map((side) => [side, Object.fromEntries(texts(side))]));
    drawTable();
    edited();
  }

  const pen = viewChoice(
    "Ear to mark",
    [
      ["right", "○ Right"],
      ["left", "✕ Left"],
    ],
    () => {},
  );
  pen.classList.add("pen");
  plot.element.onclick = (event) => {
    const { x, db } = plot.point(event);
    const away = (hz) => Math.abs(plot.scale.x(hz) - x);
    const hz = frequencies().reduce((a, b) => (away(a) <= away(b) ? a : b));
    const level = `${Math.min(Math.max(5 * Math.round(db / 5), -10), HIGHEST)}`;
    typed[pen.value][hz] = typed[pen.value][hz] === level ? "" : level;
    drawTable();
    edited();
  };

  const picker = h("input", { type: "file", hidden: true, "aria-label": "Audiogram file" });
  const listener = field("Listener", { type: "text" });
  const unheard = field("No response (dB HL, skip)", { type: "text" });
  let file;
  const read = async () => {
    again.hidden = false;
    const query = {
      name: file.name,
      listener: listener.input.value,
      no_response: unheard.input.value,
    };
    const { thresholds_db_hl, understood } = await upload("audiogram/file", file, query);
    set(thresholds_db_hl);
    again.hidden = true;
    return understood;
  };
  const again = h(
    "div.row",
    { hidden: true },
    listener,
    unheard,
    button("Read it again", read, result),
  );
  picker.onchange = () => {
    [file, picker.value] = [picker.files[0], ""];
    listener.input.value = unheard.input.value = ""; // or another file's choice would pass unseen
    result.run(read);
  };

  drawTable();
  const tools = [
    pen,
    button("Load…", () => picker.click(), result, "quiet"),
    button("Example", () => set(EXAMPLE), result, "quiet"),
    button("Clear", () => set({}), result, "quiet"),
  ];
  return {
    tools,
    parts: [plot.element, h("div.scrolls", table), picker, result, again],
    set,
    thresholds() {
      if (mistakes().length) throw new Error(mistakes()[0]);
      return Object.fromEntries(SIDES.map((side) => [side, Object.fromEntries(points(side))]));
    },
  };
}
