// Speech at the eardrum, with and without the aid, against the listener's thresholds.

import { chart } from "./chart.js";
import { fixed, h, hertz, setText } from "./dom.js";

const TICKS = new Map([250, 500, 1000, 2000, 4000, 8000].map((hz) => [hz, hertz(hz)]));

export function speechMap() {
  const plot = chart("Speech map", {
    x: { range: [150, 8500], log: true, ticks: TICKS },
    y: { label: "At the eardrum (dB SPL)", range: [0, 125] },
    series: [
      { name: "spread", colour: "accent", band: true },
      { name: "aided", colour: "accent", label: "Aided speech", width: 2.5 },
      { name: "target", colour: "text", dots: "cross", label: "Target" },
      { name: "unaided", colour: "soft", dashed: true, label: "Unaided", width: 1.5 },
      { name: "right", colour: "right", label: "Threshold" },
      { name: "left", colour: "left", label: "Threshold" },
      { name: "most", colour: "second", dashed: true, label: "Most output", width: 1.5 },
    ],
  });
  const index = h("small", { title: "The speech intelligibility index, from 0 to 1." });
  function show(map, side, level) {
    const row = (values) => (values ? [map.frequencies_hz, values] : undefined);
    plot.draw({
      spread: [map.frequencies_hz, map.valleys_db_spl[level], map.peaks_db_spl[level]],
      aided: row(map.aided_db_spl[level]),
      target: row(map.target_db_spl?.[level]),
      unaided: row(map.unaided_db_spl[level]),
      right: row(side === "right" && map.thresholds_db_spl),
      left: row(side === "left" && map.thresholds_db_spl),
      most: row(map.max_output_db_spl),
    });
    const [unaided, aided] = [map.sii_unaided?.[level], map.sii_aided?.[level]];
    setText(
      index,
      aided == null ? "" : `SII ${fixed(unaided, 2)} unaided, ${fixed(aided, 2)} aided`,
    );
  }
  return { element: plot.element, index, show };
}
