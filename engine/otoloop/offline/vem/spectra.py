"""Models of the sources' variances[source, frame, frequency], each with its M-step.

The E-step hands them gradients: (E|s|² − variance) / variance².
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otoloop.offline.nmf import beta
from otoloop.offline.stft import Array


@dataclass(frozen=True)
class Nmf:
    activations: Array  # [source, frame, component]
    patterns: Array  # [source, component, frequency]

    @cached_property
    def variances(self) -> Array:
        return np.asarray(self.activations @ self.patterns)

    def updated(self, gradients: Array, floor: float) -> Nmf:
        """The components' posterior powers are summed without ever being formed."""
        h, w = self.activations, self.patterns
        frames, bins = gradients.shape[1:]
        new_w = np.maximum(w + w * w * (h.swapaxes(1, 2) @ gradients) / frames, floor)
        ratio = w / new_w
        new_h = h * (ratio.sum(2)[:, None] + h * (gradients @ (w * ratio).swapaxes(1, 2))) / bins
        scale = new_w.sum(2, keepdims=True)
        return Nmf(np.maximum(new_h * scale.swapaxes(1, 2), floor), new_w / scale)


@dataclass(frozen=True)
class Unconstrained:
    """A variance of its own for every bin, where nothing is known of the sources yet."""

    variances: Array

    def updated(self, gradients: Array, floor: float) -> Unconstrained:
        p = self.variances
        return Unconstrained(np.maximum(p + p * (p * gradients), 1e-6 * p + floor))


Spectra = Nmf | Unconstrained


def fit_nmf(powers: Iterable[Array], components: int, seed: int, starts: int = 1) -> Nmf:
    """KL-NMF of each power[frame, frequency]: 10 iterations a start, and 50 more from the best."""
    rng, activations, patterns = np.random.default_rng(seed), [], []
    for power in powers:
        level = float(power.mean())
        data = np.maximum(power.T / (level or 1), beta.FLOOR, order="C")
        tries = [beta.fit(data, components, 1, 10, rng) for _ in range(starts)]
        misfits = [beta.divergence(data, w @ h, 1) for w, h in tries] if starts > 1 else [0]
        w, h = tries[np.argmin(misfits)]
        beta.refine(data, w, h, 1, 50)
        activations.append(np.maximum(h.T * level, beta.FLOOR))
        patterns.append(w.T)
    return Nmf(np.array(activations), np.array(patterns))


def shares(variances: Array) -> Array:
    """The Wiener masks."""
    return np.asarray(variances / variances.sum(0))
