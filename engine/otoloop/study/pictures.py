"""A study's pictures. Each aid keeps one colour through all of them."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from otoloop.pictures import literal, new_figure
from otoloop.study.results import ALL_FIGURES, Results
from otoloop.study.statistics import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_AIDS = 30
MOST_PANELS, WIDTH_IN = 6, 9
DASHES, MARKERS = ("-", "--", ":"), "o^sDv"
DRAWN = ("haspi", "listener_hasqi", "estoi", "usable_gain_db", "hasqi", "howl_ms", "asg_db")


def look_of(index: int) -> dict[str, Any]:
    return {"color": f"C{index}", "ls": DASHES[(index + index // 10) % len(DASHES)]}


def drawn(results: Results) -> list[str]:
    wanted = [*DRAWN, *["margin_db"] * bool(results.panel.listeners)]
    wanted[2] = "estoi" if "estoi" in results.figures else "stoi"
    return [name for name in wanted if name in results.figures][:MOST_PANELS] or ["held_ms"]


def draw_curves(axes: Axes, results: Results, curve: str, group: str) -> None:
    """Each aid's mean over time, in the band of its interval."""
    for index, variant in enumerate(results.variants[:MOST_AIDS]):
        if curves := results.curves(variant.label, group):
            times_s, mean, width = curves["times_s"], curves[curve], curves[f"{curve}_ci95"]
            axes.fill_between(times_s, mean - width, mean + width, fc=f"C{index}", alpha=0.18)
            axes.plot(times_s, mean, label=literal(variant.label), lw=1.2, **look_of(index))
    axes.set(xlabel="Time (s)", ylabel=ALL_FIGURES[curve].label)
    axes.margins(x=0)
    axes.grid(alpha=0.25)


def draw_runs(axes: Axes, results: Results, figure: str, group: str) -> None:
    """A dot for each run, and the mean with its interval, in a row for each aid."""
    labels = [variant.label for variant in results.variants[:MOST_AIDS]]
    for row, label in enumerate(labels):
        values = list(results.values(figure, label, group).values())
        places = row + np.random.default_rng(0).uniform(0.12, 0.42, len(values))
        axes.plot(values, places, ".", color=f"C{row}", alpha=0.45, mew=0)
        if found := results.estimate(figure, label, group):
            axes.errorbar(found.mean, row, xerr=_bars([found]), fmt="o", c=f"C{row}", capsize=3)
    axes.set_yticks(range(len(labels)), map(literal, labels))
    axes.set(xlabel=ALL_FIGURES[figure].label, ylim=(len(labels) - 0.4, -0.4))
    axes.grid(axis="x", alpha=0.25)


def draw_trend(axes: Axes, results: Results, figure: str, group: str) -> None:
    """A figure against the one setting that is varied. An aid that lacks it is a level line."""
    (key,) = results.varied
    for index, aid in enumerate(dict.fromkeys(variant.aid for variant in results.variants)):
        found = [
            (variant.varied.get(key, 0), mean)
            for variant in results.variants
            if variant.aid == aid and (mean := results.estimate(figure, variant.label, group))
        ]
        look: dict[str, Any] = {
            "color": ("k", "0.55", "C3", "C0")[index % 4],
            "label": literal(aid),
        }
        if any(variant.aid == aid and variant.varied for variant in results.variants) and found:
            x, means = zip(*sorted(found, key=lambda pair: pair[0]), strict=True)
            axes.errorbar(x, [mean.mean for mean in means], _bars(means), fmt="o-", ms=4, **look)
        elif found:
            axes.axhline(found[0][1].mean, ls="--", **look)
    values = [variant.varied[key] for variant in results.variants if variant.varied]
    axes.set_xscale("log" if 0 < 30 * min(values) < max(values) else "linear")
    axes.set(xlabel=literal(key), ylabel=ALL_FIGURES[figure].label)
    axes.grid(alpha=0.25)


def _bars(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [
        [0 if x.low is None else x.mean - x.low for x in estimates],
        [0 if x.high is None else x.high - x.mean for x in estimates],
    ]


def has_trend(results: Results) -> bool:
    values = [value for variant in results.variants for value in variant.varied.values()]
    return len(results.varied) == 1 and all(type(value) in (int, float) for value in values)


def add_legend(figure: Figure) -> None:
    pairs = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for each in pairs for handle, label in each}
    place: dict[str, Any] = {"loc": "outside right upper", "ncols": 1 + len(handles) // 16}
    if len(handles) <= 3:
        place = {"loc": "outside upper center", "ncols": 3}
    if handles:
        figure.legend(handles.values(), handles, frameon=False, fontsize="small", **place)


def curves_picture(results: Results, group: str) -> Figure:
    figure = new_figure(WIDTH_IN, 3.4)
    for axes, curve in zip(figure.subplots(1, 2), ("misalignment_db", "asg_db"), strict=True):
        draw_curves(axes, results, curve, group)
    add_legend(figure)
    return figure


def figures_picture(results: Results, group: str) -> Figure:
    names, trend = drawn(results), has_trend(results)
    rows = ceil(len(names) / 3)
    height_in = 2.8 if trend else 0.8 + 0.5 * len(results.variants[:MOST_AIDS])
    figure = new_figure(WIDTH_IN, rows * height_in)
    panels = figure.subplots(rows, ceil(len(names) / rows), sharey=not trend, squeeze=False).ravel()
    for axes, name in zip(panels, names, strict=False):
        (draw_trend if trend else draw_runs)(axes, results, name, group)
    for axes in panels[len(names) :]:
        axes.remove()
    if trend:
        add_legend(figure)
    return figure
