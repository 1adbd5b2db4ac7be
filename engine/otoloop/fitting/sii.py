"""The Speech Intelligibility Index of ANSI S3.5-1997, by its one-third octave procedure."""

import numpy as np
from numpy.typing import ArrayLike

from otoloop.fitting.speech import SPECTRUM_DB
from otoloop.units import from_db, power_to_db

# The standard's table 3.
BANDS_HZ = np.array([
    160, 200, 250, 315, 400, 500, 630, 800, 1000,
    1250, 1600, 2000, 2500, 3150, 4000, 5000, 6300, 8000,
], float)  # fmt: skip
IMPORTANCE = 1e-4 * np.array([
    83, 95, 150, 289, 440, 578, 653, 711, 818,
    844, 882, 898, 868, 844, 771, 527, 364, 185,
])  # fmt: skip
INTERNAL_NOISE_DB = np.array([
    0.6, -1.7, -3.9, -6.1, -8.2, -9.7, -10.8, -11.9, -12.5,
    -13.5, -15.4, -17.7, -21.2, -24.2, -25.9, -23.6, -15.8, -7.1,
])  # fmt: skip
BANDWIDTHS_DB = 15.65 + np.arange(len(BANDS_HZ))
NORMAL_DB_SPL = 62.35  # of SPECTRUM_DB as a whole

QUIET_DB = -50
SELF_MASKING_DB = 24
PEAKS_DB, RANGE_DB = 15, 30


def sii(
    speech_db: ArrayLike,
    noise_db: ArrayLike = QUIET_DB,
    thresholds_db_hl: ArrayLike = 0,
    importance: ArrayLike = IMPORTANCE,
) -> float:
    """For one ear, from spectrum levels in free field, in dB SPL for each Hz, at BANDS_HZ."""
    speech, noise = np.broadcast_arrays(np.asarray(speech_db, float), noise_db)
    maskers = np.maximum(speech - SELF_MASKING_DB, noise)
    db_an_octave = -80 + 0.6 * (maskers + power_to_db(BANDS_HZ) - 6.353)
    octaves = 3.32 * np.log10(0.89 * BANDS_HZ[:, None] / BANDS_HZ)  # [masked, masker]
    upward = np.tril(from_db(2 * (maskers + db_an_octave * np.maximum(octaves, 0))), -1)
    masking = np.r_[maskers[0], power_to_db(from_db(2 * noise) + upward.sum(axis=1))[1:]]
    disturbance = np.maximum(masking, INTERNAL_NOISE_DB + thresholds_db_hl)
    audible = np.clip((speech + PEAKS_DB - disturbance) / RANGE_DB, 0, 1)
    undistorted = np.minimum(1 - (speech - SPECTRUM_DB - 10) / 160, 1)
    return float(np.sum(audible * undistorted * importance))
