"""β-NMF by multiplicative updates: V[bin, frame] ≈ W[bin, k] H[k, frame]."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otoloop.offline.stft import Array

FLOOR = 1e-12  # on factors of data with a mean near one; a product of two is still normal float32


@dataclass
class Factors:
    """One source's spectrogram. With several taps, a component is a short run of spectra."""

    w: Array  # [bin, tap · component]
    h: Array  # [component, frame]
    steady: Array | None = None  # [bin, 1]: a fixed part, added to every frame
    smoothing: int = 0  # frames over which the activations are averaged
    always_learns: bool = False

    @property
    def taps(self) -> int:
        return int(self.w.shape[1]) // len(self.h)

    def model(self, out: Array | None = None) -> Array:
        product: Array = np.matmul(self.w, delayed(self.h, self.taps), out=out)
        if self.steady is not None:
            product += self.steady
        return product

    def update_h(self, above: Array, below: Array) -> None:
        """Scale by the ratio of the gradient's two parts, each given as [bin, frame]."""
        parts = (_undelayed(self.w.T @ part, self.taps) for part in (above, below))
        scale_by(self.h, *parts)
        if self.smoothing:
            from scipy.ndimage import uniform_filter1d

            self.h = np.maximum(uniform_filter1d(self.h, self.smoothing), FLOOR)

    def update_w(self, above: Array, below: Array) -> None:
        activations = delayed(self.h, self.taps).T
        scale_by(self.w, above @ activations, below @ activations)
        normalise(self.w, self.h)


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
    refine(np.maximum(data / scale, FLOOR, order="C"), w, h, beta, iterations)
    return w, h * scale


def refine(data: Array, w: Array, h: Array, beta: float, iterations: int) -> None:
    """Go on from `w` and `h`, in place. `data` should have a mean near one."""
    sources, scratch = [Factors(w, h)], np.empty((2, *data.shape), data.dtype)
    for _ in range(iterations):
        iterate(data, sources, beta, True, scratch)


def iterate(
    data: Array, sources: Sequence[Factors], beta: float, learn: bool, scratch: Array
) -> None:
    """Update H, then W where it is learned, so that the sources' sum comes closer to `data`."""

    def parts() -> tuple[Array, Array]:
        total = sources[0].model(scratch[0])
        for source in sources[1:]:
            total += source.model(scratch[1])
        return gradient_parts(data, total, beta, scratch[1])

    above, below = parts()
    for source in sources:
        source.update_h(above, below)
    if learners := [source for source in sources if learn or source.always_learns]:
        above, below = parts()
        for source in learners:
            source.update_w(above, below)


def gradient_parts(
    data: Array, model: Array, beta: float, spare: Array | None = None
) -> tuple[Array, Array]:
    """data·model^(β−2), written over `model`, and model^(β−1), written over `spare`."""
    np.maximum(model, FLOOR, out=model)
    inverse = np.divide(1, model, out=model)
    below = np.empty_like(model) if spare is None else spare
    if beta == 0.5:
        np.sqrt(inverse, out=below)
    elif beta in (0, 1):
        below[:] = inverse if beta == 0 else 1
    else:  # numpy vectorises exp and log on more processors than it does power
        np.log(inverse, out=below)
        below *= 1 - beta
        np.exp(below, out=below)
    inverse *= data
    inverse *= below
    return inverse, below


def scale_by(factor: Array, above: Array, below: Array) -> None:
    factor *= above / np.maximum(below, 1e-30)
    np.maximum(factor, FLOOR, out=factor)


def normalise(w: Array, h: Array) -> None:
    """Make each component's spectra sum to one, and leave the product as it is."""
    spectra = w.reshape(-1, len(h))
    sums = spectra.sum(axis=0)
    spectra /= sums
    h *= sums[:, None]


def delayed(rows: Array, taps: int) -> Array:
    """Copies of rows[:, frame] one under another, each later than the last, centred on no delay."""
    if taps == 1:
        return rows
    return np.concatenate([rows[:, columns] for columns in _columns(rows.shape[1], taps)])


def _undelayed(stacked: Array, taps: int) -> Array:
    """The transpose of `delayed`."""
    if taps == 1:
        return stacked
    frames = stacked.shape[1]
    total = np.zeros((len(stacked) // taps, frames), stacked.dtype)
    for rows, columns in zip(np.split(stacked, taps), _columns(frames, taps), strict=True):
        total[:, columns] += rows
    return total


def _columns(frames: int, taps: int) -> Array:
    """Frames wrap around, so that every activation has all of its taps."""
    delays = np.arange(taps) - taps // 2
    return np.asarray((np.arange(frames) - delays[:, None]) % frames)


def divergence(data: Array, model: Array, beta: float) -> float:
    x, y = (np.maximum(a, 1e-30).astype(np.float64) for a in (data, model))
    if beta == 0:
        return float(np.sum(x / y - np.log(x / y) - 1))
    if beta == 1:
        return float(np.sum(x * np.log(x / y) - x + y))
    terms = x**beta + (beta - 1) * y**beta - beta * x * y ** (beta - 1)
    return float(np.sum(terms) / (beta * (beta - 1)))
