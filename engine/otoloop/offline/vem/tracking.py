"""Where each source is in every frame: from masks if there are guides, or else blind."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import Cues, Geometry, clear_delays_ms
from otoloop.offline.vem.paths import Motion
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.transform import Transform, power
from otoloop.offline.vem.voices import voices_of

BLIND_WINDOW_MS = 64
BLIND_MOTION = Motion(3, top_speed=24, acceleration_cost=2, turn_cost=24, speed_cost=0.04)
CHANCE_EVIDENCE = 0.6  # what a direction with no talker gathers in a frame
VOTE_WEIGHT, VOICE_WEIGHT = 0.5, 4.0  # against the cost of motion, in judging a meeting
MEETING_CELLS, MEETING_STEPS = 5, 3


@dataclass(frozen=True)
class Tracks:
    delays_ms: Array  # [frame, source], from the first microphone to `microphone`
    cell_ms: float  # how finely they are resolved
    microphone: int
    geometry: Geometry
    log_filters: Array  # [frame, source, microphone, frequency]

    def filters(self) -> Array:
        filters = np.exp(self.log_filters)
        return np.asarray(filters / np.sqrt(power(filters).sum(2, keepdims=True)))


def track(transform: Transform, sources: int, masks: Array | None = None) -> Tracks:
    """Blind, the pair that hears the most movement finds the masks for the other pairs."""
    frames, microphones, bins = transform.mixture.shape
    heard = transform.with_window(BLIND_WINDOW_MS) if masks is None else transform
    others = list(range(1, microphones))
    if microphones > 2:
        others.sort(key=lambda microphone: -clear_delays_ms(heard, microphone).std())
    log_filters = np.zeros((frames, sources, microphones, bins), np.complex64)
    for microphone in others:
        cues = Cues(heard, microphone)
        if masks is None:
            cells = _Search(cues).find(sources)
            masks = np.ones((sources, *heard.mixture.shape[::2]), np.float32)
            masks[..., cues.band] = _masks(np.array([cues.along(row) for row in cells]))
        else:
            cells = _follow(cues, masks[..., cues.band])
        cells = np.array([np.interp(transform.times_s, heard.times_s, row) for row in cells])
        delays_ms = cues.delays_ms[0] + cues.cell_ms * cells.T
        ratios = cues.geometry.log_ratios(delays_ms, transform.frequencies_hz)
        log_filters[:, :, microphone] = ratios
        if microphone == others[0]:
            tracks = Tracks(delays_ms, cues.cell_ms, microphone, cues.geometry, log_filters)
    log_filters -= log_filters.mean(2, keepdims=True)
    return tracks


def _follow(cues: Cues, masks: Array) -> Array:
    """Twice round, so that a source whose mask leaks gives way to the one that it leaks from."""
    motion = Motion(
        max(1, round(0.064 / cues.hop_s)),
        top_speed=32,
        acceleration_cost=0.1,
        turn_cost=2,
        speed_cost=0.02,
    )
    weights = masks**2
    claims, cells = np.zeros_like(weights), np.zeros(masks.shape[:2])
    for source in [*range(len(masks))] * 2:
        claims[source] = 0
        path = motion.best_path(cues.evidence(claims.max(0), weights[source]))
        cells[source] = motion.by_frame(path, masks.shape[1])
        claims[source] = cues.along(cells[source]) * weights[source]
    return cells


def _masks(votes: Array) -> Array:
    return shares(votes**2 + 1e-12)


class _Search:
    """Each path in turn takes the votes that the others leave. Where two meet, that cannot tell
    a crossing from a near miss, so both are tried, and judged by smoothness and by voice."""

    def __init__(self, cues: Cues) -> None:
        self.cues, self.frames = cues, len(cues.votes)

    def find(self, count: int) -> Array:
        paths: list[Array] = []
        for _ in range(count):
            paths.append(BLIND_MOTION.best_path(self._evidence(paths)))
        for _ in range(count):
            paths = [*paths[1:], BLIND_MOTION.best_path(self._evidence(paths[1:]))]
        for _ in range(2):
            paths, before = self._untangled(paths), paths
            if paths is before:
                break
        paths.sort(key=lambda path: -path[: 1 + len(path) // 8].mean())
        return np.array([self._cells(path) for path in paths])

    def _untangled(self, paths: list[Array]) -> list[Array]:
        best = self._score(paths)
        for step in range(1, len(paths[0]) - 1):
            for pair in combinations(range(len(paths)), 2):
                if _meet(paths[pair[0]] - paths[pair[1]], step):
                    trial = self._swapped(paths, pair, step)
                    score = self._score(trial)
                    if score > best + 0.01:
                        paths, best = trial, score
        return paths

    def _swapped(self, paths: list[Array], pair: tuple[int, int], step: int) -> list[Array]:
        """Exchange two paths from `step` on, and let each find its way through the join."""
        trial = list(paths)
        for one, other in (pair, pair[::-1]):
            trial[one] = np.concatenate([paths[one][:step], paths[other][step:]])
        steps = np.arange(self.frames)[:, None] / BLIND_MOTION.step_frames
        is_far = np.abs(steps - step) > 2 * MEETING_STEPS
        for one in pair:
            evidence = self._evidence(trial[:one] + trial[one + 1 :])
            strays = np.abs(np.arange(evidence.shape[1]) - self._cells(trial[one])[:, None]) > 3
            trial[one] = BLIND_MOTION.best_path(evidence - 4 * (is_far & strays))
        return trial

    def _score(self, paths: list[Array]) -> float:
        votes = np.array([self.cues.along(self._cells(path)) for path in paths])
        voices = voices_of(_masks(votes), self.cues.power, self.cues.frequencies_hz)
        fit = VOTE_WEIGHT * votes.max(0).sum() + VOICE_WEIGHT * voices.likeness(voices).trace()
        return float(fit - sum(map(BLIND_MOTION.cost, paths)))

    def _evidence(self, others: list[Array]) -> Array:
        claimed = np.zeros_like(self.cues.power)
        for path in others:
            np.maximum(claimed, self.cues.along(self._cells(path)), out=claimed)
        excess = np.maximum(self.cues.evidence(claimed) - CHANCE_EVIDENCE, 0)
        return np.asarray(15 * np.log1p(excess / 15))  # no one frame outweighs many

    def _cells(self, path: Array) -> Array:
        return BLIND_MOTION.by_frame(path, self.frames)


def _meet(gaps: Array, step: int) -> bool:
    start = max(0, step - MEETING_STEPS)
    is_closest = start + np.abs(gaps[start : step + MEETING_STEPS + 1]).argmin() == step
    crosses = gaps[step - 1] * gaps[step + 1] <= 0
    return bool(is_closest and (crosses or abs(gaps[step]) <= MEETING_CELLS))
