"""Sounds, closed loops and measures that the kernel's tests share."""

from functools import cache

import numpy as np

from otoloop import demo, loopback

RATE, ROUND_TRIP = 16_000, 32
RULES = ["nlms", "pnlms", "ipnlms", "ipnlms-l0", "slms"]
FITTING = {"fitting.left": {"gain_db": 15, "ratio": 2}}

_speech = cache(demo.speech)


def noise(seconds, dbfs=-40, seed=0):
    samples = np.random.default_rng(seed).standard_normal(round(seconds * RATE))
    return (10 ** (dbfs / 20) * samples).astype("f4")


def tone(seconds, hz, dbfs=-40):
    phase = 2 * np.pi * hz / RATE * np.arange(round(seconds * RATE))
    return (np.sqrt(2) * 10 ** (dbfs / 20) * np.sin(phase)).astype("f4")


def speech(seconds):
    """Synthetic speech at about −56 dBFS, over a microphone's hiss."""
    return np.resize(_speech(), round(seconds * RATE)) / 32 + noise(seconds, -90)


def closed_loop(sound, config, paths="free", **scene):
    return loopback.run(sound, paths, config, **{"level": "keep", "round_trip": ROUND_TRIP} | scene)


def delayed(signal, samples):
    return np.pad(signal, (samples, 0))[: len(signal)]


def filtered(signal, taps):
    return np.convolve(np.asarray(signal, float), taps)[: len(signal)]


def level_db(signal):
    return 10 * np.log10(np.mean(np.square(signal, dtype=float)) + 1e-300)


def error_db(signal, reference):
    assert np.any(reference)
    return level_db(signal - reference) - level_db(reference)
