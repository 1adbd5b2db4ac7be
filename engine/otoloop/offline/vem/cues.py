"""What a pair of microphones tells of direction, with no knowledge of where they are.

A direction is named by its delay between the two. How phase and level follow from that delay
depends on what lies between them, so several geometries are tried and the best fit is kept.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numba
import numpy as np

from otoloop.offline.noise import noise_power
from otoloop.offline.stft import Array
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.speech import speech_gains
from otoloop.offline.vem.transform import Transform, power, reverberation
from otoloop.offline.vem.whitening import mixed, whitening

CELL_MS = 0.025  # about 3° in front of a head
MIN_REACH_MS, HEAD_REACH_MS, MAX_REACH_MS = 0.08, 0.9, 3.0
BAND_HZ = 100, 7000
EMPTY = 1e-4  # of the power under 2 kHz: such a band has been filtered out, and casts no votes
SHADOWS = 0, 0.4, 0.8, 1.15
VOTING_S = 0.032
TOLERANCE = 0.16  # the mismatch, as 1 − cosine, at which a bin's vote is halved
SPILL = 0.5  # of the votes that another path has claimed at a cell
CLEAR = 0.6  # of the correlation in the clearest frames
NOISE_MARGIN = 3.0  # a bin votes from about this many times the steady noise's power
SPEECH_GAINS = 0.4, 0.6  # of the denoiser, between which a bin comes to vote


@dataclass(frozen=True)
class Fading:
    """Bins that are fading hold more of the room than of the talker, so they count for less."""

    reverberation_s: float
    ratio: float  # a vote is halved at this many times the power that such a room would leave
    votes: float  # the most that are cast in VOTING_S
    chance: float  # the evidence that echoes can still give in that time


# Without a head's shadow, echoes from all round pass for a talker in the middle.
USUAL_FADING, FREE_AIR_FADING = Fading(0.01, 0.3, 100, 1.0), Fading(1.0, 1.8, 170, 1.5)


@dataclass(frozen=True)
class Geometry:
    shadow: float = 0.0  # 0 in free air, about 1 for an adult's head
    balance: float = 0.0  # the second microphone's gain, in nepers
    is_panned: bool = False  # mixed by level alone, so that the delay is only a name

    @property
    def is_free_air(self) -> bool:
        return not (self.shadow or self.is_panned)

    def log_ratios(self, delays_ms: Array, frequencies_hz: Array) -> Array:
        """The logarithm of the second microphone's response over the first's: [..., frequency]."""
        khz = frequencies_hz / 1000
        detour = 1 + 0.6 * min(self.shadow, 1) / (1 + (khz / 0.9) ** 3)  # bass bends round a head
        slope = -2j * np.pi * khz * detour - 1.6 * self.shadow * khz**0.62
        if self.is_panned:
            slope = np.full_like(slope, -3.5)
        return np.asarray(delays_ms[..., None] * slope + self.balance, np.complex64)


@dataclass(frozen=True)
class Grid:
    """The directions that the first microphone and one other tell apart: a cell for each."""

    microphone: int
    geometry: Geometry
    delays_ms: Array
    cell_ms: float = CELL_MS

    def responses(self, frequencies_hz: Array) -> Array:
        halves = np.exp(self.geometry.log_ratios(self.delays_ms, frequencies_hz) / 2)
        return np.stack([1 / halves, halves], axis=1)


def fit_grid(transform: Transform, microphone: int) -> Grid:
    _, frequencies_hz, pair, weights = _voters(transform, microphone, USUAL_FADING)
    reach_ms = 1.2 * float(np.abs(clear_delays_ms(transform, microphone)).max())
    cells = round(np.clip(reach_ms, HEAD_REACH_MS, MAX_REACH_MS) / CELL_MS)
    delays_ms, some = np.arange(-cells, cells + 1) * CELL_MS, slice(None, None, 1 + len(pair) // 80)

    def fit(geometry: Geometry) -> float:
        expected = Grid(microphone, geometry, delays_ms).responses(frequencies_hz)
        return float(_votes(pair[some], expected, weights[some]).sum(1).max(1).sum())

    geometry = max(_geometries(pair, frequencies_hz), key=fit)
    zoom = min(max(2 * reach_ms, MIN_REACH_MS) / HEAD_REACH_MS, 1)
    zoom = zoom if geometry.is_free_air else 1
    return Grid(microphone, geometry, zoom * delays_ms, zoom * CELL_MS)


def widest_grid(transform: Transform) -> Grid:
    """Of the pair that hears the most difference between directions."""

    def width_ms(microphone: int) -> float:
        delays_ms = clear_delays_ms(transform, microphone)
        return float(delays_ms.std() + 0.3 * abs(delays_ms.mean()))

    return fit_grid(transform, max(range(1, transform.mixture.shape[1]), key=width_ms))


class Cues:
    """votes[frame, frequency, cell]: how well each bin fits each delay."""

    def __init__(self, transform: Transform, grid: Grid, in_noise: bool = False) -> None:
        """`in_noise`, only speech that stands above the steady noise casts votes."""
        fading = FREE_AIR_FADING if grid.geometry.is_free_air else USUAL_FADING
        self.band, self.frequencies_hz, pair, weights = _voters(transform, grid.microphone, fading)
        self.hop_s, self.power, self.chance = transform.hop_s, power(pair).sum(1), fading.chance
        if in_noise:
            noise = noise_power(power(transform.mixture).mean(1).T)[self.band, 0]
            clear = _above_noise(pair, self.power / (2 * noise + 1e-20))
            clear *= np.interp(speech_gains(transform, [0])[:, self.band], SPEECH_GAINS, (0, 1))
            weights *= clear / np.sqrt(clear.mean() + 0.05)  # chance grows as the votes' root
        # All directions look alike where one microphone is far louder than the other.
        balance = np.exp(np.array([[0], [-grid.geometry.balance]], np.float32))
        pair, expected = balance * pair, balance * grid.responses(self.frequencies_hz)
        if grid.cell_ms < CELL_MS:
            # Close microphones hear all directions nearly alike, until they are whitened.
            whiten, _ = whitening(pair)
            pair, expected = mixed(whiten, pair), mixed(whiten, expected)
        self.votes = _votes(pair, expected, weights)

    def along(self, cells: Array) -> Array:
        """The votes[frame, frequency] for a track."""
        return np.asarray(self.votes[np.arange(len(cells)), :, np.rint(cells).astype(int)])

    def evidence(self, claimed: Array, weights: Array | None = None) -> Array:
        """[frame, cell]: the weighted votes beyond what other talkers have claimed of each bin."""
        totals = np.zeros(self.votes.shape[::2], np.float32)
        weights = np.ones_like(claimed) if weights is None else weights
        _sum_votes(self.votes, claimed, np.ascontiguousarray(weights, np.float32), totals)
        return np.asarray(totals - np.median(totals, axis=1, keepdims=True))

    def left(self, claimed: Array, spill: Array | float = SPILL) -> Array:
        """The evidence for one more talker. The others' votes scatter, which is discounted."""
        left = self.evidence(claimed)
        return np.asarray(left - spill * np.maximum(self._unclaimed - left, 0))

    @cached_property
    def _unclaimed(self) -> Array:
        return self.evidence(np.zeros_like(self.power))


