"""A first pass over a whole recording: how many talk, when and where, and in what noise."""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from otoloop.offline.noise import steady_share
from otoloop.offline.pieces import spans_of
from otoloop.offline.processor import Plan
from otoloop.offline.signals import Signal
from otoloop.offline.stft import Array
from otoloop.offline.threads import in_threads
from otoloop.offline.vem.cues import Cues, Grid, widest_grid
from otoloop.offline.vem.depth import Depths, close_pairs
from otoloop.offline.vem.kernels import BLAS_THREADS
from otoloop.offline.vem.search import Search
from otoloop.offline.vem.talkers import assign
from otoloop.offline.vem.transform import Transform, power
from otoloop.offline.vem.turns import WINDOW_MS, Turn, find_turns, is_still
from otoloop.sound import Samples

OVERLAP_S = 2.5
EXCERPTS = 12
# Of the time with speech: where two voices take more, turns would be fragments. A crowd tends to
# go on, so after one, less will do.
CROWDED, STILL_CROWDED = 0.7, 0.55
AUDIBLE = 10 ** (-25 / 10)  # of the power: less steady noise than this stays with the talkers
FAINT = 1e-5  # votes ignore level, so in a pause even this much noise would pass for a talker
FADE_S, ABSENT = 0.1, 1e-6  # presence falls by e in this time outside a turn, down to this
SEAT_CELLS, SEATED_SHARE = 2.0, 0.9
READY_S = 0.3  # a talker who moved in silence is taken to arrive this long before speaking


@dataclass(frozen=True)
class Talker:
    times_s: Array  # of the frames in which they speak
    cells: Array
    presence: Array

    def at(self, times_s: Array) -> tuple[Array, Array]:
        """Their cell and their presence. In silence they rest where they last spoke."""
        after = np.minimum(np.searchsorted(self.times_s, times_s), len(self.times_s) - 1)
        before = np.maximum(after - 1, 0)
        since_s, until_s = np.abs(times_s - self.times_s[[before, after]])
        nearest = np.where(until_s < np.minimum(since_s, READY_S), after, before)
        nearest[times_s > self.times_s[-1]] = -1
        silence_s = np.maximum(np.minimum(since_s, until_s) - FADE_S, 0)
        return self.cells[nearest], self.presence[nearest] * np.exp(-silence_s / FADE_S) + ABSENT


@dataclass(frozen=True)
class Survey:
    grid: Grid
    talkers: list[Talker]
    is_noisy: bool

    def at(self, times_s: Array) -> tuple[Array, Array]:
        """The cells and the presence, each [talker, time]."""
        cells, presence = np.array([x.at(times_s) for x in self.talkers], np.float32).swapaxes(0, 1)
        return cells, presence

    def is_still(self, from_s: float, to_s: float) -> bool:
        """Whether nearly all that is said between these times is said from one place a talker."""
        spoken = [x.cells[(from_s <= x.times_s) & (x.times_s <= to_s)] for x in self.talkers]
        strays = [np.abs(cells - np.median(cells)) for cells in spoken if len(cells)]
        return all(np.quantile(cells, SEATED_SHARE) <= SEAT_CELLS for cells in strays)


