// Line charts with Bokeh, in the page's colours.

import { h } from "./dom.js";
import { colour, onTheme } from "./theme.js";

/**
 * `x` and `y` are { label, range, ticks?, log? }. A series is { name, colour, label?, dashed?,
 * width?, dots? }, or with `band` an area whose data is [x, low, high]. `colour` names a CSS
 * variable. `draw({ name: [x, y] })` replaces those series' data.
 */
export function chart(description, { x, y, series }) {
  const holder = h("div.canvas", { role: "img", "aria-label": description });
  const figure = Bokeh.Plotting.figure({
    sizing_mode: "stretch_both",
    tools: [],
    toolbar_location: null,
    x_range: x.range,
    y_range: y.range,
    x_axis_type: x.log ? "log" : "linear",
    x_axis_label: x.label,
    y_axis_label: y.label,
    background_fill_color: null,
    border_fill_color: null,
    outline_line_color: null,
    min_border_right: 12,
    context_menu: null,
  });
  const axes = [figure.below[0], figure.left[0]];
  [x, y].forEach(({ ticks }, i) => {
    if (!ticks) return;
    axes[i].ticker = figure.center[i].ticker = new Bokeh.FixedTicker({ ticks: [...ticks.keys()] });
    axes[i].major_label_overrides = ticks;
  });

  const parts = new Map();
  for (const each of series) {
    const source = new Bokeh.ColumnDataSource({ data: { x: [], y: [], high: [] } });
    const [across, up] = [{ field: "x" }, { field: "y" }];
    const line = { x: across, y: up, source, line_width: each.width ?? 2, line_join: "round" };
    const renderer = each.band
      ? figure.varea({ x: across, y1: up, y2: { field: "high" }, source, fill_alpha: 0.16 })
      : each.dots
        ? figure.scatter({ ...line, marker: each.dots, size: 8, fill_color: null, line_width: 1.8 })
        : figure.line({ ...line, line_dash: each.dashed ? [5, 4] : [] });
    const { glyph } = renderer;
    renderer.level = "overlay"; // a layer of its own, so that the axes are not painted again
    const swatch = h(`i.${each.band ? "band" : (each.dots ?? (each.dashed ? "dashed" : "solid"))}`);
    parts.set(each.name, {
      each,
      source,
      glyph,
      swatch,
      key: each.label && h("span", { hidden: true }, swatch, each.label),
    });
  }

  const paint = () => {
    const font = getComputedStyle(document.body).fontFamily;
    for (const axis of axes) {
      axis.setv({
        axis_line_color: null,
        major_tick_line_color: null,
        minor_tick_line_color: null,
      });
      axis.setv({
        major_tick_out: 0,
        axis_label_standoff: 4,
        axis_label_text_font_style: "normal",
      });
      for (const text of ["major_label_text", "axis_label_text"]) {
        axis.setv({
          [`${text}_color`]: colour("soft"),
          [`${text}_font`]: font,
          [`${text}_font_size`]: "12px",
        });
      }
    }
    for (const grid of figure.center) grid.grid_line_color = colour("grid");
    for (const { each, glyph, swatch } of parts.values()) {
      glyph[each.band ? "fill_color" : "line_color"] = colour(each.colour);
      swatch.style.color = `var(--${each.colour})`;
    }
  };
  paint();
  onTheme(paint);
  requestAnimationFrame(() => Bokeh.Plotting.show(figure, holder));

  const legend = h(
    "p.legend",
    [...parts.values()].map(({ key }) => key),
  );
  const draw = (data) => {
    const { start, end } = figure.y_range; // that layer is not clipped
    const within = (values) => values.map((value) => Math.min(Math.max(value, start), end));
    for (const [name, [across, up, high = up] = [[], []]] of Object.entries(data)) {
      const { source, key } = parts.get(name);
      if (across.length || source.data.x.length)
        source.data = { x: across, y: within(up), high: within(high) };
      if (key && key.hidden !== !across.length) key.hidden = !across.length;
    }
  };
  return { element: h("div.chart", holder, legend), figure, draw };
}