def vote_masks(votes: Array) -> Array:
    """From each talker's votes[talker, frame, frequency]."""
    return shares(votes**2 + 1e-12)


def clear_delays_ms(transform: Transform, microphone: int, first: int = 0) -> Array:
    """The delays in the frames where phase-transform correlation peaks best, less outliers."""
    x = transform.mixture[..., : np.searchsorted(transform.frequencies_hz, BAND_HZ[1])]
    cross = x[:, first] * x[:, microphone].conj()
    lags_ms = np.arange(-MAX_REACH_MS, MAX_REACH_MS, 2 * CELL_MS, dtype=np.float32)
    turns = np.outer(transform.frequencies_hz[: x.shape[2]] / 1000, lags_ms)
    correlation = (cross / (np.abs(cross) + 1e-9) @ np.exp(-2j * np.pi * turns)).real
    peaks = correlation.max(1)
    # With no room every frame is clear, and the better half could all be one talker's.
    least = min(np.median(peaks), CLEAR * np.percentile(peaks, 90))
    delays_ms = lags_ms[correlation.argmax(1)[peaks >= least]] * (peaks.max() > 0)
    return np.asarray(np.clip(delays_ms, *np.percentile(delays_ms, [5, 95])))


def _voters(
    transform: Transform, microphone: int, fading: Fading
) -> tuple[slice, Array, Array, Array]:
    """The band that votes, its frequencies, the pair's spectra there, and each bin's weight."""
    band = slice(*np.searchsorted(transform.frequencies_hz, BAND_HZ))
    frequencies_hz, pair = (
        transform.frequencies_hz[band],
        transform.mixture[:, [0, microphone], band],
    )
    now = power(pair).sum(1)
    room = fading.ratio * reverberation(now, transform.hop_s, fading.reverberation_s)
    levels = now.mean(0)
    is_empty = levels < EMPTY * np.median(levels[frequencies_hz < 2000])
    tilt = ~is_empty / (1 + frequencies_hz / 3000)
    weights = now / (now + room + 1e-9) * (fading.votes * tilt / tilt.sum())
    return band, frequencies_hz, pair, weights * (transform.hop_s / VOTING_S)


