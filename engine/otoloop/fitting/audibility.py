"""Speech and thresholds in thirds of an octave at the eardrum, and what lies out of hearing."""

import numpy as np
from numpy.typing import ArrayLike

from otoloop.config import Config
from otoloop.config.fitting import Bands
from otoloop.config.real_ear import Curve, between
from otoloop.eardrum.ear import Ear, Floats, adult_reug_db
from otoloop.fitting.sii import BANDS_HZ, BANDWIDTHS_DB, NORMAL_DB_SPL
from otoloop.fitting.speech import SPECTRUM_DB

# Normal hearing in free field, from ISO 226:2003, at BANDS_HZ.
NORMAL_THRESHOLDS_DB_SPL = (
    *(17.9, 14.4, 11.4, 8.6, 6.2, 4.4, 3.0, 2.2, 2.4),
    *(3.5, 1.7, -1.3, -4.2, -6.0, -5.4, -1.5, 6.0, 12.6),
)
LOWERING = "frequency-lowering"
SPEECH_DB_SPL, PEAKS_DB = 65, 12
SHARED_DB = 10  # by which a band of limited speech stays under a tone at the maximum output
ENOUGH_HZ = 5000  # an ear that hears up to here hears most of an /s/
WANTED_HZ = 7000  # what is lowered to the edge of hearing
VOWELS_HZ = 1500  # a lower start moves their formants, so it is the last resort
START_SHARE, MOST_START_SHARE = 0.6, 0.75  # of the edge of hearing
LOWEST_EDGE_HZ, HIGHEST_RATIO = 1000, 4


def speech_db_spl(level_db_spl: ArrayLike) -> Floats:
    """[..., band]: standard speech in free field."""
    over_db = np.asarray(level_db_spl, float)[..., None] - NORMAL_DB_SPL
    return np.asarray(over_db + SPECTRUM_DB + BANDWIDTHS_DB)


def thresholds_db_spl(audiogram: Curve) -> Floats:
    """At the eardrum."""
    return audiogram.at(BANDS_HZ) + NORMAL_THRESHOLDS_DB_SPL + adult_reug_db(BANDS_HZ)


def audible_up_to_hz(bands: Bands, ear: Ear) -> float | None:
    """Where the peaks of speech at its target last cross the threshold; None if that is unknown."""
    if not (bands.thresholds_db_hl and bands.targets):
        return None
    gain_db = between(BANDS_HZ, bands.frequencies_hz, bands.targets.gain_65_db)
    peaks = speech_db_spl(SPEECH_DB_SPL) + ear.reug_db(BANDS_HZ) + gain_db + PEAKS_DB
    most = between(BANDS_HZ, bands.frequencies_hz, bands.each("max_output_db_spl"))
    hz = np.geomspace(BANDS_HZ[0], BANDS_HZ[-1], 500)
    over_db = np.minimum(peaks, most - SHARED_DB) - thresholds_db_spl(bands.thresholds_db_hl)
    return float(hz[between(hz, BANDS_HZ, over_db) >= 0].max(initial=0).round(-2))


def proposed_lowering(config: Config) -> dict[str, str | float] | None:
    """A step of `stages`, if no fitted ear can hear the highest sounds of speech. It acts on both,
    so it suits the one that hears further."""
    fitted = (
        zip(config.fitting.ears.values(), Ear.each(config), strict=True) if config.fitting else ()
    )
    edges_hz = [audible_up_to_hz(bands, ear) for bands, ear in fitted]
    edge_hz = max((hz or 0 for hz in edges_hz), default=0)
    start_hz = round(np.clip(VOWELS_HZ, START_SHARE * edge_hz, MOST_START_SHARE * edge_hz), -2)
    if None in edges_hz or not LOWEST_EDGE_HZ <= edge_hz < ENOUGH_HZ:
        return None
    ratio = min(np.log(WANTED_HZ / start_hz) / np.log(edge_hz / start_hz), HIGHEST_RATIO)
    return {"stage": LOWERING, "start_hz": float(start_hz), "ratio": round(float(ratio), 1)}
