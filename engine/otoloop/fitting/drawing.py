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
    fitting: Fitting, source: Audiogram | TargetTable, stability: dict[str, Stability]
) -> Figure:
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


def draw_verification(results: dict[str, EarResults]) -> Figure:
    figure = new_figure(12, 10 * len(results))
    parts = figure.subfigures(len(results), squeeze=False)[:, 0]
    at_eardrum = _speech_map, _insertion_gain, _sii
    painters = *at_eardrum, _gain, _curves, _max_output, _times, _delay, _distortion
    for part, (side, ear) in zip(parts, results.items(), strict=True):
        failed = ", ".join(check.name for check in ear.checks if not check.passed)
        limited = ", but some targets are out of reach" * any(c.limited for c in ear.checks)
        verdict = f"fails on {failed}" if failed else f"passes{limited}"
        part.suptitle(f"{title(side)} {verdict}", weight="bold", color="C3" if failed else "k")
        grid = part.add_gridspec(4, 3, height_ratios=[2, 2, 2.6, 2.6])
        places = grid[:2, :2], grid[0, 2], grid[1, 2], *(grid[i] for i in range(6, 12))
        for place, paint in zip(places, painters, strict=True):
            paint(part.add_subplot(place), ear)
    return figure


def _speech_map(axes: Axes, ear: EarResults) -> None:
    speech, hz = ear.speech_map, ear.speech_map.frequencies_hz
    valleys, peaks = speech.valleys_db_spl[1], speech.peaks_db_spl[1]
    axes.fill_between(hz, valleys, peaks, color="C1", alpha=0.15, lw=0)
    for i, level in enumerate(TARGET_LEVELS_DB_SPL):
        axes.plot(hz, speech.aided_db_spl[i], color=f"C{i}", label=f"speech at {level} dB SPL")
        if speech.target_db_spl is not None:
            axes.plot(hz, speech.target_db_spl[i], "+", color=f"C{i}", label="target" * (i == 2))
    axes.plot(hz, speech.unaided_db_spl[1], ":", color="grey", label="unaided, at 65 dB SPL")
    if speech.thresholds_db_spl is not None:
        axes.plot(hz, speech.thresholds_db_spl, "ko-", mfc="none", label="threshold")
    axes.plot(hz, speech.max_output_db_spl, "k--", lw=1, label="tone at 90 dB SPL")
    axes.set_ylim(0, 135)
    ospl90 = f"HFA-OSPL90 {speech.hfa_ospl90_db_spl:.0f} dB SPL"
    _over_frequency(axes, f"Speech map at the eardrum ({ospl90})", "dB SPL")
    axes.legend(fontsize="small", frameon=False, ncols=4, loc="lower center")


def _insertion_gain(axes: Axes, ear: EarResults) -> None:
    speech = ear.speech_map
    axes.plot(
        speech.fine_hz, speech.insertion_gain_db, color="C1", lw=1, label="speech at 65 dB SPL"
    )
    if ear.real_ear and ear.real_ear.signal == "speech":
        axes.plot(ear.real_ear.frequencies_hz, ear.real_ear.target_db[1], "k+", label="target")
    _over_frequency(axes, "Insertion gain", "dB")


def _sii(axes: Axes, ear: EarResults) -> None:
    speech, places = ear.speech_map, np.arange(len(TARGET_LEVELS_DB_SPL))
    axes.set(title="SII in quiet", ylim=(0, 1.35), yticks=[0, 0.5, 1])
    if speech.sii_aided is None or speech.sii_unaided is None:
        axes.text(0.5, 0.5, "no audiogram", ha="center", transform=axes.transAxes)
        axes.set_xticks([])
        return
    for shift, indices, color, name in (
        (-0.2, speech.sii_unaided, "silver", "unaided"),
        (0.2, speech.sii_aided, "C1", "aided"),
    ):
        axes.bar_label(axes.bar(places + shift, indices, 0.4, color=color, label=name), fmt="%.2f")
    axes.set_xticks(places, [f"{level} dB SPL" for level in TARGET_LEVELS_DB_SPL])
    axes.legend(fontsize="small", frameon=False, ncols=2, loc="upper left")


def _gain(axes: Axes, ear: EarResults) -> None:
    hz = ear.frequencies_hz
    for i, (level, target) in enumerate(zip(TARGET_LEVELS_DB_SPL, ear.target_db, strict=True)):
        low, high = target - GAIN_WITHIN_DB, target + GAIN_WITHIN_DB
        axes.fill_between(hz, low, high, color=f"C{i}", alpha=0.15, lw=0)
        axes.plot(hz, ear.gain_db[i], color=f"C{i}", label=f"{ear.signal} at {level} dB SPL")
    if ear.limited.any():
        limited_hz = np.broadcast_to(hz, ear.limited.shape)[ear.limited]
        axes.plot(limited_hz, ear.gain_db[ear.limited], "kv", ms=3, label="at the output limit")
    _over_frequency(axes, f"Test box: gain, on targets ± {GAIN_WITHIN_DB} dB", "dB")


def _curves(axes: Axes, ear: EarResults) -> None:
    axes.plot(CURVE_LEVELS_DB_SPL, CURVE_LEVELS_DB_SPL, ":", color="grey")
    for hz, outputs in zip(CURVES_HZ, ear.curves_db_spl, strict=False):
        axes.plot(CURVE_LEVELS_DB_SPL, outputs, label=f"{hz} Hz")
    axes.set(title="Input and output, for tones", xlabel="dB SPL in", ylabel="dB SPL out")
    axes.legend(fontsize="small", frameon=False)


def _max_output(axes: Axes, ear: EarResults) -> None:
    axes.plot(ear.frequencies_hz, ear.max_output_db_spl, "k--", label="limit")
    axes.plot(ear.frequencies_hz, ear.saturated_db_spl, label="loudest tone")
    axes.plot(ear.frequencies_hz, ear.ospl90_db_spl, label="tone at 90 dB SPL")
    _over_frequency(axes, "Maximum output", "dB SPL")


def _times(axes: Axes, ear: EarResults) -> None:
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


def _delay(axes: Axes, ear: EarResults) -> None:
    axes.plot(ear.frequencies_hz, ear.delay_ms, label="engine")
    axes.plot(ear.frequencies_hz, ear.compressor_delay_ms, label="of which compressor")
    _over_frequency(axes, "Group delay", "ms")


def _distortion(axes: Axes, ear: EarResults) -> None:
    names = [f"{hz} Hz\n{level} dB SPL" for hz, level in DISTORTION_TONES]
    axes.bar_label(axes.bar(names, ear.distortion_percent), fmt="%.2f")
    axes.set(title="Distortion and noise", ylabel="%")
    axes.set_ylim(0, max(1, 1.2 * ear.distortion_percent.max()))


def _over_frequency(axes: Axes, heading: str, unit: str) -> None:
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
