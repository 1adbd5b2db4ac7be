"""Sound from a place in a modelled room, as a head's microphones hear it.

Signals are [channel, sample] and wrap around: what rings past the end is heard at the start.
"""

from dataclasses import dataclass

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from otoloop.acoustics.head import RATE_HZ, Head, Signal

STEP = 64  # samples for which a moving source stands still


@dataclass(frozen=True)
class Room:
    head: Head
    reverberation_s: float
    rng: np.random.Generator

    def direct(self, sound: Signal, azimuth_deg: float | NDArray[np.float64]) -> Signal:
        """The sound without the room. A moving source has an azimuth for every STEP samples."""
        steps, taps = -(-len(sound) // STEP), self.head.responses.shape[2]
        wrapped = np.take(sound, np.arange(1 - taps, steps * STEP), mode="wrap")
        path = np.broadcast_to(self.head.nearest(azimuth_deg), steps).copy()
        return np.asarray(_follow(wrapped, self.head.responses, path)[:, : len(sound)])

    def echoes(self, sound: Signal, level_db: float) -> Signal:
        """Reflections from every side, sparse at first, with `level_db` over the direct sound."""
        rng, length = self.rng, len(sound)
        time = np.arange(round(max(self.reverberation_s, 0.05) * RATE_HZ * 0.75)) / RATE_HZ
        density = np.clip(time / rng.uniform(0.03, 0.1), rng.uniform(0.03, 0.2), 1) ** 2
        arrives = (rng.random(len(time)) < density) & (time > rng.uniform(0.0015, 0.006))
        heights = rng.standard_normal(len(time)) * arrives / np.sqrt(density)
        heights *= 10 ** (-3 * time / self.reverberation_s)
        heights *= 10 ** (level_db / 20) / np.linalg.norm(heights)
        sides = rng.integers(len(self.head.directions), size=len(time))
        response = _gather(heights.astype(np.float32), sides, self.head.responses)
        return np.asarray(fft.irfft(fft.rfft(response, length) * fft.rfft(sound), length))

    def heard(
        self, sound: Signal, azimuth_deg: float | NDArray[np.float64], echoes_db: float
    ) -> Signal:
        return self.direct(sound, azimuth_deg) + self.echoes(sound, echoes_db)


@numba.njit(fastmath=True, cache=True)
def _follow(sound: Signal, responses: Signal, path: NDArray[np.intp]) -> Signal:
    _, channels, taps = responses.shape
    heard = np.zeros((channels, len(path) * STEP), np.float32)
    for step, direction in enumerate(path):
        for channel in range(channels):
            out = heard[channel, step * STEP :]
            for tap in range(taps):
                height, past = (
                    responses[direction, channel, tap],
                    sound[step * STEP + taps - 1 - tap :],
                )
                for i in range(STEP):
                    out[i] += height * past[i]
    return heard


@numba.njit(fastmath=True, cache=True)
def _gather(heights: Signal, sides: NDArray[np.int64], responses: Signal) -> Signal:
    _, channels, taps = responses.shape
    total = np.zeros((channels, len(heights) + taps), np.float32)
    for start in np.flatnonzero(heights):
        for channel in range(channels):
            out, response = total[channel, start:], responses[sides[start], channel]
            for tap in range(taps):
                out[tap] += heights[start] * response[tap]
    return total
