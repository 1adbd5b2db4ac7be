"""Decibels, for single numbers and for arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

SILENCE = 1e-12  # stands in for zero, which has no level


def from_db(level_db: ArrayLike) -> Any:
    return 10 ** (np.asarray(level_db) / 20)


def to_db(amplitude: ArrayLike) -> Any:
    return 20 * np.log10(np.maximum(np.abs(amplitude), SILENCE))


def power_to_db(power: ArrayLike) -> Any:
    return 10 * np.log10(np.maximum(power, SILENCE**2))
