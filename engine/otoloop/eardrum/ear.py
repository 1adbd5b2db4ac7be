"""One ear's acoustics: its own where they were measured, and an average adult's elsewhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.config.fitting import FREQUENCIES_HZ
from otoloop.config.real_ear import Curve, RealEar, between
from otoloop.units import from_db, power_to_db

Floats = NDArray[np.float64]
Spectrum = NDArray[np.complex128]

ADULT_REUG_DB = 1, 2, 3, 5, 12, 16, 14, 4  # Dillon (2012), at FREQUENCIES_HZ
ADULT_RECD_DB = 3, 4, 8, 7, 7, 8, 13, 13  # DSL 5, for the HA-2 coupler

SOUND_MM_PER_S, SEALED_EAR_MM3, VENT_LENGTH_MM = 343_000, 1260, 17
END_CORRECTION = 0.8  # of the diameter, for both ends
OPEN_DOME_HZ = 1500
MOST_MADE_UP_DB = 10  # more would mostly leak out, and be too loud should the vent close


def adult_reug_db(frequencies_hz: ArrayLike) -> Floats:
    return between(frequencies_hz, FREQUENCIES_HZ, ADULT_REUG_DB)


def adult_recd_db(frequencies_hz: ArrayLike) -> Floats:
    return between(frequencies_hz, FREQUENCIES_HZ, ADULT_RECD_DB)


@dataclass(frozen=True)
class Ear:
    own: RealEar

    @classmethod
    def each(cls, config: Config) -> list[Self]:
        """In the order of the engine's ears."""
        return [cls(config.real_ear.of(side)) for side in config.sides]

    def reug_db(self, frequencies_hz: ArrayLike) -> Floats:
        return _own_or_adult(frequencies_hz, self.own.reug, ADULT_REUG_DB)

    def recd_db(self, frequencies_hz: ArrayLike) -> Floats:
        return _own_or_adult(frequencies_hz, self.own.recd, ADULT_RECD_DB)

    @property
    def vent_hz(self) -> float:
        """The Helmholtz resonance of the vent and the ear behind it; 0 if the ear is sealed."""
        diameter = self.own.vent
        if not isinstance(diameter, float):
            return OPEN_DOME_HZ if diameter == "open" else 0
        area, length = np.pi * diameter**2 / 4, VENT_LENGTH_MM + END_CORRECTION * diameter
        return float(SOUND_MM_PER_S / (2 * np.pi) * np.sqrt(area / (length * SEALED_EAR_MM3)))

    def vent(self, frequencies_hz: ArrayLike) -> tuple[Spectrum, Spectrum]:
        """What stays of the receiver's sound, and what enters of the sound outside: a second-order
        Butterworth high-pass and low-pass."""
        hz = np.asarray(frequencies_hz, float)
        if not self.vent_hz:
            return np.ones(hz.shape, complex), np.zeros(hz.shape, complex)
        s = 1j * hz / self.vent_hz
        enters = 1 / (s**2 + np.sqrt(2) * s + 1)
        return s**2 * enters, enters

    def sealed_gain_db(self, gain_db: ArrayLike, frequencies_hz: ArrayLike) -> Floats:
        """The gain into a sealed ear that gives this insertion gain with the vent. The two sounds
        add in power, as they do on average over the ripples of their comb."""
        wanted_db = np.asarray(gain_db, float)
        stays, enters = np.abs(self.vent(frequencies_hz)) ** 2
        needed_db = power_to_db((from_db(2 * wanted_db) - enters) / stays)
        # Nothing is gained where the receiver would stay under the direct sound anyway.
        lead_db = wanted_db + MOST_MADE_UP_DB + power_to_db(stays) - power_to_db(enters)
        most_db = wanted_db + np.clip(lead_db, 0, MOST_MADE_UP_DB)
        return np.asarray(np.clip(needed_db, wanted_db, most_db))

    def vented_gain_db(self, gain_db: ArrayLike, frequencies_hz: ArrayLike) -> Floats:
        """The insertion gain that this gain into a sealed ear gives."""
        stays, enters = np.abs(self.vent(frequencies_hz)) ** 2
        return np.asarray(power_to_db(from_db(gain_db) ** 2 * stays + enters))


def _own_or_adult(frequencies_hz: ArrayLike, own: Curve | None, adult_db: ArrayLike) -> Floats:
    """Beyond the ends of its own values, an ear keeps its distance from the average."""
    average = between(frequencies_hz, FREQUENCIES_HZ, adult_db)
    if own is None:
        return average
    inside = np.clip(frequencies_hz, own.frequencies_hz[0], own.frequencies_hz[-1])
    return own.at(inside) + average - between(inside, FREQUENCIES_HZ, adult_db)
