"""Synthetic talkers, and scores, for the tests of separation."""

from itertools import permutations

import numpy as np

from otoloop.metrics.separation import image_sdr

RATE_HZ = 16_000


def talker(pitch_hz, seconds, seed):
    """Syllables of gliding harmonics and breath, with gaps between them."""
    rng, samples = np.random.default_rng(seed), []
    while sum(map(len, samples)) < seconds * RATE_HZ:
        frames = int(rng.uniform(0.15, 0.3) * RATE_HZ)
        glide_hz = pitch_hz * np.linspace(*rng.uniform(0.9, 1.1, 2), frames)
        orders = np.arange(1, 4000 // pitch_hz)
        phases = 2 * np.pi * np.outer(np.cumsum(glide_hz) / RATE_HZ, orders)
        voiced = np.sin(phases) @ (rng.uniform(0.2, 1, len(orders)) / orders)
        syllable = (voiced + 0.03 * rng.standard_normal(frames)) * np.hanning(frames)
        samples += [syllable, np.zeros(int(rng.uniform(0, 0.15) * RATE_HZ))]
    return np.concatenate(samples)[: round(seconds * RATE_HZ)].astype(np.float32)


def talkers(count, seconds):
    return [talker(hz, seconds, hz) for hz in (105, 230, 160)[:count]]


def sdr(images, estimates):
    return np.mean([image_sdr(*pair) for pair in zip(images, estimates, strict=True)])


def blind_sdr(images, estimates):
    return max(sdr(images, order) for order in permutations(estimates))
