"""Means with confidence intervals, for runs that share sounds and paths."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    mean: float
    half_width: float | None  # of the confidence interval; None for a single run

    def format(self, digits: int) -> str:
        spread = "" if self.half_width is None else f" ± {self.half_width:.{digits}f}"
        return f"{self.mean:z.{digits}f}{spread}"


def estimate(
    values: Sequence[float], sounds: Sequence[Hashable], paths: Sequence[Hashable]
) -> Estimate:
    """Twenty talkers on five ears are not a hundred independent runs. So the variance is clustered
    by sound and by path, with Satterthwaite's degrees of freedom.
    Where neither varies, the runs differ by their seeds and count singly."""
    from scipy.special import stdtrit

    deviations = np.asarray(values, float) - np.mean(values)

    def clustered(labels: Sequence[Hashable]) -> tuple[float, int]:
        places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
        sums = np.bincount([places[label] for label in labels], deviations)
        return sums @ sums / len(values) ** 2 * len(sums) / max(len(sums) - 1, 1), len(sums)

    ways = [way for way in map(clustered, (sounds, paths)) if way[1] > 1]
    variances, counts = zip(*ways or [clustered(range(len(values)))], strict=True)
    shared = clustered(list(zip(sounds, paths, strict=True)))[0] if len(ways) == 2 else 0
    variance = max(sum(variances) - shared, *variances)
    spread = sum(v**2 / max(count - 1, 1) for v, count in zip(variances, counts, strict=True))
    freedom = max(variance**2 / spread if spread else 1, min(counts) - 1)
    half_width = stdtrit(freedom, (1 + CONFIDENCE) / 2) * np.sqrt(variance)
    return Estimate(float(np.mean(values)), float(half_width) if len(values) > 1 else None)
