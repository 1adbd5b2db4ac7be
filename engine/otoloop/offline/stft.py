"""Overlapping frames and their spectra, with exact reconstruction up to both ends.

scipy's ShortTimeFFT loops over frames in Python and takes a second to import.
"""

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from otoloop.errors import OtoloopError

Array = NDArray[Any]
Window = Literal["hann", "sine"]


def window_of(kind: Window, size: int) -> NDArray[np.float32]:
    """Hann is periodic; sine is positive everywhere."""
    if kind == "sine":
        return np.sin(np.pi * (np.arange(size) + 0.5) / size).astype(np.float32)
    return (np.sin(np.pi * np.arange(size) / size) ** 2).astype(np.float32)


def split(samples: Array, size: int, hop: int) -> Array:
    """A view [..., frame, sample] of samples[..., time], padded so that all are covered alike."""
    length, lead = samples.shape[-1], size - hop
    count = -(-(length + lead) // hop)
    padding = [(0, 0)] * (samples.ndim - 1) + [(lead, count * hop - length)]
    return sliding_window_view(np.pad(samples, padding), size, axis=-1)[..., ::hop, :]


def overlap_add(frames: Array, hop: int, weight: Array, length: int) -> Array:
    """Undo `split` for frames[..., frame, sample] that have each been multiplied by `weight`."""
    *batch, count, size = frames.shape
    laps = -(-size // hop)
    total = np.zeros((*batch, count + laps, hop), frames.dtype)
    for lap in range(laps):
        part = frames[..., lap * hop : (lap + 1) * hop]
        total[..., lap : lap + count, : part.shape[-1]] += part
    total /= np.pad(weight, (0, laps * hop - size)).reshape(laps, hop).sum(axis=0)
    return total.reshape(*batch, -1)[..., size - hop : size - hop + length]


class Stft:
    """samples[time, ...] to spectra[bin, frame, ...] and back, in the input's precision."""

    def __init__(self, size: int, hop: int, window: Window = "hann") -> None:
        if not 1 <= hop <= size // 2:
            raise OtoloopError(f"The hop ({hop}) must be from 1 to half the window ({size}).")
        self.size, self.hop, self.window = size, hop, window_of(window, size)

    @property
    def bins(self) -> int:
        return self.size // 2 + 1

    def forward(self, samples: Array) -> Array:
        spectra = self.analyse(np.moveaxis(samples, 0, -1))
        return np.ascontiguousarray(np.moveaxis(spectra, (-1, -2), (0, 1)))

    def inverse(self, spectra: Array, length: int) -> Array:
        return np.moveaxis(self.synthesise(np.moveaxis(spectra, (0, 1), (-1, -2)), length), -1, 0)

    def analyse(self, samples: Array) -> Array:
        """`forward` without the transposing: samples[..., time] to spectra[..., frame, bin]."""
        from scipy.fft import rfft

        return np.asarray(rfft(split(samples, self.size, self.hop) * self.window))

    def synthesise(self, spectra: Array, length: int) -> Array:
        from scipy.fft import irfft

        frames = irfft(spectra, self.size)
        frames *= self.window
        return overlap_add(frames, self.hop, self.window.astype(frames.dtype) ** 2, length)
