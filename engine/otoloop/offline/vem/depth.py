"""In front or behind: what a hearing aid's two close microphones tell, and its two ears do not.

Depth is the delay from an ear's front microphone to its rear one. In front it is positive.
"""

from itertools import pairwise

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import Cues, clear_delays_ms
from otoloop.offline.vem.transform import Transform, smoothed

PAIRS = {4: [(0, 1), (2, 3)], 6: [(0, 2), (3, 5)]}  # by the number of channels
CLOSE_MS = 0.12  # the longest delay between close microphones
BAND_HZ = 600, 4000  # where that delay is a phase that is both clear and under half a turn
SURE_MS = 0.012  # of depth, for a side
SMOOTHING_FRAMES = 6


def close_pairs(transform: Transform) -> list[tuple[int, int]]:
    """Each ear's front and rear microphone, if the channels are those of two hearing aids."""
    return [
        (front, rear)
        for front, rear in PAIRS.get(transform.mixture.shape[1], [])
        if np.quantile(np.abs(clear_delays_ms(transform, rear, front)), 0.8) < CLOSE_MS
    ]


class Depths:
    def __init__(self, transform: Transform, cues: Cues, pairs: list[tuple[int, int]]) -> None:
        hz, x = cues.frequencies_hz, transform.mixture[..., cues.band]
        phases = sum(np.angle(x[:, front] * x[:, rear].conj()) for front, rear in pairs)
        self._delays_ms = phases / (2e-3 * np.pi * hz * max(len(pairs), 1))
        self._weights = (BAND_HZ[0] < hz) & (hz < BAND_HZ[1])

    def mean_ms(self, votes: Array, frames: Array) -> float:
        """Of the talker who has these votes[frame, frequency]."""
        sums, weights = self._sums(votes)
        return float(sums[frames].sum() / weights[frames].sum())

    def split(self, votes: Array, span: slice) -> list[slice]:
        """Cut wherever the sound goes from one side to the other."""
        sums, weights = (smoothed(x[span], SMOOTHING_FRAMES) for x in self._sums(votes))
        depths_ms = sums / (weights + 0.3 * weights.mean())
        sure = np.flatnonzero(np.abs(depths_ms) > SURE_MS)
        flips = np.flatnonzero(np.diff(depths_ms[sure] > 0))
        cuts = span.start + (sure[flips] + sure[flips + 1] + 1) // 2
        return [slice(*edges) for edges in pairwise([span.start, *cuts, span.stop])]

    def _sums(self, votes: Array) -> tuple[Array, Array]:
        weights = votes**2 * self._weights
        return (weights * self._delays_ms).sum(1), weights.sum(1) + 1e-20
