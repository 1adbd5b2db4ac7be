"""HASQI v2 (Kates and Arehart, 2014), through the optional pyclarity package."""

from importlib.util import find_spec

import numpy as np
from numpy.typing import ArrayLike

from otoloop.errors import OtoloopError

FREQUENCIES_HZ = (250, 500, 1000, 2000, 4000, 6000)
SHORTEST_S = 0.25


def hasqi_available() -> bool:
    return find_spec("clarity") is not None


def require_hasqi() -> None:
    if not hasqi_available():
        raise OtoloopError("HASQI needs pyclarity: pip install --no-deps pyclarity")


def hasqi(reference: ArrayLike, processed: ArrayLike, rate_hz: int) -> float:
    """Quality from 0 to 1 for normal hearing, with the mono reference taken as 65 dB SPL."""
    require_hasqi()
    from clarity.evaluator.hasqi import hasqi_v2
    from clarity.utils.audiogram import Audiogram

    clean, aided = np.asarray(reference, float), np.asarray(processed, float)
    if min(len(clean), len(aided)) < SHORTEST_S * rate_hz or not clean.std():
        raise OtoloopError(f"HASQI needs at least {SHORTEST_S} s of sound that is not silent.")
    normal = Audiogram(np.zeros(len(FREQUENCIES_HZ)), np.array(FREQUENCIES_HZ))
    callers_state = np.random.get_state()
    np.random.seed(0)  # its ear model draws noise from the global generator
    try:
        scale = 1 / clean.std()
        return float(hasqi_v2(clean * scale, rate_hz, aided * scale, rate_hz, normal)[0])
    finally:
        np.random.set_state(callers_state)
