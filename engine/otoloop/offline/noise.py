"""The spectrum of steady noise, from a recording that also holds speech."""

import numpy as np
from scipy.ndimage import uniform_filter

from otoloop.offline.stft import Array

QUIET_QUANTILE = 0.2
NOISE_ALONE = 1.6  # a neighbourhood below this many times the estimate is taken for noise alone
ROUNDS = 3
# Each bin's mean is taken over its quieter moments, which reads a little low.
QUANTILE_BIAS, GATE_BIAS = 1.5, 1.05
STEADY_CELL, STEADY_DB = (16, 4), 2.5  # in bins and frames; the spread of its quietest cells


def steady_share(power: Array) -> float:
    """How much of power[bin, frame] is an even floor, which speech's own valleys are not."""
    levels = power.sum(axis=0)
    power = power[:, levels > 1e-9 * levels.max()]
    if power.shape[1] < 16 * STEADY_CELL[1]:
        return 0.0
    cells = uniform_filter(power, STEADY_CELL, np.float64)[STEADY_CELL[0] // 2 :: STEADY_CELL[0]]
    lowest, low = np.quantile(np.maximum(cells, 1e-30), [0.03, 0.15], axis=1)
    is_steady = low < lowest * 10 ** (STEADY_DB / 10)
    return float(low[is_steady].sum() / cells.mean(1).sum()) if is_steady.mean() > 0.5 else 0.0


def noise_power(power: Array) -> Array:
    """The noise's mean power in each bin, as [bin, 1], from a spectrogram power[bin, frame]."""
    levels = power.sum(axis=0)
    power = power[:, levels >= 1e-9 * levels.max()]  # digital silence says nothing of the noise
    floor = 1e-10 * power.mean() + 1e-30
    smooth = uniform_filter(power, (3, 5))
    noise = QUANTILE_BIAS * np.quantile(smooth, QUIET_QUANTILE, axis=1, keepdims=True)
    for _ in range(ROUNDS):
        noise = np.maximum(noise, floor).astype(power.dtype)
        quiet = uniform_filter(power / noise, 5) < NOISE_ALONE
        counts = quiet.sum(axis=1, keepdims=True)
        noise = (GATE_BIAS * (power * quiet).sum(axis=1, keepdims=True) + noise) / (counts + 1)
    return np.asarray(np.maximum(noise, floor), dtype=power.dtype)
