"""SDR, SIR and SAR (Vincent, Gribonval and Févotte, 2006), their image form, and SI-SDR.

An estimate is projected on filtered copies of its reference, then of all references. Every energy
follows from correlations, which are summed a block at a time, so memory does not grow with length.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.errors import OtoloopError

Array = NDArray[Any]

TAPS = 512
BLOCK = (1 << 14) - TAPS
MAX_SIGNALS = 24  # sources times channels: the filters are found from one dense system
LIMIT_DB = 100.0  # beyond this, a difference of energies is rounding error


@dataclass(frozen=True)
class Scores:
    """In dB, one for each reference. `order[j]` is the estimate that was matched to reference j."""

    sdr: Array
    sir: Array
    sar: Array
    si_sdr: Array
    order: Array


def source_scores(references: ArrayLike, estimates: ArrayLike, permute: bool = False) -> Scores:
    """Score estimates[source, frame]. Any filtering of the reference is forgiven."""
    return stream_scores(_blocks(references, estimates, 2), images=False, permute=permute)


def image_scores(references: ArrayLike, estimates: ArrayLike, permute: bool = False) -> Scores:
    """Score estimates[source, frame, channel]. SDR counts a wrong level or place as error."""
    return stream_scores(_blocks(references, estimates, 3), images=True, permute=permute)


def image_sdr(reference: ArrayLike, estimate: ArrayLike) -> float:
    """The SDR of `image_scores` for one source, which needs no projection."""
    wanted, got = _pair(reference, estimate)
    return float(_ratio_db(wanted @ wanted, (got - wanted) @ (got - wanted)))


def si_sdr(reference: ArrayLike, estimate: ArrayLike) -> float:
    """Scale-invariant SDR (Le Roux and others, 2019), with one scale for all channels."""
    wanted, got = _pair(reference, estimate)
    target = (wanted @ got) ** 2 / (wanted @ wanted)
    return float(_ratio_db(target, got @ got - target))


def stream_scores(blocks: Iterable[tuple[Array, Array]], images: bool, permute: bool) -> Scores:
    """Score consecutive blocks of (references, estimates), each [source, frame, channel]."""
    from scipy.optimize import linear_sum_assignment

    lags, energy, sources, channels = _correlations(blocks)
    signals = sources * channels
    own_energy = np.diag(lags[:, :signals, 0]).reshape(sources, channels).sum(axis=1)
    if not own_energy.all():
        raise OtoloopError(f"Reference {own_energy.argmin() + 1} is silent, so it has no score.")
    groups = np.arange(signals).reshape(sources, channels)
    explained = _projected_energy(lags, groups.ravel()).reshape(sources, channels).sum(axis=1)
    # From here on, arrays are [reference, estimate].
    target = np.array([_projected_energy(lags, group)[groups].sum(axis=1) for group in groups])
    inner = np.einsum("jckc->jk", lags[:, signals:, 0].reshape((sources, channels) * 2))
    scaled = inner**2 / own_energy[:, None]
    sdr = _ratio_db(target, energy - target)
    if images:
        sdr = _ratio_db(own_energy[:, None], own_energy[:, None] - 2 * inner + energy)
    sir = _ratio_db(target, explained - target)
    rows = np.arange(sources)
    order = linear_sum_assignment(sir, maximize=True)[1] if permute else rows
    return Scores(
        sdr[rows, order],
        sir[rows, order],
        _ratio_db(explained, energy - explained)[order],
        _ratio_db(scaled, energy - scaled)[rows, order],
        order,
    )


def _correlations(blocks: Iterable[tuple[Array, Array]]) -> tuple[Array, Array, int, int]:
    """lags[a, b, τ] = Σ a(t − τ) b(t), for references a and for references, then estimates, b."""
    size = BLOCK + TAPS
    spectra: Any = 0
    energy: Any = 0
    past = None
    for references, estimates in blocks:
        sources, frames, channels = references.shape
        signals = sources * channels
        if signals > MAX_SIGNALS:
            raise OtoloopError(f"Sources times channels is over the limit of {MAX_SIGNALS}.")
        both = np.concatenate([references, estimates], dtype=np.float64)
        if not np.isfinite(both).all():
            raise OtoloopError("Cannot score samples that are NaN or infinite.")
        energy = energy + (both[sources:] ** 2).sum(axis=(1, 2))
        rows = both.transpose(0, 2, 1).reshape(2 * signals, frames)
        for start in range(0, frames, BLOCK):
            now = np.pad(rows[:, start : start + BLOCK], [(0, 0), (TAPS, 0)])
            extended = now[:signals].copy()
            extended[:, :TAPS] = 0 if past is None else past
            past = extended[:, -TAPS:]
            spectra = spectra + np.fft.rfft(extended, size).conj()[:, None] * np.fft.rfft(now, size)
    return np.fft.irfft(spectra, size)[..., :TAPS], energy, sources, channels


def _projected_energy(lags: Array, chosen: Array) -> Array:
    """The energy of each estimated signal that filters on the chosen references can explain."""
    from scipy.linalg import cholesky, solve_triangular, toeplitz

    gram = np.block([[toeplitz(lags[a, b], lags[b, a]) for b in chosen] for a in chosen])
    # The ridge lets references be band-limited, or copies of each other.
    diagonal = np.diag(gram)
    np.fill_diagonal(gram, diagonal * (1 + 1e-12) + 1e-20 * diagonal.max())
    inner = lags[chosen, len(lags) :].transpose(0, 2, 1).reshape(len(gram), -1)
    factor = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray((solve_triangular(factor, inner, lower=True) ** 2).sum(axis=0))


def _blocks(
    references: ArrayLike, estimates: ArrayLike, axes: int
) -> Iterator[tuple[Array, Array]]:
    wanted, got = np.asarray(references), np.asarray(estimates)
    if wanted.shape != got.shape or wanted.ndim != axes or wanted.size == 0:
        layout = "[source, frame]" if axes == 2 else "[source, frame, channel]"
        raise OtoloopError(
            f"References and estimates must both be {layout}, not {wanted.shape} and {got.shape}."
        )
    wanted, got = np.atleast_3d(wanted, got)
    for start in range(0, wanted.shape[1], BLOCK):
        yield wanted[:, start : start + BLOCK], got[:, start : start + BLOCK]


def _pair(reference: ArrayLike, estimate: ArrayLike) -> tuple[Array, Array]:
    wanted, got = np.asarray(reference, np.float64), np.asarray(estimate, np.float64)
    if wanted.shape != got.shape:
        raise OtoloopError(f"The reference is {wanted.shape} but the estimate is {got.shape}.")
    if not wanted.any():
        raise OtoloopError("The reference is silent, so it has no score.")
    return wanted.ravel(), got.ravel()


def _ratio_db(wanted: Array, unwanted: Array) -> Array:
    """A silent estimate gets the lowest score, and a perfect one the highest."""
    ratio = np.maximum(wanted, 1e-300) / np.maximum(unwanted, 1e-100 * wanted + 1e-200)
    return np.asarray(np.clip(10 * np.log10(ratio), -LIMIT_DB, LIMIT_DB))