def _above_noise(pair: Array, ratios: Array) -> Array:
    """From 0 to 1. Noise has peaks too, so a bin from the noise's own direction must be louder."""
    points, is_noise = _sphere_points(pair), ratios[..., None] < NOISE_MARGIN
    usual = (points * is_noise).sum(0) / (is_noise.sum(0) + 1).astype(np.float32)
    likeness = TOLERANCE / (1 + TOLERANCE - (points * usual).sum(2))
    return np.asarray(np.clip(ratios / (NOISE_MARGIN * (0.7 + 2 * likeness)) - 1, 0, 1))


def _geometries(pair: Array, frequencies_hz: Array) -> list[Geometry]:
    """A head hardly shades the bass, so a difference there is in the microphones' gains."""
    first, second = power(pair[..., frequencies_hz < 300]).sum((0, 2)) + 1e-9
    balances = 0.0, float(np.log(second / first)) / 2
    spaced = [Geometry(shadow, balance) for shadow in SHADOWS for balance in balances]
    return [*spaced, Geometry(is_panned=True)]


def _votes(pair: Array, expected: Array, weights: Array) -> Array:
    votes = np.empty((*weights.shape, len(expected)), np.float32)
    points = _sphere_points(expected).transpose(1, 2, 0).copy()
    np.matmul(_sphere_points(pair).swapaxes(0, 1), points, out=votes.swapaxes(0, 1))
    np.subtract(1 + TOLERANCE, votes, out=votes)
    return np.asarray(np.divide(TOLERANCE * weights[..., None], votes, out=votes))


def _sphere_points(pairs: Array) -> Array:
    """Level and phase differences as unit vectors, whose dot product measures likeness."""
    first, second = pairs.swapaxes(0, 1)
    cross, total = 2 * second * first.conj(), power(first) + power(second) + 1e-20
    parts = [power(first) - power(second), cross.real, cross.imag]
    return np.asarray(np.stack(parts, axis=-1) / total[..., None])


@numba.njit(cache=True, nogil=True, fastmath=True)
def _sum_votes(votes: Any, claimed: Any, weights: Any, totals: Any) -> None:
    frames, bins, cells = votes.shape
    for t in range(frames):
        for f in range(bins):
            taken, weight = claimed[t, f], weights[t, f]
            for cell in range(cells):
                excess = weight * votes[t, f, cell] - taken
                totals[t, cell] += excess if excess > 0 else np.float32(0)
