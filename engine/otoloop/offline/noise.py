"""The spectrum of steady noise, from a recording that also holds speech."""

import numpy as np
from scipy.ndimage import uniform_filter

from otoloop.offline.stft import Array

QUIET_QUANTILE = 0.2
NOISE_ALONE = 1.6  # a neighbourhood below this many times the estimate is taken for noise alone
ROUNDS = 3
# Each bin's mean is taken over its quieter moments, which reads a little low.
QUANTILE_BIAS, GATE_BIAS = 1.5, 1.05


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
