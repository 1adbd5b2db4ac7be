"""What `fit` and `verify` say, as tables, sentences and JSON."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from otoloop.config import Config
from otoloop.config.fitting import SIDES, TARGET_LEVELS_DB_SPL, Bands, Fitting
from otoloop.eardrum.ear import Ear
from otoloop.fitting.audibility import ENOUGH_HZ, LOWERING, audible_up_to_hz, proposed_lowering
from otoloop.fitting.audiogram import Audiogram
from otoloop.fitting.targets import TargetTable
from otoloop.fitting.verification import (
    CREST_DB,
    CURVE_LEVELS_DB_SPL,
    CURVES_HZ,
    DISTORTION_TONES,
    GAIN_WITHIN_DB,
    EarResults,
)
from otoloop.stages.compressor import design
from otoloop.stages.compressor.design import Floats, between

if TYPE_CHECKING:
    from otoloop.fitting.stability import Stability

USUAL_HZ = (250, 500, 1000, 2000, 4000, 6000)  # which every audiometry tests

MAPPED_HZ = (250, 500, 1000, 1600, 2000, 3150, 4000, 6300)

Table = tuple[list[str], list[list[str]]]


def title(side: str) -> str:
    return f"{side.capitalize()} ear" if side in SIDES else "Flat gain"


def targets_db(bands: Bands) -> Floats:
    """[level, band]: what was prescribed, or else what the settings give a tone."""
    if bands.targets:
        return np.array(bands.targets.rows)
    return design.static_gain_db(bands, np.array(TARGET_LEVELS_DB_SPL)[:, None], limited=False)


def describe_fit(
    fitting: Fitting, source: Audiogram | TargetTable, stability: dict[str, Stability]
) -> dict[str, Any]:
    """Both ears on one list of frequencies; null for an ear that has no aid."""
    hz = sorted({hz for bands in fitting.ears.values() for hz in bands.frequencies_hz})
    described: dict[str, Any] = {"frequencies_hz": hz, "left": None, "right": None}
    for side, bands in fitting.ears.items():
        rows = {
            f"gain_{level}_db": row
            for level, row in zip(TARGET_LEVELS_DB_SPL, targets_db(bands), strict=True)
        }
        rows = {"gain_db": rows.pop("gain_65_db")} | rows
        rows["max_output_db_spl"] = design.column(bands, "max_output_db_spl")
        ear: dict[str, Any] = {
            name: between(hz, bands.frequencies_hz, row).round(2) for name, row in rows.items()
        }
        if isinstance(source, Audiogram) and side in source.ears:
            ear["thresholds_db_hl"] = source.ears[side].at(hz).round(2)
        if side in stability:
            ear["stability"] = asdict(stability[side]) | {
                "unstable_hz": stability[side].too_much_hz(cancelled=False),
                "cancelled_unstable_hz": stability[side].too_much_hz(cancelled=True),
            }
        described[side] = ear
    return described


def fit_table(
    side: str, bands: Bands, source: Audiogram | TargetTable, stability: Stability | None
) -> Table:
    rows = []
    if isinstance(source, Audiogram) and side in source.ears:
        rows.append(_row("Threshold (dB HL)", source.ears[side].at(bands.frequencies_hz), 0))
    gains = targets_db(bands)
    if np.ptp(gains, axis=0).any():
        for level, gain in zip(TARGET_LEVELS_DB_SPL, gains, strict=True):
            rows.append(_row(f"Gain at {level} dB SPL (dB)", gain))
    else:
        rows.append(_row("Gain (dB)", gains[1]))
    rows.append(_row("Maximum output (dB SPL)", bands.each("max_output_db_spl"), 0))
    if stability:
        rows.append(_row("Most gain (dB)", stability.most_gain_db))
        rows.append(_row("Stable with no canceller (dB)", stability.stable_gain_db))
        rows.append(_row("Stable with the canceller (dB)", stability.cancelled_stable_gain_db))
    return _header(side, bands.frequencies_hz), rows


def fit_notes(config: Config, source: Audiogram | TargetTable) -> list[str]:
    assert config.fitting
    notes = []
    if len(config.fitting.ears) == 1:
        notes.append(
            f"Only the {next(iter(config.fitting.ears))} ear is fitted, so the aid is mono."
        )
    for side, curve in source.ears.items() if isinstance(source, Audiogram) else ():
        if missing := [hz for hz in USUAL_HZ if hz not in curve.frequencies_hz]:
            notes.append(
                f"The {side} ear's threshold at {_listed(missing)} comes from its neighbours."
            )
    ceiling = config.limiter.ceiling_dbfs + config.calibration.receiver_db_spl - CREST_DB
    if any(max(bands.max_output_db_spl) > ceiling + 0.1 for bands in config.fitting.ears.values()):
        notes.append(
            f"With this calibration, the limiter's ceiling holds tones to {ceiling:.0f} dB SPL,"
            " below the maximum output."
        )
    return notes + _ear_notes(config) + _audibility_notes(config)


def _ear_notes(config: Config) -> list[str]:
    assert config.fitting
    notes = []
    for (side, bands), ear in zip(config.fitting.ears.items(), Ear.each(config), strict=True):
        own = [name for name, curve in (("REUG", ear.own.reug), ("RECD", ear.own.recd)) if curve]
        if own:
            notes.append(f"The {side} ear has its own {' and '.join(own)}.")
        hz, wanted_db = np.array(bands.frequencies_hz), targets_db(bands)[1]
        short_db = wanted_db - ear.vented_gain_db(ear.sealed_gain_db(wanted_db, hz), hz)
        if short_db.max() > GAIN_WITHIN_DB:
            notes.append(
                f"The {side} ear's vent leaks too much for the target at"
                f" {_listed(hz[short_db > GAIN_WITHIN_DB])}, by up to {short_db.max():.0f} dB."
            )
    return notes


def _audibility_notes(config: Config) -> list[str]:
    assert config.fitting
    notes = []
    for (side, bands), ear in zip(config.fitting.ears.items(), Ear.each(config), strict=True):
        if (hz := audible_up_to_hz(bands, ear)) is not None and hz < ENOUGH_HZ:
            where = f"above {hz:g} Hz" if hz else "at any frequency"
            notes.append(
                f"With this gain, the {side} ear does not hear speech at 65 dB SPL {where}."
            )
    if step := proposed_lowering(config):
        stage = f"{LOWERING} from {step['start_hz']:g} Hz, with a ratio of {step['ratio']:g}"
        used = [each.options for each in config.stages if each.stage == LOWERING]
        if not used:
            notes.append(f"Proposed: {stage}. Add it with --lower-frequencies.")
        elif {"stage": LOWERING} | used[0] == step:
            notes.append(f"Added: {stage}.")
    elif len(notes) == 1 < len(config.fitting.ears):
        notes.append(f"No {LOWERING} is proposed, as it would act on the other ear too.")
    return notes


def stability_verdict(stability: Stability) -> str:
    bare, cancelled = (stability.too_much_hz(cancelled=state) for state in (False, True))
    first = f"is too high at {_listed(bare)}" if bare else "is stable"
    second = f"too high at {_listed(cancelled)}, and may howl" if cancelled else "stable"
    return f"With no canceller, the gain {first}. With the canceller, it is {second}."


def describe_verification(results: dict[str, EarResults]) -> dict[str, Any]:
    return {
        "passed": all(check.passed for ear in results.values() for check in ear.checks),
        "levels_db_spl": TARGET_LEVELS_DB_SPL,
        "curves_hz": CURVES_HZ,
        "curve_levels_db_spl": CURVE_LEVELS_DB_SPL,
        "distortion_hz": [hz for hz, _ in DISTORTION_TONES],
    } | {
        side: {"checks": [asdict(check) for check in ear.checks]} | asdict(ear)
        for side, ear in results.items()
    }


def verification_table(side: str, ear: EarResults) -> Table:
    at_bands = np.isin(ear.frequencies_hz, ear.bands_hz)
    rows = []
    for i, level in enumerate(TARGET_LEVELS_DB_SPL):
        rows.append(_row(f"Target at {level} dB SPL (dB)", ear.target_db[i, at_bands]))
        rows.append(_row(f"  measured with {ear.signal}", ear.gain_db[i, at_bands]))
    rows.append(_row("Output at 90 dB SPL (dB SPL)", ear.ospl90_db_spl[at_bands]))
    for name, measured, wanted in (
        ("Attack", ear.attack_ms, ear.set_attack_ms),
        ("Release", ear.release_ms, ear.set_release_ms),
    ):
        if not np.isnan(wanted).all():
            rows.append(_row(f"{name} (ms)", np.where(np.isnan(wanted), np.nan, measured)))
    rows.append(_row("Delay (ms)", ear.delay_ms[at_bands], 2))
    return _header(side, ear.bands_hz), rows


def eardrum_table(ear: EarResults) -> Table:
    shown, speech = np.isin(ear.speech_map.frequencies_hz, MAPPED_HZ), ear.speech_map
    rows = []
    if speech.thresholds_db_spl is not None:
        rows.append(_row("Threshold", speech.thresholds_db_spl[shown], 0))
    for i, level in enumerate(TARGET_LEVELS_DB_SPL):
        rows.append(_row(f"Speech at {level} dB SPL, aided", speech.aided_db_spl[i, shown], 0))
        if speech.target_db_spl is not None:
            rows.append(_row("  target", speech.target_db_spl[i, shown], 0))
    rows.append(_row("Tone at 90 dB SPL", speech.max_output_db_spl[shown], 0))
    return ["At the eardrum (dB SPL)", *map(str, MAPPED_HZ)], rows


def eardrum_lines(ear: EarResults) -> list[str]:
    speech = ear.speech_map
    ospl90 = f"HFA-OSPL90: {speech.hfa_ospl90_db_spl:.1f} dB SPL on a 2 cc coupler."
    if speech.sii_aided is None or speech.sii_unaided is None:
        return ["SII: none, as the configuration holds no audiogram. Give --audiogram.", ospl90]
    rows = zip(speech.sii_aided, speech.sii_unaided, TARGET_LEVELS_DB_SPL, strict=True)
    indices = ", ".join(f"{a:.2f} ({u:.2f}) at {level}" for a, u, level in rows)
    return [f"SII, aided (and unaided): {indices} dB SPL.", ospl90]


def check_rows(ear: EarResults) -> list[list[str]]:
    return [[c.mark, c.name.capitalize(), c.finding] for c in ear.checks]


def _header(side: str, frequencies_hz: Iterable[float]) -> list[str]:
    return [f"{title(side)} (Hz)", *(f"{hz:g}" for hz in frequencies_hz)]


def _row(name: str, values: Iterable[float], digits: int = 1) -> list[str]:
    return [name, *("-" if np.isnan(value) else f"{value:z.{digits}f}" for value in values)]


def _listed(frequencies_hz: Iterable[float]) -> str:
    return ", ".join(f"{hz:g}" for hz in frequencies_hz) + " Hz"
