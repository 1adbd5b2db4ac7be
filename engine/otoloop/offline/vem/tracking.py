"""Where each source is in every frame: from masks if there are guides, or else blind."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import Cues, Geometry, clear_delays_ms
from otoloop.offline.vem.paths import Motion
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.transform import Transform, power, smoothed
from otoloop.offline.vem.voices import voices_of

BLIND_WINDOW_MS = 64
BLIND_MOTION = Motion(3, top_speed=24, acceleration_cost=2, turn_cost=24, speed_cost=0.04)
CHANCE_EVIDENCE = 0.6  # what a direction with no talker gathers in a frame
SPILL = 0.5  # of the votes that another path has claimed at a cell
PRESENT_EVIDENCE, PRESENCE_FRAMES = 0.5, 28  # a frame's evidence, averaged over about 2 s
SURE_PRESENCE = 0.4
VOTE_WEIGHT, VOICE_WEIGHT = 0.5, 4.0  # against the cost of motion, in judging a meeting
MEETING_CELLS, MEETING_STEPS = 5, 3


@dataclass(frozen=True)
class Tracks:
    delays_ms: Array  # [frame, source], from the first microphone to `microphone`
    cell_ms: float  # how finely they are resolved
    microphone: int
    geometry: Geometry
    log_filters: Array  # [frame, source, microphone, frequency]
    presence: Array  # [source, frame]: near 0 through a long silence, and otherwise 1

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
    presence = np.ones((sources, frames), np.float32)

    def retimed(rows: Array) -> Array:
        return np.array([np.interp(transform.times_s, heard.times_s, x) for x in rows], np.float32)

    for microphone in others:
        cues = Cues(heard, microphone)
        if masks is None:
            cells, presence = _Search(cues).find(sources)
            presence = retimed(presence)
            masks = np.ones((sources, *heard.mixture.shape[::2]), np.float32)
            masks[..., cues.band] = _masks(np.array([cues.along(row) for row in cells]))
        else:
            cells = _follow(cues, masks[..., cues.band])
        delays_ms = cues.delays_ms[0] + cues.cell_ms * retimed(cells).T
        ratios = cues.geometry.log_ratios(delays_ms, transform.frequencies_hz)
        log_filters[:, :, microphone] = ratios
        if microphone == others[0]:
            tracks = Tracks(
                delays_ms, cues.cell_ms, microphone, cues.geometry, log_filters, presence
            )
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
        self._spill = np.full((self.frames, 1), SPILL, np.float32)
        self._unclaimed = cues.evidence(np.zeros_like(cues.power))

    def find(self, count: int) -> tuple[Array, Array]:
        """The cells, and from 0 to 1 how sure it is that someone speaks there: [path, frame]."""
        # A talker's votes scatter, which tempts an idle path to walk beside them. Discounting
        # that spill also hides talkers who are close, so it is kept only for long silences.
        self._spill[self._presence(self._first_paths(count)).min(0) > SURE_PRESENCE] = 0
        paths = self._first_paths(count)
        for _ in range(2):
            paths, before = self._untangled(paths), paths
            if paths is before:
                break
        paths.sort(key=lambda path: -path[: 1 + len(path) // 8].mean())
        return np.array([self._cells(path) for path in paths]), self._presence(paths) ** 2

    def _first_paths(self, count: int) -> list[Array]:
        paths: list[Array] = []
        for _ in range(2 * count):
            others = paths[1 - count :]
            paths = [*others, BLIND_MOTION.best_path(self._evidence(others))]
        return paths

    def _presence(self, paths: list[Array]) -> Array:
        heard = []
        for one, path in enumerate(paths):
            evidence = self._evidence(paths[:one] + paths[one + 1 :])
            heard.append(evidence[np.arange(self.frames), np.rint(self._cells(path)).astype(int)])
        presence = smoothed(np.array(heard), PRESENCE_FRAMES) / PRESENT_EVIDENCE
        return np.asarray(np.clip(presence, 0.03, 1))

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
        left = self.cues.evidence(claimed)
        spill = self._spill * np.maximum(self._unclaimed - left, 0)
        excess = np.maximum(left - spill - CHANCE_EVIDENCE, 0)
        return np.asarray(15 * np.log1p(excess / 15))  # no one frame outweighs many

    def _cells(self, path: Array) -> Array:
        return BLIND_MOTION.by_frame(path, self.frames)


def _meet(gaps: Array, step: int) -> bool:
    start = max(0, step - MEETING_STEPS)
    is_closest = start + np.abs(gaps[start : step + MEETING_STEPS + 1]).argmin() == step
    crosses = gaps[step - 1] * gaps[step + 1] <= 0
    return bool(is_closest and (crosses or abs(gaps[step]) <= MEETING_CELLS))
