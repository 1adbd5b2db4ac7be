"""The Cambridge rule for compression: Moore, Alcántara, Stone and Glasberg (1999).

Each band's gain is a straight line through two aims. Speech at 65 dB SPL gets the gain of the
linear Cambridge formula, and the minima of soft speech just reach the listener's threshold.
"""

import numpy as np

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL
from otoloop.config.real_ear import Curve
from otoloop.stages.compressor.design import Floats, between
from otoloop.units import power_to_db

INTERCEPT_HZ = (125, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 5000)
INTERCEPT_DB = (-11, -10, -8, -6, 0, -1, 1, -1, 0, 1)
MINIMA_DB = 38  # by which the minima of soft speech lie under a band's level for 65 dB SPL
LEAST_RANGE_DB = 13  # into which those 38 dB may be squeezed
LOUDEST_DB_SPL = 100

# Third octaves: Hz, speech at 70 dB SPL (Byrne and others, 1994), and the threshold of hearing in a
# free field (ISO 226:2003 and ISO 389-7).
THIRDS_HZ, SPEECH_DB_SPL, HEARING_DB_SPL = np.transpose(
    [
        *((63, 38.6, 37.5), (80, 43.5, 31.5), (100, 54.4, 26.5), (125, 57.7, 22.1)),
        *((160, 56.8, 17.9), (200, 60.2, 14.4), (250, 60.3, 11.4), (315, 59.0, 8.6)),
        *((400, 62.1, 6.2), (500, 62.1, 4.4), (630, 60.5, 3.0), (800, 56.8, 2.2)),
        *((1000, 53.7, 2.4), (1250, 53.0, 3.5), (1600, 52.0, 1.7), (2000, 48.7, -1.3)),
        *((2500, 48.1, -4.2), (3150, 46.8, -6.0), (4000, 45.6, -5.4), (5000, 44.5, -1.5)),
        *((6300, 44.3, 6.0), (8000, 43.7, 12.6), (10000, 43.4, 13.9), (12500, 41.3, 12.3)),
        (16000, 40.7, 40.2),
    ]
)


def band_edges_hz(centres_hz: Floats) -> Floats:
    """Half way between the centres, in octaves. The last band reaches half an octave up."""
    inner = np.sqrt(centres_hz[1:] * centres_hz[:-1])
    return np.array([0, *inner, np.sqrt(2) * centres_hz[-1]])


def speech_db_spl(centres_hz: Floats) -> Floats:
    """Each band's level for speech at 65 dB SPL."""
    edges_hz = np.r_[0, np.sqrt(THIRDS_HZ[1:] * THIRDS_HZ[:-1]), THIRDS_HZ[-1] * 2 ** (1 / 6)]
    below = np.r_[0, np.cumsum(10 ** (SPEECH_DB_SPL / 10))]
    power = np.diff(np.interp(band_edges_hz(centres_hz), edges_hz, below))
    return np.asarray(power_to_db(power) - 5)


def camfit(thresholds: Curve, centres_hz: Floats) -> Floats:
    """[level, band], for speech at 50, 65 and 80 dB SPL overall."""
    loss, speech = thresholds.at(centres_hz), speech_db_spl(centres_hz)
    linear_gain = np.maximum(0.48 * loss + between(centres_hz, INTERCEPT_HZ, INTERCEPT_DB), 0)
    threshold = loss + np.interp(centres_hz, THIRDS_HZ, HEARING_DB_SPL)
    slope = np.clip(speech + linear_gain - threshold, LEAST_RANGE_DB, MINIMA_DB) / MINIMA_DB
    level = speech + np.array(TARGET_LEVELS_DB_SPL)[:, None] - 65
    output = threshold + slope * (level - speech + MINIMA_DB)
    return np.asarray(np.clip(output, level, LOUDEST_DB_SPL) - level)
