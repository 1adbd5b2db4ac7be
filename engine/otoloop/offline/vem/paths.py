"""The best smooth path through evidence[frame, cell], by Viterbi over place and velocity."""

from dataclasses import dataclass
from typing import Any

import numba
import numpy as np

from otoloop.offline.stft import Array

SUBCELLS = 4  # places to a cell, so that slow movement has a velocity too
NEVER = 1e30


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
        scores, _ = self._scores(evidence, NEVER)
        return self._traced(scores, np.full(len(scores), -np.inf))

    def best_stretches(self, evidence: Array, start_cost: float) -> list[tuple[int, Array]]:
        """Paths that may start and stop anywhere, one at a time: its first step and cells."""
        scores, ended = self._scores(evidence, start_cost)
        stretches, stop = [], len(scores)
        while stop and ended[stop - 1] > 0:
            stop = 1 + int(ended[:stop].argmax())
            path = self._traced(scores[:stop], ended[:stop] - start_cost)
            stop -= len(path)
            stretches.append((stop, path))
        return stretches[::-1]

    def _scores(self, evidence: Array, start_cost: float) -> tuple[Array, Array]:
        frames, cells = evidence.shape
        pooled = np.add.reduceat(evidence, np.arange(0, frames, self.step_frames))
        places = np.arange((cells - 1) * SUBCELLS + 1) / SUBCELLS
        gains = pooled @ np.maximum(1 - np.abs(places - np.arange(cells)[:, None]), 0)
        scores = np.full((len(gains), 2 * self.top_speed + 1, len(places)), -NEVER, np.float32)
        costs = [self.acceleration_cost, self.turn_cost, self.speed_cost, start_cost]
        leaving = np.full_like(scores[0], -start_cost if start_cost < NEVER else 0)
        ended = np.zeros(len(gains), np.float32)
        _score_paths(gains.astype(np.float32), np.array(costs, np.float32), scores, leaving, ended)
        return scores, ended

    def _traced(self, scores: Array, fresh: Array) -> Array:
        """Back from the best end, to where a new start after fresh[step] was the better way in."""
        velocities = np.arange(-self.top_speed, self.top_speed + 1)
        changes = self._change_costs(velocities - velocities[:, None])
        velocity, place = np.unravel_index(scores[-1].argmax(), scores[-1].shape)
        path = [place]
        for earlier, start in zip(scores[-2::-1], fresh[-2::-1], strict=True):
            place = path[-1] - velocities[velocity]
            arrivals = earlier[:, place] - changes[velocity]
            velocity = arrivals.argmax()
            if arrivals[velocity] < start:
                break
            path.append(place)
        return np.asarray(np.array(path[::-1]) / SUBCELLS)

    def cost(self, path: Array) -> float:
        velocities = np.diff(path) * SUBCELLS
        changes = self._change_costs(np.diff(velocities))
        return float(changes.sum() + self.speed_cost * np.abs(velocities).sum())

    def by_frame(self, path: Array, frames: int) -> Array:
        centres = (np.arange(len(path)) + 0.5) * self.step_frames - 0.5
        return np.asarray(np.interp(np.arange(frames), centres, path))

    def _change_costs(self, changes: Array) -> Array:
        return np.asarray(np.minimum(self.acceleration_cost * np.abs(changes), self.turn_cost))


@numba.njit(cache=True, nogil=True, fastmath=True)
def _score_paths(gains: Any, costs: Any, scores: Any, leaving: Any, ended: Any) -> None:
    """scores[step, velocity, place] of the best path that arrives so. Changes of velocity cost a
    capped distance, so two sweeps and a maximum stand for all pairs of velocities. ended[step] is
    the best score of paths that have stopped by then."""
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
        ended[t] = ended[max(t - 1, 0)]
        for p in range(places):
            ended[t] = max(ended[t], best[p])
        fresh = ended[t] - costs[3]
        for v in range(velocities):
            for p in range(places):
                leaving[v, p] = max(scores[t, v, p], best[p] - turn, fresh)
        for v in range(1, velocities):
            _relax(leaving[v], leaving[v - 1], acceleration)
        for v in range(velocities - 1, 0, -1):
            _relax(leaving[v - 1], leaving[v], acceleration)


@numba.njit(fastmath=True, inline="always")
def _relax(scores: Any, neighbours: Any, cost: Any) -> None:
    for p in range(len(scores)):
        scores[p] = max(scores[p], neighbours[p] - cost)
