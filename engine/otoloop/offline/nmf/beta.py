"""β-NMF by multiplicative updates: V[bin, frame] ≈ W[bin, k] H[k, frame]."""

import numpy as np

from otoloop.offline.stft import Array

FLOOR = 1e-12  # on factors of data with a mean near one; a product of two is still normal float32


def fit(
    data: Array,
    components: int,
    beta: float = 1.0,
    iterations: int = 100,
    rng: np.random.Generator | int = 0,
) -> tuple[Array, Array]:
    """Factorise from a random start, in `data`'s precision. The columns of W sum to one."""
    rng = np.random.default_rng(rng)
    scale = float(data.mean(dtype=np.float64)) or 1.0
    w = rng.uniform(0.1, 1, (len(data), components)).astype(data.dtype)
    h = rng.uniform(0.1, 1, (components, data.shape[1])).astype(data.dtype) * (3 / components)
    refine(np.maximum(data / scale, FLOOR), w, h, beta, iterations)
    return w, h * scale


def refine(data: Array, w: Array, h: Array, beta: float, iterations: int) -> None:
    """Go on from `w` and `h`, in place. `data` should have a mean near one."""
    for _ in range(iterations):
        above, below = gradient_parts(data, w @ h, beta)
        scale_by(h, w.T @ above, w.T @ below)
        above, below = gradient_parts(data, w @ h, beta)
        scale_by(w, above @ h.T, below @ h.T)
        normalise(w, h)


def gradient_parts(data: Array, model: Array, beta: float) -> tuple[Array, Array]:
    """data·model^(β−2) and model^(β−1)."""
    np.maximum(model, FLOOR, out=model)
    below = model ** (beta - 1)
    return data * below / model, below


def scale_by(factor: Array, above: Array, below: Array) -> None:
    factor *= above / np.maximum(below, 1e-30)
    np.maximum(factor, FLOOR, out=factor)


def normalise(w: Array, h: Array) -> None:
    sums = w.sum(axis=0)
    w /= sums
    h *= sums[:, None]


def divergence(data: Array, model: Array, beta: float) -> float:
    x, y = (np.maximum(a, 1e-30).astype(np.float64) for a in (data, model))
    if beta == 0:
        return float(np.sum(x / y - np.log(x / y) - 1))
    if beta == 1:
        return float(np.sum(x * np.log(x / y) - x + y))
    terms = x**beta + (beta - 1) * y**beta - beta * x * y ** (beta - 1)
    return float(np.sum(terms) / (beta * (beta - 1)))
