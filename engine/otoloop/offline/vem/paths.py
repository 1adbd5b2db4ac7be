"""The best smooth path through evidence[frame, cell], by Viterbi over place and velocity."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from otoloop.offline.stft import Array

SUBCELLS = 4  # places to a cell, so that slow movement has a velocity too


@dataclass(frozen=True)
class Motion:
    """What movement costs, in units of evidence. Velocities are in places a step."""

    step_frames: int
    top_speed: int
    acceleration_cost: float
    turn_cost: float  # the most that any change of velocity costs
    speed_cost: float

    def best_path(self, evidence: Array) -> Array:
        """The cell at each step."""
        frames, cells = evidence.shape
        pooled = np.add.reduceat(evidence, np.arange(0, frames, self.step_frames))
        places = np.arange((cells - 1) * SUBCELLS + 1) / SUBCELLS
        gains = pooled @ np.maximum(1 - np.abs(places - np.arange(cells)[:, None]), 0)
        velocities = np.arange(-self.top_speed, self.top_speed + 1)
        scores = np.full((len(gains), len(velocities), len(places)), -1e30, np.float32)
        costs = np.array([self.acceleration_cost, self.turn_cost, self.speed_cost], np.float32)
        _score_paths(gains.astype(np.float32), costs, scores, np.zeros_like(scores[0]))
        changes = self._change_costs(velocities - velocities[:, None])
        velocity, place = np.unravel_index(scores[-1].argmax(), scores[-1].shape)
        path = [place]
        for earlier in scores[-2::-1]:
            path.append(path[-1] - velocities[velocity])
            velocity = (earlier[:, path[-1]] - changes[velocity]).argmax()
        return np.asarray(places[path[::-1]])

    def cost(self, path: Array) -> float:
        velocities = np.diff(path) * SUBCELLS
        changes = self._change_costs(np.diff(velocities))
        return float(changes.sum() + self.speed_cost * np.abs(velocities).sum())

    def by_frame(self, path: Array, frames: int) -> Array:
        centres = (np.arange(len(path)) + 0.5) * self.step_frames - 0.5
        return np.asarray(np.interp(np.arange(frames), centres, path))

    def _change_costs(self, changes: Array) -> Array:
        return np.asarray(np.minimum(self.acceleration_cost * np.abs(changes), self.turn_cost))


@numba.njit(cache=True, fastmath=True)
def _score_paths(gains: Any, costs: Any, scores: Any, leaving: Any) -> None:
    """scores[step, velocity, place] of the best path that arrives so. Changes of velocity cost a
    capped distance, so two sweeps and a maximum stand for all pairs of velocities."""
    steps, velocities, places = scores.shape
    acceleration, turn = costs[0], costs[1]
    for t in range(steps):
        for v in range(velocities):
            shift = v - velocities // 2 if t else 0
            first, cost = max(shift, 0), costs[2] * np.float32(abs(shift))
            new, old, gain = scores[t, v, first:], leaving[v, first - shift :], gains[t, first:]
            for p in range(places - abs(shift)):
                new[p] = old[p] + gain[p] - cost
        best = gains[t]  # its gains are spent, so the row is free
        for v in range(velocities):
            for p in range(places):
                best[p] = max(best[p], scores[t, v, p]) if v else scores[t, v, p]
        for v in range(velocities):
            for p in range(places):
                leaving[v, p] = max(scores[t, v, p], best[p] - turn)
        for v in range(1, velocities):
            _relax(leaving[v], leaving[v - 1], acceleration)
        for v in range(velocities - 1, 0, -1):
            _relax(leaving[v - 1], leaving[v], acceleration)


@numba.njit(fastmath=True, inline="always")
def _relax(scores: Any, neighbours: Any, cost: Any) -> None:
    for p in range(len(scores)):
        scores[p] = max(scores[p], neighbours[p] - cost)
