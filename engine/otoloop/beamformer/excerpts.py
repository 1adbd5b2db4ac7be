"""Excerpts of speech and noise for training, varied in speed and colour, at a level of 1."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from otoloop.acoustics.head import RATE_HZ
from otoloop.acoustics.noises import clatter
from otoloop.sound import Samples

LENGTH = 64000
SPEEDS = (52488, 55296, 57600, 60000, 62500, 64000, 64000, 65536, 69120, 72000, 76800)  # quick FFTs


class Excerpts:
    def __init__(self, voices: list[Samples], noises: list[Samples], rng: np.random.Generator):
        self.voices, self.noises, self.rng = voices, noises, rng
        weights = np.sqrt([len(sound) for sound in voices])
        self.chances = weights / weights.sum()
        warped = np.log1p(fft.rfftfreq(LENGTH, 1 / RATE_HZ) / 200) / np.log1p(40)
        self.shapes = np.cos(np.pi * np.arange(1, 7)[:, None] * warped).astype(np.float32)

    def speech(self) -> Samples:
        talker = self.voices[self.rng.choice(len(self.voices), p=self.chances)]
        return self.varied(self.excerpt(talker), 2)

    def noise(self, steady: bool = False) -> Samples:
        rng = self.rng
        if rng.random() < (0.4 if steady else 0.25):
            swell = np.interp(
                np.arange(LENGTH), np.linspace(0, LENGTH, 12), rng.standard_normal(12)
            )
            hiss = rng.standard_normal(LENGTH) * np.exp(rng.uniform(0, 0.6) * swell)
            sound = self.varied(signal.lfilter([1], [1, -rng.uniform(0.3, 0.98)], hiss), 4)
        else:
            sound = self.varied(self.excerpt(self.noises[rng.integers(len(self.noises))]), 4)
        if rng.random() < (0.15 if steady else 0.5):
            sound = sound * self.gain(-15, 3) + clatter(LENGTH, RATE_HZ, rng)
        return sound

    def excerpt(self, sound: Samples) -> Samples:
        length, start = self.rng.choice(SPEEDS), self.rng.integers(len(sound))
        if start + length <= len(sound):
            return sound[start : start + length]
        return np.resize(np.roll(sound, -start), length)

    def varied(self, sound: NDArray[np.floating], colour_db: float) -> Samples:
        """Stretched to LENGTH, and coloured at random."""
        spectrum, bins = fft.rfft(sound.astype(np.float32)), LENGTH // 2 + 1
        spectrum = np.pad(spectrum[:bins], (0, max(0, bins - len(spectrum))))
        colour = self.rng.normal(0, colour_db / 8.686 / np.sqrt(np.arange(1, 7)))
        spectrum *= np.exp(colour.astype(np.float32) @ self.shapes)
        spectrum[:160] = 0  # under 40 Hz
        varied = fft.irfft(spectrum)
        return np.asarray(varied / rms(varied))

    def gain(self, least_db: float, most_db: float) -> float:
        return float(10 ** (self.rng.uniform(least_db, most_db) / 20))


def rms(sound: Samples) -> float:
    return float(np.sqrt(np.vdot(sound, sound) / sound.size)) + 1e-9
