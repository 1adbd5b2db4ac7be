"""Sound from a place in a modelled room, as a head's microphones hear it.

Signals are [channel, sample] and wrap around: what rings past the end is heard at the start.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from otoloop.acoustics.head import Head
from otoloop.sound import Samples

STEP = 64  # samples for which a moving source stands still
Azimuth = float | NDArray[np.float64]


@dataclass(frozen=True)
class Room:
    head: Head
    reverberation_s: float
    rng: np.random.Generator

    def heard(self, sound: Samples, azimuth_deg: Azimuth, echoes_db: float) -> Samples:
        return self.direct(sound, azimuth_deg) + self.echoes(sound, echoes_db)

    def around(self, sound: Samples, places: int = 8) -> Samples:
        """From all sides, each a different part of the sound, as distant noise is."""
        copies = (np.roll(sound, len(sound) * place // places) for place in range(places))
        azimuths_deg = (self.rng.permutation(places) + self.rng.random()) * 360 / places
        pairs = zip(copies, azimuths_deg, strict=True)
        return np.asarray(sum(self.heard(copy, azimuth_deg, 4) for copy, azimuth_deg in pairs))

    def direct(self, sound: Samples, azimuth_deg: Azimuth) -> Samples:
        """The sound without the room. A moving source has an azimuth for every STEP samples."""
        responses = self.head.responses[self.head.nearest(azimuth_deg)]
        if responses.ndim == 2:
            return _convolved(sound, responses)
        size = STEP + responses.shape[2]
        past = np.take(sound, np.arange(STEP - size, len(responses) * STEP), mode="wrap")
        windows = np.lib.stride_tricks.sliding_window_view(past, size)[::STEP, None]
        steps = fft.irfft(fft.rfft(windows) * fft.rfft(responses, size), size)[..., -STEP:]
        return np.asarray(steps.transpose(1, 0, 2).reshape(responses.shape[1], -1)[:, : len(sound)])

    def echoes(self, sound: Samples, level_db: float) -> Samples:
        """Reflections from every side, sparse at first, with `level_db` over the direct sound."""
        rng, (places, channels, taps) = self.rng, self.head.responses.shape
        if not self.reverberation_s:
            return np.zeros((channels, len(sound)), np.float32)
        time = np.arange(0, max(self.reverberation_s, 0.05) * 0.75, 1 / self.head.rate_hz)
        density = np.clip(time / rng.uniform(0.03, 0.1), rng.uniform(0.03, 0.2), 1) ** 2
        arrives = (rng.random(len(time)) < density) & (time > rng.uniform(0.0015, 0.006))
        heights = rng.standard_normal(len(time)) * arrives / np.sqrt(density)
        heights *= 10 ** (-3 * time / self.reverberation_s)
        heights = (heights * 10 ** (level_db / 20) / np.linalg.norm(heights)).astype(np.float32)
        sides = rng.integers(places, size=len(time))
        response = np.zeros((channels, len(time) + taps), np.float32)
        for tap, by_place in enumerate(np.ascontiguousarray(self.head.responses.T)):
            response[:, tap : tap + len(time)] += heights * by_place.take(sides, 1)
        return _convolved(sound, response)


def _convolved(sound: Samples, responses: Samples) -> Samples:
    return np.asarray(fft.irfft(fft.rfft(responses, len(sound)) * fft.rfft(sound), len(sound)))
