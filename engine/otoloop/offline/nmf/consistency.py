"""The most likely source signals, rather than the most likely spectra.

Frames overlap, so masked spectra are not those of any signal. Searching among real signals that
sum to the mixture recovers some phase, as in Le Roux and Vincent's consistent Wiener filter.
"""

import numpy as np

from otoloop.offline.stft import Array, Stft

LEAK = 0.01  # of the total variance, given to every source: the search converges far sooner
RANGE = 1e-6  # of a frame's mean variance: quieter bins would magnify rounding errors


def consistent(signals: Array, variances: Array, shapes: Array, stft: Stft, steps: int) -> Array:
    """Improve signals[source, time] by projected conjugate gradients, keeping their sum.

    `variances` and `shapes` are [source, bin, frame], for a mixture with a mean power of one.
    """
    variances, shapes = (np.ascontiguousarray(x.transpose(0, 2, 1)) for x in (variances, shapes))
    total = variances.sum(axis=0)
    variances = variances + (LEAK * total + RANGE * (total.mean(axis=1, keepdims=True) + 1e-2))
    total = variances.sum(axis=0)
    relations = variances * shapes
    precision = _inverse(variances, relations)
    mixture_precision = _inverse(total, relations.sum(axis=0))
    length = signals.shape[1]

    def curvature(direction: Array) -> Array:
        pull = stft.synthesise(_apply(*precision, stft.analyse(direction)), length)
        return np.asarray(pull - pull.mean(axis=0))

    def posterior_covariance(pull: Array) -> Array:
        free = _apply(variances, relations, stft.analyse(pull))
        free -= _apply(variances, relations, _apply(*mixture_precision, free.sum(axis=0)))
        moves = stft.synthesise(free[:-1], length)
        return np.concatenate([moves, -moves.sum(axis=0, keepdims=True)])

    residual, direction, previous = -curvature(signals), np.zeros_like(signals), 1.0
    for _ in range(steps):
        descent = posterior_covariance(residual)
        remaining = _inner(residual, descent)
        direction = descent + remaining / previous * direction
        bent = curvature(direction)
        stiffness = _inner(direction, bent)
        if min(remaining, stiffness) <= 1e-20:
            break
        signals = signals + remaining / stiffness * direction
        residual -= remaining / stiffness * bent
        previous = remaining
    return signals


def _apply(variance: Array, relation: Array, spectra: Array) -> Array:
    """Multiply by an anisotropic covariance."""
    product: Array = relation * spectra.conj()
    product += variance * spectra
    return product


def _inverse(variance: Array, relation: Array) -> tuple[Array, Array]:
    shape = relation / variance
    precision = 1 / (variance * (1 - np.abs(shape) ** 2))
    return precision, -shape * precision


def _inner(a: Array, b: Array) -> float:
    return float(np.einsum("ij,ij->", a, b, dtype=np.float64))
