"""Prescription rules: from one ear's thresholds to gain [level, frequency], in dB."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL
from otoloop.fitting.curves import Curve
from otoloop.stages.compressor.design import Floats

NAL_R_HZ = (250, 500, 1000, 2000, 4000, 6000)
NAL_R_CORRECTION_DB = (-17, -8, 1, -1, -2, -2)


@dataclass(frozen=True)
class Rule:
    """Gain is constant below the first of three input levels, and straight between them."""

    levels_db_spl: tuple[float, ...]
    gains_db: Callable[[Curve, Floats], Floats]


def nal_r(thresholds: Curve, frequencies_hz: Floats) -> Floats:
    """Byrne and Dillon (1986), with the steeper term for severe losses. Between its six
    frequencies the gain is interpolated as pyclarity does, on a linear axis."""
    loss = thresholds.at(NAL_R_HZ)
    total = loss[1:4].sum()
    overall = 0.05 * total if total <= 180 else 9 + 0.116 * (total - 180)
    gain = np.maximum(overall + 0.31 * loss + NAL_R_CORRECTION_DB, 0) * (loss.max() > 0)
    return np.tile(np.interp(frequencies_hz, NAL_R_HZ, gain), (3, 1))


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
    "nal-r": Rule(TARGET_LEVELS_DB_SPL, nal_r),
    "half-gain": Rule(TARGET_LEVELS_DB_SPL, half_gain),
    "fig6": Rule((40, 65, 95), fig6),
}


def max_output_db_spl(thresholds: Curve, frequencies_hz: Floats) -> Floats:
    """A cautious limit of our own, since thresholds say little about discomfort."""
    return np.clip(90 + thresholds.at(frequencies_hz) / 4, 100, 110)