def survey(recording: Signal, rate_hz: int, piece_s: float, most: int, is_known: bool) -> Survey:
    """There are `most` talkers if that `is_known`, and otherwise from one to that many."""
    excerpts = Transform(_excerpts(recording, rate_hz, piece_s), rate_hz, WINDOW_MS)
    with threadpool_limits(BLAS_THREADS):
        grid, pairs = widest_grid(excerpts), close_pairs(excerpts)
    spans, overlap = spans_of(recording, Plan(rate_hz, piece_s, OVERLAP_S))

    def heard(span: tuple[int, int]) -> Transform:
        return Transform(recording.read(*span, rate_hz), rate_hz, WINDOW_MS)

    def searched(index: int) -> tuple[Search, float, Depths, Array]:
        transform = heard(spans[index])
        in_noise = max(noise_shares[max(index - 1, 0) : index + 2]) > FAINT
        search = Search(cues := Cues(transform, grid, in_noise))
        return search, search.crowding(), Depths(transform, cues, pairs), transform.times_s

    noise_shares, levels = zip(*in_threads(lambda span: _noise(heard(span)), spans), strict=True)
    searches = in_threads(searched, range(len(spans)), BLAS_THREADS)
    turns, is_crowded = [], False
    for (start, stop), (search, crowding, depths, offsets_s) in zip(spans, searches, strict=True):
        times_s = start / recording.rate_hz + offsets_s
        kept = (start == 0) | (times_s >= (start + overlap / 2) / recording.rate_hz)
        kept &= (stop == recording.frames) | (times_s < (stop - overlap / 2) / recording.rate_hz)
        is_crowded = crowding > (STILL_CROWDED if is_crowded else CROWDED)
        turns += find_turns(search, is_crowded, depths, times_s, kept, most, is_known)
    talkers = sorted(
        map(_talker, assign(turns, most, is_known)), key=lambda x: -x.cells[:32].mean()
    )
    is_noisy = bool(np.average(noise_shares, weights=levels) > AUDIBLE)
    unheard = Talker(np.zeros(1), np.full(1, len(grid.delays_ms) // 2), np.zeros(1))
    return Survey(grid, talkers + [unheard] * ((most if is_known else 1) - len(talkers)), is_noisy)


def _noise(transform: Transform) -> tuple[float, float]:
    """The share of the power that is steady noise or DC, and that power."""
    level = float(np.square(transform.samples, dtype=float).mean()) + 1e-100
    dc_share = float(np.square(transform.samples.mean(0, dtype=float)).mean()) / level
    has_dc = dc_share > AUDIBLE and len(transform.samples) >= transform.rate_hz
    return max(steady_share(power(transform.mixture).mean(1).T), has_dc * dc_share), level


def _excerpts(recording: Signal, rate_hz: int, seconds: float) -> Samples:
    """Loud moments from all through the recording, so that every talker's direction is heard."""
    if recording.seconds <= seconds:
        return recording.read(rate_hz=rate_hz)
    size = int(seconds * recording.rate_hz / EXCERPTS)
    starts = np.arange(recording.frames // size) * size
    chosen = [
        max(part.tolist(), key=lambda start: float(recording.read(start, start + size).std()))
        for part in np.array_split(starts, EXCERPTS)
    ]
    return np.concatenate([recording.read(start, start + size, rate_hz) for start in chosen])


def _talker(turns: list[Turn]) -> Talker:
    """Turns that one place explains as well as their own paths do are all put at that place."""
    stays: list[list[Turn]] = []
    for turn in turns:
        if (
            stays
            and turn.speed == stays[-1][-1].speed == 0
            and is_still(*_pooled([*stays[-1], turn]))
        ):
            stays[-1].append(turn)
        else:
            stays.append([turn])
    cells = [
        turn.cells if turn.speed else np.full(len(turn.cells), _peak(_pooled(stay)[1]))
        for stay in stays
        for turn in stay
    ]
    times_s, presence = [turn.times_s for turn in turns], [turn.presence for turn in turns]
    order = np.concatenate(times_s).argsort()
    return Talker(*(np.concatenate(x)[order] for x in (times_s, cells, presence)))


def _pooled(turns: list[Turn]) -> tuple[float, Array]:
    return sum(turn.evidence for turn in turns), np.sum([turn.if_still for turn in turns], axis=0)


def _peak(values: Array) -> float:
    """Between cells, by a parabola."""
    top = int(values.argmax())
    left, middle, right = np.pad(values, 1, "reflect")[top : top + 3]
    return float(top + (right - left) / (4 * middle - 2 * left - 2 * right + 1e-9))
