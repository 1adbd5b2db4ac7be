"""Fine-tuning by hand: one band's gain for soft, medium or loud sound."""

from typing import Any

import numpy as np

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL, Bands
from otoloop.errors import OtoloopError
from otoloop.fitting.prescribe import compression_law
from otoloop.stages.compressor import design
from otoloop.stages.compressor.design import Floats

LEVELS_DB_SPL = np.array(TARGET_LEVELS_DB_SPL, float)
HIGHEST_RATIO = 10
KEYS = "gain_db", "knee_db_spl", "ratio", "loud_knee_db_spl", "loud_ratio"


def band_gains_db(bands: Bands) -> Floats:
    """[level, band]: the gain for a tone at each of the three levels, ahead of the output limit."""
    return design.static_gain_db(bands, LEVELS_DB_SPL[:, None], limited=False)


def adjusted(
    bands: Bands, frequency_hz: float, level_db_spl: float, gain_db: float, together: bool = False
) -> dict[str, Any]:
    """The keys that give this gain. The other two levels keep theirs as far as a compressor can,
    or with `together` move by as much. Other bands, and the targets, stay as they are."""
    for value, known, unit in (
        (frequency_hz, bands.frequencies_hz, "Hz"),
        (level_db_spl, TARGET_LEVELS_DB_SPL, "dB SPL"),
    ):
        if value not in known:
            listed = ", ".join(f"{each:g}" for each in known)
            raise OtoloopError(f"There is no gain to set at {value:g} {unit}, only at {listed}.")
    band, level = bands.frequencies_hz.index(frequency_hz), level_db_spl == LEVELS_DB_SPL
    gains, keys = band_gains_db(bands)[:, band], {key: [*bands.each(key)] for key in KEYS}
    if together:
        keys["gain_db"][band] = round(keys["gain_db"][band] + gain_db - gains[level][0], 2)
        return keys
    fall_db = (level_db_spl - LEVELS_DB_SPL) * (1 - 1 / HIGHEST_RATIO)
    gains = np.clip(gains, gain_db + np.minimum(fall_db, 0), gain_db + np.maximum(fall_db, 0))
    levels = LEVELS_DB_SPL.copy()
    levels[0] = min(keys["knee_db_spl"][band], levels[0])  # a lower knee stays where it is
    gains[0] += (gains[0] - gains[1]) * (LEVELS_DB_SPL[0] - levels[0]) / np.ptp(LEVELS_DB_SPL[:2])
    law = compression_law(np.array([frequency_hz]), levels, gains[:, None], np.zeros(1))
    for key in KEYS:
        keys[key][band] = law[key][0]
    return keys
