"""Turn down knocks and clatter: sounds that are loud, brief, broad in frequency and unvoiced."""

import numpy as np
from scipy.fft import irfft, rfft
from scipy.ndimage import median_filter, uniform_filter1d

from otoloop.offline.stft import Array, Stft, split, window_of

HOP_S = 0.004
SUSTAIN_FRAMES = 41  # what lasts for half of these counts as sustained
SUDDEN = 6.0  # times the sustained power
BROAD_SHARE, SUDDEN_SHARE = 0.3, 0.4  # of a frame's bins below BROAD_HZ, and of its power
BROAD_HZ = 4000
LOUD = 2.0  # times the mean power: most plosives stay below it
VOICED = 0.2
PITCH_PERIODS_S = 0.0025, 0.01375
LEAD_FRAMES, SPAN_FRAMES = 2, 16
KEPT = 2.0  # times the sustained power


def without_knocks(samples: Array, recording: Array, rate_hz: int) -> Array:
    """`samples`, held to the sustained level wherever `recording`, as long, has a knock."""
    hop = round(HOP_S * rate_hz)
    stft = Stft(4 * hop, hop)
    power = uniform_filter1d(np.abs(stft.forward(recording)) ** 2, 3, axis=0) + 1e-12
    sustained = np.array([median_filter(row, SUSTAIN_FRAMES) for row in power])
    excess, levels = np.maximum(power - SUDDEN * sustained, 0), power.sum(axis=0)
    is_broad = (excess[: BROAD_HZ * stft.size // rate_hz] > 0).mean(axis=0) > BROAD_SHARE
    is_loud = excess.sum(axis=0) > np.maximum(LOUD * levels.mean(), SUDDEN_SHARE * levels)
    suspects = np.flatnonzero(is_broad & is_loud)
    around = split(recording, 8 * hop, hop)[suspects + 2]  # twice as long, on the same centres
    knocks = suspects[_voicing(around, rate_hz) < VOICED]
    frames = np.clip(knocks[:, None] + np.arange(SPAN_FRAMES) - LEAD_FRAMES, 0, len(levels) - 1)
    gains = np.ones_like(power)
    gains[:, frames] = np.clip(KEPT * sustained[:, frames] / power[:, frames], 0, 1)
    return stft.inverse(stft.forward(samples) * gains, len(samples))


def _voicing(frames: Array, rate_hz: int) -> Array:
    """The autocorrelation's peak at a talker's pitch, from a spectrum flattened a little."""
    size = frames.shape[1]
    correlations = irfft(np.abs(rfft(frames * window_of("hann", size), 2 * size)) ** 1.3)
    shortest, longest = (round(period_s * rate_hz) for period_s in PITCH_PERIODS_S)
    return np.asarray(correlations[:, shortest:longest].max(axis=1) / (correlations[:, 0] + 1e-30))
