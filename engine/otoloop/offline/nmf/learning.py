"""Learn a dictionary of power spectra for each source from examples of it alone."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.fft import next_fast_len

from otoloop.errors import OtoloopError
from otoloop.offline import training
from otoloop.offline.models import Model
from otoloop.offline.nmf import beta
from otoloop.offline.processor import Options, Progress, no_progress
from otoloop.offline.stft import Array, Stft
from otoloop.settings import validated

MAX_SOURCES = 32
MAX_RATE_HZ = 48_000
MAX_TRAINING_S = 150.0
MAX_TRAINING_VALUES = 50_000_000


class NmfLearning(Options):
    components: int = Field(100, ge=1, le=1000, description="Components for each source.")
    taps: int = Field(5, ge=1, le=9, description="Consecutive spectra in one component.")
    window_ms: float = Field(
        128, ge=8, le=400, description="The Hann window; the hop is a quarter."
    )
    training: Literal["weighted", "k-means", "nmf"] = Field(
        "weighted",
        description="k-means of magnitudes weighted by level, the paper's k-means, or β-NMF.",
    )
    beta: float = Field(0.5, ge=0, le=2, description="The divergence, for training by NMF.")
    iterations: int = Field(50, ge=1, le=10_000, description="The most that training takes.")


def learn_nmf(
    sources: Sequence[training.Source],
    rate_hz: int | None = None,
    progress: Progress = no_progress,
    /,
    **settings: Any,
) -> Model:
    """Each source is a file, a folder or an array. The rate defaults to the files' lowest."""
    options = validated(NmfLearning, settings, "learn nmf")
    opened = training.open_sources(sources, rate_hz)
    if len(opened) > MAX_SOURCES:
        raise OtoloopError(
            f"A model holds up to {MAX_SOURCES} sources. Give one source's files as a folder."
        )
    rate_hz = min(rate_hz or min(x.rate_hz for group in opened for x in group), MAX_RATE_HZ)
    hop = next_fast_len(round(options.window_ms * rate_hz / 4000), real=True)
    stft, rng = Stft(4 * hop, hop), np.random.default_rng(options.seed)
    dictionaries = []
    for signals in opened:
        samples = training.sample(signals, rate_hz, MAX_TRAINING_S, stft.size)
        runs = _runs(np.abs(stft.forward(samples)) ** 2, options.taps)
        w = np.maximum(_train(runs, options, rng), 0)
        w = w / w.sum(axis=0) + beta.FLOOR
        # `delayed` puts later spectra first; as taps, they come last.
        dictionaries.append(w.reshape(options.taps, stft.bins, -1)[::-1].transpose(1, 0, 2))
        progress(len(dictionaries) / len(opened))
    return Model("nmf", np.array(dictionaries, np.float32), rate_hz, options.model_dump())


def _runs(power: Array, taps: int) -> Array:
    """Columns of `taps` spectra each, without the silent ones."""
    runs = beta.delayed(power / power.mean(), taps)
    levels = runs.mean(axis=0)
    loud = np.flatnonzero(levels > 1e-8)
    return runs[:, loud[:: 1 + runs.size // MAX_TRAINING_VALUES]]


def _train(runs: Array, options: NmfLearning, rng: np.random.Generator) -> Array:
    if options.training == "nmf":
        return beta.fit(runs, options.components, options.beta, options.iterations, rng)[0]
    weighted = options.training == "weighted"
    points = np.ascontiguousarray(np.sqrt(runs.T) if weighted else runs.T)
    norms = np.linalg.norm(points, axis=1)
    points /= norms[:, None]
    weights = norms if weighted else np.ones_like(norms)
    centres = k_means(points, weights, options.components, options.iterations, rng).T
    return centres**2 if weighted else centres


def k_means(
    points: Array, weights: Array, count: int, iterations: int, rng: np.random.Generator
) -> Array:
    """Lloyd's algorithm from a k-means++ start, for rows of unit norm. scipy's takes no weights."""
    centres, distances = np.empty((count, points.shape[1]), points.dtype), np.ones(len(points))
    for centre in centres:
        odds = weights * np.maximum(distances, 1e-9)
        centre[:] = points[rng.choice(len(points), p=odds / odds.sum())]
        distances = np.minimum(distances, 1 - points @ centre)
    labels = np.full(len(points), -1)
    for _ in range(iterations):
        closest = (points @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        if np.array_equal(closest, labels):
            break
        labels = closest
        members = (labels == np.arange(count)[:, None]) * weights
        totals = members.sum(axis=1, keepdims=True)
        np.divide(members @ points, totals, out=centres, where=totals > 0)
    return centres
