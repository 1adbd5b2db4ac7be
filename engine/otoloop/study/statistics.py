"""Means with confidence intervals, for runs that share sounds, paths and listeners."""

from collections.abc import Hashable, Sequence
from itertools import combinations
from math import inf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

CONFIDENCE = 0.95

Floats = NDArray[np.float64]
Factor = Sequence[Hashable]  # each run's sound, or its path, and so on


class Estimate(NamedTuple):
    mean: float
    low: float | None  # the ends of the confidence interval; None for a single run
    high: float | None

    @property
    def half_width(self) -> float | None:
        return None if self.low is None or self.high is None else (self.high - self.low) / 2

    def format(self, digits: int) -> str:
        mean, *ends = (f"{x:z.{digits}f}" for x in self if x is not None)
        return f"{mean} [{', '.join(ends)}]" if self.half_width else mean


def estimate(
    values: Sequence[float], *factors: Factor, bounds: tuple[float, float] = (-inf, inf)
) -> Estimate:
    """Between `bounds`, the interval is taken on a log or logit scale, so that it cannot leave
    them, and leans away from the nearer as the mean's own error does."""
    mean, (lowest, highest) = float(np.mean(values)), bounds
    if len(values) < 2:
        return Estimate(mean, None, None)
    width = float(half_width(values, *factors))
    above, below = mean - lowest, highest - mean
    if above == below == inf:
        return Estimate(mean, mean - width, mean + width)
    if min(above, below) <= 0 or not width:
        return Estimate(mean, mean, mean)
    odds = np.exp(np.array([-1, 1]) * min(width * (1 / above + 1 / below), 100))
    if below == inf:
        low, high = lowest + above * odds
    else:
        low, high = lowest + (highest - lowest) / (1 + below / above / odds)
    return Estimate(mean, min(float(low), mean), max(float(high), mean))


def half_width(values: ArrayLike, *factors: Factor) -> Floats:
    """Of Student's interval for the mean of values[run, ...].

    Twenty talkers on five ears are not a hundred independent runs. So the variance is clustered by
    every factor that varies, with Satterthwaite's degrees of freedom. Where none does, the runs
    differ by their seeds and count singly.
    """
    from scipy.special import stdtrit

    values = np.asarray(values, float)
    deviations, runs = values - values.mean(axis=0), len(values)

    def clustered(*ways: Factor) -> Any:
        places: dict[Hashable, int] = {}
        index = [places.setdefault(labels, len(places)) for labels in zip(*ways, strict=True)]
        sums = np.zeros((len(places), *deviations.shape[1:]))
        np.add.at(sums, index, deviations)
        return (sums**2).sum(axis=0) / runs**2 * len(sums) / max(len(sums) - 1, 1)

    ways = [factor for factor in factors if len(set(factor)) > 1] or [range(runs)]
    variances, freedoms = list(map(clustered, ways)), [max(len(set(x)) - 1, 1) for x in ways]
    jointly = sum(  # what two factors share would otherwise count twice
        (-1) ** (size + 1) * clustered(*some)
        for size in range(1, len(ways) + 1)
        for some in combinations(ways, size)
    )
    variance = np.max([jointly, *variances], axis=0)
    spread = sum(v**2 / freedom for v, freedom in zip(variances, freedoms, strict=True))
    freedom = np.fmax(variance**2 / np.maximum(spread, 1e-300), min(freedoms))
    return np.asarray(stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance))
