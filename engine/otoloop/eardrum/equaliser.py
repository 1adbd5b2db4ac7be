"""Makes a receiver flat at the eardrum, so that a limit on its signal is a limit there."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from otoloop.config.real_ear import Curve
from otoloop.eardrum.ear import Ear, Floats, adult_recd_db
from otoloop.eardrum.filters import grid_hz, minimum_phase, spectrum
from otoloop.units import to_db

Coupler = Literal["2cc", "711"]

TONE_HZ = 1000  # of the calibration
FLAT_HZ = 250, 6000
LOUD_CASE_DB = 10  # by which a receiver may be louder than at TONE_HZ, where nothing is known
MOST_LIFT_DB = 20  # over TONE_HZ; a frequency that is weaker still stays too soft
WEAKEST_BASS_DB = 15
UNKNOWN_AFTER_OCTAVES = 1 / 3
FLAT_ENOUGH_DB = 0.01


@dataclass(frozen=True)
class Equaliser:
    """It only cuts. Levels are at the sealed ear's eardrum, re the coupler's at TONE_HZ."""

    taps: Floats
    level_db: float  # which every frequency then has
    margin_db: float  # by which one may be louder than that
    bare: Curve  # `level_db`, with the cut undone

    @classmethod
    def design(cls, response: Curve | None, coupler: Coupler, ear: Ear, rate_hz: int) -> Self:
        """`response` is the receiver's on the coupler, if it is known."""

        def bare_db(hz: Floats) -> Floats:
            # An ear simulator reads an average adult's level.
            in_ear = ear.recd_db(hz) - (adult_recd_db(hz) if coupler == "711" else 0)
            return in_ear + (_extended_db(response, hz) if response else 0)

        weakest_db = bare_db(np.geomspace(*FLAT_HZ, 400)).min()
        level_db = float(np.maximum(weakest_db, bare_db(np.array(TONE_HZ)) - MOST_LIFT_DB))
        taps = minimum_phase(lambda hz: np.minimum(level_db - bare_db(hz), 0), rate_hz)
        taps = taps / max(spectrum(taps, rate_hz).max(), 1)
        hz, cut_db = grid_hz(rate_hz), to_db(spectrum(taps, rate_hz))
        if cut_db.min() > -FLAT_ENOUGH_DB:
            taps = np.ones(1)
        ripple_db = max(float((cut_db + bare_db(hz)).max()) - level_db, 0)
        points_hz = np.geomspace(60, rate_hz / 2, 100)
        return cls(
            taps,
            round(level_db, 2),
            round(ripple_db, 2) + (0 if response else LOUD_CASE_DB),
            Curve.of(points_hz, level_db - np.interp(points_hz, hz, cut_db)),
        )


def response_fault(response: Curve) -> str | None:
    """Why it cannot be trusted. The equaliser lifts whatever reads too low."""
    low_hz, high_hz = FLAT_HZ
    first_hz, *_, last_hz = response.frequencies_hz * 2
    if first_hz > 1.02 * low_hz or last_hz < 0.98 * high_hz:
        return (
            f"a response must run from {low_hz} to {high_hz} Hz, not {first_hz:g} to {last_hz:g}."
        )
    bass_db = response.at(TONE_HZ) - response.at(np.geomspace(low_hz, TONE_HZ, 50)).min()
    if bass_db > WEAKEST_BASS_DB:
        return (
            f"the response's bass is {bass_db:.0f} dB under its level at 1 kHz. The coupler leaks,"
            " or the receiver is not on it."
        )
    return None


def _extended_db(response: Curve, frequencies_hz: Floats) -> Floats:
    """Above its last frequency it rises to the loud case. No receiver resonates below its first."""
    known_db = response.at(frequencies_hz) - response.at(TONE_HZ)
    octaves = np.log2(np.maximum(frequencies_hz / response.frequencies_hz[-1], 1))
    share = np.minimum(octaves / UNKNOWN_AFTER_OCTAVES, 1)
    return np.asarray(known_db + share * np.maximum(LOUD_CASE_DB - known_db, 0))
