"""Whole paths through a stretch in which several people talk at once."""

from itertools import combinations

import numpy as np

from otoloop.offline.stft import Array
from otoloop.offline.vem.cues import SPILL, Cues, vote_masks
from otoloop.offline.vem.paths import Motion
from otoloop.offline.vem.transform import smoothed
from otoloop.offline.vem.voices import voices_of

BLIND_MOTION = Motion(3, top_speed=24, acceleration_cost=2, turn_cost=24, speed_cost=0.04)
CHANCE_EVIDENCE = 0.6  # what a direction with no talker gathers in a frame
PRESENT_EVIDENCE, PRESENCE_FRAMES = 0.5, 28  # a frame's evidence, averaged over about 2 s
SPEAKING_EVIDENCE, SYLLABLES_FRAMES = 0.8, 8
SURE_PRESENCE = 0.4
VOTE_WEIGHT, VOICE_WEIGHT = 0.5, 4.0  # against the cost of motion, in judging a meeting
MEETING_CELLS, MEETING_STEPS = 5, 3


class Search:
    """Each path in turn takes the votes that the others leave. Where two meet, that cannot tell
    a crossing from a near miss, so both are tried, and judged by smoothness and by voice."""

    def __init__(self, cues: Cues) -> None:
        self.cues, self.frames = cues, len(cues.votes)
        self._spill = np.full((self.frames, 1), SPILL, np.float32)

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
        return np.array([self._cells(path) for path in paths]), self._presence(paths) ** 2

    def crowding(self) -> float:
        """The share of the time with speech in which two talk at once."""
        heard = smoothed(self._heard(self._first_paths(2)), SYLLABLES_FRAMES) > SPEAKING_EVIDENCE
        return float(heard.all(0).sum() / max(int(heard.any(0).sum()), 1))

    def unexplained(self, count: int) -> float:
        """The evidence a frame that `count` paths leave for one more."""
        evidence = self._evidence(self._first_paths(count))
        path = BLIND_MOTION.best_path(evidence)
        return float(self._along(evidence, path).mean() - BLIND_MOTION.cost(path) / self.frames)

    def _first_paths(self, count: int) -> list[Array]:
        paths: list[Array] = []
        for _ in range(2 * count):
            others = paths[1 - count :]
            paths = [*others, BLIND_MOTION.best_path(self._evidence(others))]
        return paths

    def _presence(self, paths: list[Array]) -> Array:
        presence = smoothed(self._heard(paths), PRESENCE_FRAMES) / PRESENT_EVIDENCE
        return np.asarray(np.clip(presence, 0.03, 1))

    def _heard(self, paths: list[Array]) -> Array:
        heard = []
        for one, path in enumerate(paths):
            evidence = self._evidence(paths[:one] + paths[one + 1 :])
            heard.append(self._along(evidence, path))
        return np.array(heard)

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
        voices = voices_of(vote_masks(votes), self.cues.power, self.cues.frequencies_hz)
        fit = (
            VOTE_WEIGHT * votes.max(0).sum()
            + VOICE_WEIGHT * voices.likeness(voices, voices).trace()
        )
        return float(fit - sum(map(BLIND_MOTION.cost, paths)))

    def _evidence(self, others: list[Array]) -> Array:
        claimed = np.zeros_like(self.cues.power)
        for path in others:
            np.maximum(claimed, self.cues.along(self._cells(path)), out=claimed)
        excess = np.maximum(self.cues.left(claimed, self._spill) - CHANCE_EVIDENCE, 0)
        return np.asarray(15 * np.log1p(excess / 15))  # no one frame outweighs many

    def _along(self, evidence: Array, path: Array) -> Array:
        return np.asarray(evidence[np.arange(self.frames), np.rint(self._cells(path)).astype(int)])

    def _cells(self, path: Array) -> Array:
        return BLIND_MOTION.by_frame(path, self.frames)


def _meet(gaps: Array, step: int) -> bool:
    start = max(0, step - MEETING_STEPS)
    is_closest = start + np.abs(gaps[start : step + MEETING_STEPS + 1]).argmin() == step
    crosses = gaps[step - 1] * gaps[step + 1] <= 0
    return bool(is_closest and (crosses or abs(gaps[step]) <= MEETING_CELLS))
