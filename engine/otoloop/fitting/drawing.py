"""Pictures of a prescription and of its verification."""

from typing import TYPE_CHECKING, Any

import numpy as np

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL, Fitting
from otoloop.fitting.audiogram import Audiogram
from otoloop.fitting.summary import targets_db, title
from otoloop.fitting.targets import TargetTable
from otoloop.fitting.verification import (
    CURVE_LEVELS_DB_SPL,
    CURVES_HZ,
    DISTORTION_TONES,
    GAIN_WITHIN_DB,
    EarResults,
)
from otoloop.pictures import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from otoloop.fitting.stability import Stability

AUDIOGRAM_STYLES = {"left": "bx-", "right": "ro-"}  # as clinics draw them


def draw_fit(
    fitting: Fitting, source: Audiogram | TargetTable, stability: "dict[str, Stability]"
) -> "Figure":
    count = len(fitting.ears) + isinstance(source, Audiogram)
    figure = new_figure(4 * count + 0.5, 4.5)
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    if isinstance(source, Audiogram):
        axes = panels.pop(0)
        for side, curve in source.ears.items():
            style = AUDIOGRAM_STYLES[side]
            axes.plot(curve.frequencies_hz, curve.values_db, style, mfc="none", label=side)
        axes.set_ylim(125, -25)
        _over_frequency(axes, "Audiogram", "dB HL")
    for axes, (side, bands) in zip(panels, fitting.ears.items(), strict=True):
        gains, hz = targets_db(bands), bands.frequencies_hz
        if np.ptp(gains, axis=0).any():
            for level, gain in zip(TARGET_LEVELS_DB_SPL, gains, strict=True):
                axes.plot(hz, gain, ".-", label=f"at {level} dB SPL")
        else:
            axes.plot(hz, gains[1], ".-", label="at any level")
        if stable := stability.get(side):
            most, bare = stable.most_gain_db, stable.stable_gain_db
            if (most > gains[0] + 0.5).any():
                axes.plot(hz, most, color="C3", lw=1, label="most, for soft sounds")
            axes.plot(hz, bare, "k:", label="stable, no canceller")
            axes.plot(hz, stable.cancelled_stable_gain_db, "k--", label="stable, with canceller")
            shade: dict[str, Any] = {"color": "C3", "alpha": 0.2, "lw": 0, "interpolate": True}
            axes.fill_between(
                hz, bare, most, (most > bare).tolist(), label="needs the canceller", **shade
            )
        axes.sharey(panels[0])
        _over_frequency(axes, f"{title(side)}: prescribed gain", "dB")
        axes.legend(fontsize="small", frameon=False, ncols=2, loc=9, bbox_to_anchor=(0.5, -0.17))
    return figure


def draw_verification(results: dict[str, EarResults]) -> "Figure":
    figure = new_figure(12, 6 * len(results))
    parts = figure.subfigures(len(results), squeeze=False)[:, 0]
    painters = _gain, _curves, _max_output, _times, _delay, _distortion
    for part, (side, ear) in zip(parts, results.items(), strict=True):
        failed = ", ".join(check.name for check in ear.checks if not check.passed)
        limited = ", but the output limit keeps it under target" * ear.checks[0].limited
        verdict = f"fails on {failed}" if failed else f"passes{limited}"
        part.suptitle(f"{title(side)} {verdict}", weight="bold", color="C3" if failed else "k")
        for axes, paint in zip(part.subplots(2, 3).flat, painters, strict=True):
            paint(axes, ear)
    return figure


