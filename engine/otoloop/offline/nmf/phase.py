"""The phase constraint: from frame to frame, a partial's phase advances by its frequency."""

import numpy as np

from otoloop.offline.stft import Array, Stft


def advances(power: Array, stft: Stft) -> Array:
    """The turn [bin, frame − 1] from each frame to the next, at the nearest peak's frequency."""
    level = np.log(power)
    below, here, above = level[:-2], level[1:-1], level[2:]
    is_peak = np.pad((here > below) & (here >= above), [(1, 1), (0, 0)], constant_values=True)
    offsets = np.pad(
        (below - above) / np.minimum(2 * (below - 2 * here + above), -1e-9), [(1, 1), (0, 0)]
    )
    bins = np.arange(len(power), dtype=np.int32)[:, None]
    lower = np.maximum.accumulate(np.where(is_peak, bins, 0))
    upper = np.minimum.accumulate(np.where(is_peak, bins, len(power))[::-1])[::-1]
    nearest = np.where(bins - lower <= upper - bins, lower, upper)
    frequencies = nearest.astype(power.dtype) + np.take_along_axis(offsets, nearest, axis=0)
    angles = (frequencies[:, 1:] + frequencies[:, :-1]) * (np.pi * stft.hop / stft.size)
    return np.asarray(np.cos(angles) + 1j * np.sin(angles))


def predicted(spectra: Array, turns: Array) -> Array:
    """Each bin's phase as its two neighbours in time predict it, shorter where they disagree."""
    total, reach = np.zeros_like(spectra), np.full(spectra.shape, 1e-20, spectra.real.dtype)
    magnitudes = np.abs(spectra)
    total[:, 1:] = spectra[:, :-1] * turns
    total[:, :-1] += spectra[:, 1:] * turns.conj()
    reach[:, 1:] += magnitudes[:, :-1]
    reach[:, :-1] += magnitudes[:, 1:]
    total *= 1 / reach
    return total
