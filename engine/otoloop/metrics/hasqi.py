"""HASQI v2 (Kates and Arehart, 2014), through the optional pyclarity package."""

from importlib.util import find_spec

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.errors import OtoloopError

FREQUENCIES_HZ = (250, 500, 1000, 2000, 4000, 6000)
SHORTEST_S = 0.25
FRAME_S, NEARBY_FRAMES = 0.01, 3
SILENT, AUDIBLE, ROOM = 0.01, 0.1, 0.02  # as shares of the reference's RMS level


def hasqi_available() -> bool:
    return find_spec("clarity") is not None


def require_hasqi() -> None:
    if not hasqi_available():
        raise OtoloopError("HASQI needs pyclarity: pip install --no-deps pyclarity")


def hasqi(reference: ArrayLike, processed: ArrayLike, rate_hz: int) -> float:
    """Quality from 0 to 1 for normal hearing, with the mono reference taken as 65 dB SPL.

    HASQI skips the times at which the reference is silent. Where `processed` has an audible sound
    at such a time, both are given a quiet room's noise, so that it counts. Silence scores 0.
    """
    require_hasqi()
    from clarity.evaluator.hasqi import hasqi_v2
    from clarity.utils.audiogram import Audiogram

    clean, aided = np.asarray(reference, float), np.asarray(processed, float)
    if min(len(clean), len(aided)) < SHORTEST_S * rate_hz or not clean.std():
        raise OtoloopError(f"HASQI needs at least {SHORTEST_S} s of sound that is not silent.")
    if not aided.std():
        return 0.0
    clean, aided = _with_intrusions_heard(clean / clean.std(), aided / clean.std(), rate_hz)
    normal = Audiogram(np.zeros(len(FREQUENCIES_HZ)), np.array(FREQUENCIES_HZ))
    callers_state = np.random.get_state()
    np.random.seed(0)  # its ear model draws noise from the global generator
    try:
        with np.errstate(divide="ignore", invalid="ignore"):  # met if nothing is left to hear
            return float(np.nan_to_num(hasqi_v2(clean, rate_hz, aided, rate_hz, normal)[0]))
    finally:
        np.random.set_state(callers_state)


def _with_intrusions_heard(
    clean: NDArray[np.float64], aided: NDArray[np.float64], rate_hz: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    frame = round(FRAME_S * rate_hz)
    length = min(len(clean), len(aided)) // frame * frame
    clean_rms, aided_rms = (x[:length].reshape(-1, frame).std(axis=1) for x in (clean, aided))
    sounding = np.convolve(clean_rms > SILENT, np.ones(2 * NEARBY_FRAMES + 1), "same") > 0
    intruding = np.repeat(~sounding & (aided_rms > AUDIBLE), frame)
    room = ROOM * intruding * np.random.default_rng(0).standard_normal(length)
    clean, aided = (x + np.pad(room, (0, len(x) - length)) for x in (clean, aided))
    return clean, aided