def _gain(axes: "Axes", ear: EarResults) -> None:
    hz = ear.frequencies_hz
    for i, (level, target) in enumerate(zip(TARGET_LEVELS_DB_SPL, ear.target_db, strict=True)):
        low, high = target - GAIN_WITHIN_DB, target + GAIN_WITHIN_DB
        axes.fill_between(hz, low, high, color=f"C{i}", alpha=0.15, lw=0)
        axes.plot(hz, ear.gain_db[i], color=f"C{i}", label=f"{ear.signal} at {level} dB SPL")
    if ear.limited.any():
        limited_hz = np.broadcast_to(hz, ear.limited.shape)[ear.limited]
        axes.plot(limited_hz, ear.gain_db[ear.limited], "kv", ms=3, label="at the output limit")
    _over_frequency(axes, f"Gain, on targets ± {GAIN_WITHIN_DB} dB", "dB")


def _curves(axes: "Axes", ear: EarResults) -> None:
    axes.plot(CURVE_LEVELS_DB_SPL, CURVE_LEVELS_DB_SPL, ":", color="grey")
    for hz, outputs in zip(CURVES_HZ, ear.curves_db_spl, strict=False):
        axes.plot(CURVE_LEVELS_DB_SPL, outputs, label=f"{hz} Hz")
    axes.set(title="Input and output, for tones", xlabel="dB SPL in", ylabel="dB SPL out")
    axes.legend(fontsize="small", frameon=False)


def _max_output(axes: "Axes", ear: EarResults) -> None:
    axes.plot(ear.frequencies_hz, ear.max_output_db_spl, "k--", label="limit")
    axes.plot(ear.frequencies_hz, ear.saturated_db_spl, label="loudest tone")
    axes.plot(ear.frequencies_hz, ear.ospl90_db_spl, label="tone at 90 dB SPL")
    _over_frequency(axes, "Maximum output", "dB SPL")


def _times(axes: "Axes", ear: EarResults) -> None:
    rows = (
        ("attack", ear.attack_ms, ear.set_attack_ms),
        ("release", ear.release_ms, ear.set_release_ms),
    )
    for i, (name, measured, wanted) in enumerate(rows):
        shown = ~np.isnan(wanted)
        if shown.any():
            axes.plot(ear.bands_hz[shown], wanted[shown], "_", ms=16, color=f"C{i}")
            axes.plot(ear.bands_hz[shown], measured[shown], "o", ms=4, color=f"C{i}", label=name)
    if axes.lines:
        axes.set_yscale("log")
        axes.set_ylim(min(1, axes.dataLim.y0), max(200, 2 * axes.dataLim.y1))
        axes.yaxis.set_major_formatter("{x:g}")
    else:
        axes.text(0.5, 0.5, "no compression to time", ha="center", transform=axes.transAxes)
        axes.set_yticks([])
    _over_frequency(axes, "ANSI S3.22 times, on those set", "ms")


def _delay(axes: "Axes", ear: EarResults) -> None:
    axes.plot(ear.frequencies_hz, ear.delay_ms, label="engine")
    axes.plot(ear.frequencies_hz, ear.compressor_delay_ms, label="of which compressor")
    _over_frequency(axes, "Group delay", "ms")


def _distortion(axes: "Axes", ear: EarResults) -> None:
    names = [f"{hz} Hz\n{level} dB SPL" for hz, level in DISTORTION_TONES]
    axes.bar_label(axes.bar(names, ear.distortion_percent), fmt="%.2f")
    axes.set(title="Distortion and noise", ylabel="%")
    axes.set_ylim(0, max(1, 1.2 * ear.distortion_percent.max()))


def _over_frequency(axes: "Axes", heading: str, unit: str) -> None:
    low, high = axes.dataLim.intervalx if axes.lines else (250, 6000)
    axes.set_xscale("log")
    ticks = 125 * 2 ** np.arange(8)
    axes.set_xticks(ticks, [f"{hz / 1000:g}k" if hz >= 1000 else str(hz) for hz in ticks])
    axes.set_xticks([], minor=True)
    axes.set(
        title=heading, xlabel="Hz", ylabel=unit, xlim=(min(low, 250) / 1.15, max(high, 6000) * 1.15)
    )
    axes.grid(alpha=0.2)
    if axes.lines:
        axes.legend(fontsize="small", frameon=False)
