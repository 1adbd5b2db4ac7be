"""A study's pictures. Each aid keeps one colour through all of them."""

from typing import TYPE_CHECKING, Any

from otoloop.pictures import literal, new_figure
from otoloop.study.results import ALL_FIGURES, Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_AIDS = 30
DASHES = ("-", "--", ":")


def draw_curves(axes: "Axes", results: Results, curve: str, group: str) -> None:
    """Each aid's mean over time."""
    for index, variant in enumerate(results.variants[:MOST_AIDS]):
        if curves := results.curves(variant.label, group):
            look: dict[str, Any] = {"color": f"C{index}", "ls": DASHES[index // 10], "lw": 1.2}
            axes.plot(curves["times_s"], curves[curve], label=literal(variant.label), **look)
    axes.set(xlabel="Time (s)", ylabel=ALL_FIGURES[curve].label)
    axes.margins(x=0)
    axes.grid(alpha=0.25)


def draw_runs(axes: "Axes", results: Results, figure: str, group: str) -> None:
    """A dot for each run, and the mean with its interval, in a row for each aid."""
    labels = [variant.label for variant in results.variants[:MOST_AIDS]]
    for row, label in enumerate(labels):
        values = [x for run in results.of(label, group) if (x := run.value(figure)) is not None]
        axes.plot(values, [row + 0.2] * len(values), ".", color=f"C{row}", alpha=0.35)
        if found := results.estimate(figure, label, group):
            axes.errorbar(found.mean, row, xerr=found.half_width, fmt="o", color=f"C{row}")
    axes.set_yticks(range(len(labels)), map(literal, labels))
    axes.set(xlabel=ALL_FIGURES[figure].label, ylim=(len(labels) - 0.4, -0.6))
    axes.grid(axis="x", alpha=0.25)


def draw_trend(axes: "Axes", results: Results, figure: str, group: str) -> None:
    """A figure against the one setting that is varied. An aid that lacks it is a level line."""
    (key,) = results.varied
    for index, aid in enumerate(dict.fromkeys(variant.aid for variant in results.variants)):
        found = [
            (variant.varied.get(key, 0), *mean)
            for variant in results.variants
            if variant.aid == aid and (mean := results.estimate(figure, variant.label, group))
        ]
        look: dict[str, Any] = {
            "color": ("k", "0.55", "C3", "C0")[index % 4],
            "label": literal(aid),
        }
        if any(variant.aid == aid and variant.varied for variant in results.variants) and found:
            x, means, widths = zip(*sorted(found), strict=True)
            axes.errorbar(x, means, [width or 0 for width in widths], fmt="o-", ms=4, **look)
        elif found:
            axes.axhline(found[0][1], ls="--", **look)
    values = [variant.varied[key] for variant in results.variants if variant.varied]
    axes.set_xscale("log" if 0 < 30 * min(values) < max(values) else "linear")
    axes.set(xlabel=literal(key), ylabel=ALL_FIGURES[figure].label)
    axes.grid(alpha=0.25)


def has_trend(results: Results) -> bool:
    values = [value for variant in results.variants for value in variant.varied.values()]
    return len(results.varied) == 1 and all(type(value) in (int, float) for value in values)


def add_legend(figure: "Figure") -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    if labels:
        place: dict[str, Any] = {"loc": "outside right upper", "ncols": 1 + len(labels) // 16}
        figure.legend(handles, labels, frameon=False, fontsize="small", **place)


def curves_picture(results: Results, group: str) -> "Figure":
    figure = new_figure(10.5, 3.6)
    for axes, curve in zip(figure.subplots(1, 2), ("misalignment_db", "asg_db"), strict=True):
        draw_curves(axes, results, curve, group)
    add_legend(figure)
    return figure


def figures_picture(results: Results, group: str) -> "Figure":
    wanted = ("highest_gain_db", "asg_db", "howl_ms", "hasqi")
    names, trend = [name for name in wanted if name in results.figures], has_trend(results)
    figure = new_figure(10.5, 3 if trend else 0.9 + 0.35 * len(results.variants[:MOST_AIDS]))
    panels = figure.subplots(1, len(names), sharey=not trend, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=True):
        (draw_trend if trend else draw_runs)(axes, results, name, group)
    if trend:
        add_legend(figure)
    return figure
