"""A synthetic stand-in for speech: noise with its long-term spectrum and its syllables."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from otoloop.stages.compressor.design import Floats, between
from otoloop.units import from_db

# The standard speech spectrum of ANSI S3.5-1997 at normal effort, in dB for each Hz.
SPECTRUM_HZ = 1000 * 2 ** (np.arange(-8, 10) / 3)
SPECTRUM_DB = (
    *(32.41, 34.48, 34.75, 33.98, 34.59, 34.27, 32.06, 28.30, 25.01),
    *(23.00, 20.15, 17.32, 13.18, 11.55, 9.33, 5.31, 2.59, 1.13),
)
RANGE_HZ = (100, 9000)
REGIONS_HZ = (1000, 3000)  # what lies either side of these swells and fades on its own
SYLLABLE_S, SYLLABLES = 0.125, 64
SWING_DB = (40, 65, 65)  # from the softest syllable to the loudest, in each region


def spectrum(frequencies_hz: ArrayLike) -> Floats:
    """Amplitude for each root Hz."""
    hz = np.asarray(frequencies_hz, float)
    inside = (hz >= RANGE_HZ[0]) & (hz <= RANGE_HZ[1])
    return np.asarray(from_db(between(hz, SPECTRUM_HZ, SPECTRUM_DB)) * inside)


@lru_cache(maxsize=2)
def speech_noise(rate_hz: int, seed: int) -> Floats:
    """Eight seconds at an RMS of 1, which repeat without a seam."""
    random = np.random.default_rng(seed)
    frames = round(SYLLABLE_S * SYLLABLES * rate_hz)
    hz = np.fft.rfftfreq(frames, 1 / rate_hz)
    steady = spectrum(hz) * np.exp(2j * np.pi * random.random(len(hz)))
    syllable = np.arange(frames) * SYLLABLES / frames
    sound = np.zeros(frames)
    for region, swing_db in enumerate(SWING_DB):
        levels_db = random.permutation(np.linspace(0, swing_db, SYLLABLES))
        envelope = from_db(np.interp(syllable, np.arange(SYLLABLES), levels_db, period=SYLLABLES))
        part = np.fft.irfft(steady * (np.digitize(hz, REGIONS_HZ) == region), frames)
        sound += part * envelope / np.sqrt(np.mean(envelope**2))
    return np.asarray(sound / sound.std())
