"""Synthetic noises, at a level of 1."""

import numpy as np

from otoloop.sound import Samples


def clatter(length: int, rate_hz: int, rng: np.random.Generator) -> Samples:
    """Things being knocked: a click and a few decaying resonances each."""
    time = np.arange(0, 0.19, 1 / rate_hz, dtype=np.float32)
    sound = np.zeros(length + len(time), np.float32)
    for _ in range(rng.integers(1, 4)):
        hz, decay = rng.uniform((300, 15), (7000, 200), (5, 2)).T.astype(np.float32)[..., None]
        ring = (np.sin(2 * np.pi * hz * time) * np.exp(-decay * time)).sum(0)
        ring += rng.standard_normal(len(time)) * np.exp(-rng.uniform(50, 600) * time)
        knocks = 1 + round(rng.uniform(0.25, 3) * length / rate_hz)
        for start in rng.integers(length, size=knocks):
            sound[start : start + len(time)] += 10 ** rng.uniform(-1, 0) * ring
    return np.asarray(sound[:length] / sound.std())
