"""Prescription rules: from one ear's thresholds to gain [level, frequency], in dB."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL
from otoloop.config.real_ear import Curve
from otoloop.fitting.camfit import camfit
from otoloop.stages.compressor.design import Floats, between

NAL_HZ = (250, 500, 1000, 1500, 2000, 3000, 4000, 6000)
NAL_SHAPE_DB = (-17, -8, 1, 1, -1, -2, -2, -2)
NAL_PROFOUND_DB = {  # by the threshold at 2 kHz
    95: (4, 3, 0, -1, -2, -2, -2, -2),
    100: (6, 4, 0, -2, -3, -3, -3, -3),
    105: (8, 5, 0, -3, -5, -5, -5, -5),
    110: (11, 7, 0, -3, -6, -6, -6, -6),
    115: (13, 8, 0, -4, -8, -8, -8, -8),
    120: (15, 9, 0, -5, -9, -9, -9, -9),
}


@dataclass(frozen=True)
class Rule:
    """Gain is constant below the first of three input levels, and straight between them."""

    levels_db_spl: tuple[float, ...]
    gains_db: Callable[[Curve, Floats], Floats]
    signal: str = "tone"  # whose levels those are


def nal_r(thresholds: Curve, frequencies_hz: Floats, extra_db: Floats | float = 0) -> Floats:
    """Byrne and Dillon (1986)."""
    overall = 0.05 * thresholds.at([500, 1000, 2000]).sum()
    shape = between(frequencies_hz, NAL_HZ, np.add(NAL_SHAPE_DB, extra_db))
    return np.tile(np.maximum(overall + 0.31 * thresholds.at(frequencies_hz) + shape, 0), (3, 1))


def nal_rp(thresholds: Curve, frequencies_hz: Floats) -> Floats:
    """Byrne, Parkinson and Newall (1991): NAL-R with more gain for a severe loss, moved towards
    the bass for a profound one."""
    severe = 0.2 * max(thresholds.at([500, 1000, 2000]).mean() - 60, 0)
    columns = np.transpose([*NAL_PROFOUND_DB.values()])
    profound = [np.interp(thresholds.at(2000), [*NAL_PROFOUND_DB], db, left=0) for db in columns]
    return nal_r(thresholds, frequencies_hz, severe + np.array(profound))


def half_gain(thresholds: Curve, frequencies_hz: Floats) -> Floats:
    return np.tile(np.maximum(thresholds.at(frequencies_hz) / 2, 0), (3, 1))


def fig6(thresholds: Curve, frequencies_hz: Floats) -> Floats:
    """Killion's FIG6, for 40, 65 and 95 dB SPL."""
    loss = np.maximum(thresholds.at(frequencies_hz), 20)
    soft = np.where(loss <= 60, loss - 20, 0.5 * loss + 10)
    medium = np.where(loss <= 60, 0.6 * (loss - 20), 0.8 * loss - 23)
    loud = 0.1 * np.maximum(loss - 40, 0) ** 1.4
    return np.array([soft, np.minimum(medium, soft), loud])  # they cross above 110 dB HL


RULES = {
    "nal-rp": Rule(TARGET_LEVELS_DB_SPL, nal_rp),
    "nal-r": Rule(TARGET_LEVELS_DB_SPL, nal_r),
    "half-gain": Rule(TARGET_LEVELS_DB_SPL, half_gain),
    "fig6": Rule((40, 65, 95), fig6),
    "camfit": Rule(TARGET_LEVELS_DB_SPL, camfit, "speech"),
}


def max_output_db_spl(thresholds: Curve, frequencies_hz: Floats) -> Floats:
    """A cautious limit of our own, since thresholds say little about discomfort."""
    return np.clip(90 + thresholds.at(frequencies_hz) / 4, 100, 110)
