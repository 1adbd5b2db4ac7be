"""Pictures of a study's listeners: who they are, what they were given, and how each fared."""

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from otoloop.config.fitting import FREQUENCIES_HZ
from otoloop.pictures import literal, new_figure
from otoloop.study.listeners import Listener
from otoloop.study.pictures import MARKERS, MOST_AIDS, WIDTH_IN, add_legend, drawn, look_of
from otoloop.study.results import ALL_FIGURES, Results

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_LINES, MOST_PANELS = 400, 3


def audiograms_picture(results: Results) -> Figure:
    figure = new_figure(WIDTH_IN, 3.4)
    hearing, gains = figure.subplots(1, 2)
    ears = [ear for x in results.panel.listeners for ear in x.audiogram.ears.values()]
    thresholds = np.array([ear.at(FREQUENCIES_HZ) for ear in ears])
    hearing.plot(FREQUENCIES_HZ, thresholds[:MOST_LINES].T, color="0.6", lw=0.4, alpha=0.4)
    _draw_quartiles(hearing, thresholds, color="k")
    hearing.set(ylabel="Threshold (dB HL)", ylim=(125, min(thresholds.min(), 0) - 5))
    for index, variant in enumerate(results.variants[:MOST_AIDS]):
        if len(prescribed := results.prescribed_db(variant.label)):
            _draw_quartiles(gains, prescribed, f"C{index}", literal(variant.label))
    gains.set_ylabel("Insertion gain for 65 dB SPL (dB)")
    for axes in figure.axes:
        axes.set(xscale="log", xlabel="Frequency (kHz)")
        axes.set_xticks([250, 500, 1000, 2000, 4000, 6000], ["0.25", "0.5", "1", "2", "4", "6"])
        axes.minorticks_off()
        axes.grid(alpha=0.25)
    add_legend(figure)
    return figure


def listeners_picture(results: Results, group: str) -> Figure:
    """A dot for each listener, and under it the difference from the first aid."""
    names, variants = drawn(results)[:MOST_PANELS], results.variants[:MOST_AIDS]
    rows, first = min(len(variants), 2), variants[0].label
    figure = new_figure(WIDTH_IN, 0.6 + 2.5 * rows)
    panels = figure.subplots(rows, len(names), sharex=True, squeeze=False)
    for column, name in zip(panels.T, names, strict=True):
        baseline = _by_listener(results, name, first, group)
        for index, variant in enumerate(variants):
            values = _by_listener(results, name, variant.label, group)
            _draw_dots(column[0], values, index, literal(variant.label))
            if index:
                both = {x: value - baseline[x] for x, value in values.items() if x in baseline}
                _draw_dots(column[1], both, index, "")
        column[0].set_ylabel(ALL_FIGURES[name].label)
        column[-1].set_xlabel("Better ear's average (dB HL)")
        for axes in column[1:]:
            axes.axhline(0, color=look_of(0)["color"], lw=1)
            axes.set_ylabel(literal(f"Difference from {first}"))
    add_legend(figure)
    return figure


def _draw_quartiles(axes: Axes, rows: np.ndarray, color: str, label: str = "") -> None:
    low, median, high = np.percentile(rows, [25, 50, 75], axis=0)
    axes.fill_between(FREQUENCIES_HZ, low, high, color=color, alpha=0.2, lw=0)
    axes.plot(FREQUENCIES_HZ, median, "o-", ms=4, color=color, label=label)


def _draw_dots(axes: Axes, values: dict[Listener, float], index: int, label: str) -> None:
    averages = [min(listener.averages_db_hl.values()) for listener in values]
    marker = MARKERS[index % len(MARKERS)]
    axes.plot(
        averages, [*values.values()], marker, ms=4.5, alpha=0.7, mew=0, c=f"C{index}", label=label
    )
    axes.grid(alpha=0.25)


def _by_listener(results: Results, name: str, label: str, group: str) -> dict[Listener, float]:
    values = defaultdict(list)
    for case, value in results.values(name, label, group).items():
        if case.listener:
            values[case.listener].append(value)
    return {listener: float(np.mean(own)) for listener, own in values.items()}
