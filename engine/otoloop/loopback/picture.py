"""The picture of a run: what was played, how stable the loop was, and what was learned."""

from collections.abc import Callable
from math import ceil
from pathlib import PurePath
from textwrap import shorten
from typing import TYPE_CHECKING, Any

import numpy as np

from otoloop.loopback.result import EAR_NAMES, Result
from otoloop.metrics.feedback import Values, mean_level_db
from otoloop.pictures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_POINTS = 2000
MOST_LABELS, MOST_CHANGES = 6, 20
CHANGE_LABEL: dict[str, Any] = {
    "rotation": 90,
    "ha": "right",
    "size": 8,
    "bbox": {"fc": "w", "ec": "none", "alpha": 0.8, "pad": 1},
}
LEGEND: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 4,
    "frameon": False,
    "fontsize": "small",
    "borderaxespad": 0,
}


def draw_run(result: Result) -> Figure:
    ears = result.config.ears
    figure = new_figure(9 if ears == 1 else 16, 7)
    panels = figure.subplots(3, ears, sharex=True, squeeze=False, height_ratios=[3, 3, 2])
    for ear, column in enumerate(panels.T):
        curves = {name: curve[:, ear] for name, curve in result.frames.items()}
        _draw_ear(
            list(column), curves, result.times_s.astype(np.float32), bool(result.config.fitting)
        )
        _mark_paths(list(column), result)
        _mark_changes(list(column), result, ear)
        side = f", {EAR_NAMES[ear]} ear" * (ears == 2)
        stride = ceil(len(result.times_s) / MOST_POINTS)
        pooled = f"; each point is the worst of {stride * result.frame_s:.3g} s" * (stride > 1)
        column[-1].set_xlabel(f"Time (s){side}{pooled}")
        column[-1].set_xlim(0, result.source.seconds)
    aid = "a fitting" if result.config.fitting else f"gain {result.config.forward.gain_db:.3g} dB"
    name = PurePath(result.source.name).name
    figure.suptitle(literal(f"{name}: canceller {result.canceller}, {aid}"))
    return figure


def thinned(curve: Values, keep: Callable[..., Any] = np.fmax.reduceat) -> Values:
    """Few enough points to draw, each the highest of its stretch so that no howl is lost."""
    return np.asarray(keep(curve, np.arange(0, len(curve), ceil(len(curve) / MOST_POINTS))))


def _draw_ear(
    panels: list[Axes], curves: dict[str, Values], times_s: Values, is_shaped: bool
) -> None:
    levels, gains, misalignment = panels
    lowest = np.fmin.reduceat
    time = thinned(times_s, lowest)

    def shade(axes: Axes, flags: Values, colour: str, label: str) -> None:
        if flags.any():
            area: dict[str, Any] = {
                "transform": axes.get_xaxis_transform(),
                "color": colour,
                "alpha": 0.2,
            }
            axes.fill_between(time, 0, 1, thinned(flags) > 0, label=label, **area)

    levels.plot(time, thinned(curves["ideal_dbfs"]), "0.7", lw=2.5, label="with no feedback")
    heard_dbfs, ideal_dbfs = curves["receiver_dbfs"] + curves["saturation_db"], curves["ideal_dbfs"]
    levels.plot(time, thinned(heard_dbfs), "C0", lw=0.8, label="heard")
    shade(levels, curves["howling"], "C3", "howl")
    typical_dbfs = min(float(mean_level_db(ideal_dbfs)), float(np.percentile(heard_dbfs, 75)) + 25)
    levels.set(ylabel="Receiver level (dBFS)", ylim=(max(typical_dbfs - 45, -160), 3))

    (_draw_margins if is_shaped else _draw_gains)(gains, curves, time)
    misalignment.plot(time, thinned(curves["misalignment_db"]), "C0")
    misalignment.set_ylabel("Misalignment (dB)")
    for axes in (levels, gains):
        axes.legend(**LEGEND)
    for axes in panels:
        axes.grid(alpha=0.25)


def _draw_gains(axes: Axes, curves: dict[str, Values], time: Values) -> None:
    stable_db, gain_db = curves["max_stable_gain_db"], curves["gain_db"]
    alone_db, believed_db = curves["uncancelled_gain_db"], gain_db + curves["believed_margin_db"]
    _draw_stable(axes, time, stable_db, believed_db, alone_db, "stable gain")
    axes.plot(time, thinned(gain_db, np.fmin.reduceat), "k", lw=1, label="gain in force")
    usual_db = max(np.percentile(gain_db, 25), gain_db.max() - 60)  # a mute is off the scale
    bottom_db = np.nanmin([usual_db, stable_db.min(), np.fmin.reduce(alone_db)]) - 10
    axes.set(ylabel="Gain (dB)", ylim=(bottom_db, max(gain_db.max(), stable_db.max()) + 6))


def _draw_margins(axes: Axes, curves: dict[str, Values], time: Values) -> None:
    """A fitting has no one gain to draw."""
    true_db, alone_db = curves["margin_db"], curves["uncancelled_margin_db"]
    _draw_stable(axes, time, true_db, curves["believed_margin_db"], alone_db, "margin")
    axes.axhline(0, color="k", lw=1)
    known_db = np.r_[0, true_db[np.isfinite(true_db)]]
    bottom_db = np.fmin.reduce(np.r_[known_db, alone_db])
    axes.set(ylabel="Margin (dB)", ylim=(bottom_db - 3, max(np.percentile(known_db, 95), 0) + 6))


def _draw_stable(
    axes: Axes, time: Values, true_db: Values, believed_db: Values, alone_db: Values, label: str
) -> None:
    lowest = np.fmin.reduceat
    axes.plot(time, thinned(true_db, lowest), "C0", label=label)
    if np.isfinite(believed_db).any():
        axes.plot(time, thinned(believed_db, lowest), "C1", lw=0.8, label="as believed")
    axes.plot(time, thinned(alone_db, lowest), "0.5", ls="--", label="with no canceller")


def _mark_paths(panels: list[Axes], result: Result) -> None:
    paths, bottom = result.paths, panels[-1]
    if len(paths.names) > MOST_LABELS:
        return
    for name, start_s, glide_s in zip(paths.names, paths.starts_s, paths.glides_s, strict=True):
        label = literal(f" {PurePath(name).name}")
        bottom.text(start_s, 1, label, transform=bottom.get_xaxis_transform(), va="bottom", size=9)
        for axes in panels if start_s else ():
            axes.axvspan(start_s, start_s + glide_s, fc="0.93", ec="0.5", ls=":", zorder=0)


def _mark_changes(panels: list[Axes], result: Result, ear: int) -> None:
    changes = [change for change in result.changes if change.ear in (None, ear)]
    for name, value, at_s, _ in changes if len(changes) <= MOST_CHANGES else ():
        label = shorten(str(value) if name == "mark" else f"{name} = {value}", 40, placeholder="…")
        place = at_s, 0.03, literal(label)
        panels[0].text(*place, transform=panels[0].get_xaxis_transform(), **CHANGE_LABEL)
        for axes in panels:
            axes.axvline(at_s, color="C2", lw=0.8, ls="-.")
