"""Keep each talker in one output from piece to piece, when there are no guides to do it."""

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.voices import Voices
from otoloop.sound import Samples

# The overlap's signals and places, weighed against the log-likelihood of the voices.
OVERLAP_WEIGHT, PLACE_WEIGHT, PLACE_MS = 40, 10, 0.15
OVERLAP_S = 2.5


class Linker:
    def __init__(self) -> None:
        self._signals: Samples | None = None
        self._delays_ms = np.zeros(0)

    def order(self, signals: Samples, delays_ms: Array, voices: Voices, overlap: int) -> Array:
        """For each output, which of this piece's signals[source, time, channel] continues it."""
        order = np.arange(len(signals))
        if self._signals is None:
            self._voices = voices
        else:
            from scipy.optimize import linear_sum_assignment

            frames = max(1, len(delays_ms) * overlap // signals.shape[1])
            gaps_ms = self._delays_ms[-frames:, :, None] - delays_ms[:frames, None]
            scores = (
                OVERLAP_WEIGHT * _agreement(self._signals[:, -overlap:], signals[:, :overlap])
                + PLACE_WEIGHT * np.exp(-((gaps_ms / PLACE_MS) ** 2)).mean(0)
                + self._voices.likeness(voices)
            )
            order = linear_sum_assignment(scores, maximize=True)[1]
            self._voices += voices[order]
        self._signals, self._delays_ms = signals[order], delays_ms[:, order]
        return order


def _agreement(before: Samples, after: Samples) -> Array:
    """Correlation[before, after], which counts for less where a signal is nearly silent."""
    old, new = (x.reshape(len(x), -1).astype(np.float64) for x in (before, after))
    energies = np.square([old, new]).sum(2)
    norms = np.sqrt(energies + 0.05 * energies.mean() + 1e-100)
    return np.asarray(old @ new.T / np.outer(*norms))
