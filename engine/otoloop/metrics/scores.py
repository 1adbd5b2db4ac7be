"""What a listener would make of a sound: HASPI and HASQI v2 by pyclarity, and STOI and ESTOI by
pystoi. Both packages are optional."""

import shlex
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.errors import OtoloopError, nearest

PACKAGES = {"haspi": "clarity", "hasqi": "clarity", "stoi": "pystoi", "estoi": "pystoi"}
SCORES = tuple(PACKAGES)
INSTALL = "pip install --no-deps pyclarity pystoi"  # they need none of pyclarity's, such as torch
FREQUENCIES_HZ = (250, 500, 1000, 2000, 4000, 6000)
NORMAL = dict.fromkeys(map(float, FREQUENCIES_HZ), 0.0)
TALKING_DB_SPL = 65
SHORTEST_S, LONGEST_DELAY_S = 0.25, 0.125
FRAME_S, NEARBY_FRAMES = 0.01, 3
SILENT, AUDIBLE, ROOM = 0.01, 0.1, 0.02  # as shares of the reference's RMS level

Signal = NDArray[np.float64]
Thresholds = Mapping[float, float]  # in dB HL, by frequency in Hz
Scores = dict[str, float | None]


def installed() -> list[str]:
    return [name for name, package in PACKAGES.items() if find_spec(package)]


def named(names: str | Iterable[str]) -> tuple[str, ...]:
    """From `all`, or names in any case, in a list or with commas between."""
    text = names if isinstance(names, str) else ",".join(map(str, names))
    words = text.lower().replace(",", " ").split()
    for word in words:
        if word not in (*SCORES, "all", "none"):
            raise OtoloopError(f"No score is called '{word}'. {nearest(word, (*SCORES, 'all'))}")
    return tuple(name for name in SCORES if name in words or "all" in words)


def require(names: Iterable[str]) -> None:
    if missing := [name.upper() for name in names if not find_spec(PACKAGES[name])]:
        command = f"{shlex.quote(sys.executable)} -m {INSTALL}"
        raise OtoloopError(f"For {' and '.join(missing)}, install: {command}")


def score(
    names: Sequence[str],
    reference: ArrayLike,
    heard: ArrayLike,
    rate_hz: int,
    thresholds: Thresholds = NORMAL,
    full_scale_db_spl: float | None = None,
) -> Scores:
    """One ear's scores. Both sounds are on one scale, on which an RMS of 1 is `full_scale_db_spl`;
    by default the reference is at 65 dB SPL. A score is None if the reference is too short or too
    soft for it. If nothing is heard, it is 0."""
    require(names)
    clean, aided = np.asarray(reference, float), np.asarray(heard, float)
    if min(len(clean), len(aided)) < SHORTEST_S * rate_hz or not (rms := clean.std()):
        return dict.fromkeys(names)
    if not aided.std():
        return dict.fromkeys(names, 0.0)
    level = TALKING_DB_SPL if full_scale_db_spl is None else full_scale_db_spl + 20 * np.log10(rms)
    clean, aided, scores = clean / rms, aided / rms, Scores()
    for name in names:
        with _repeatable():
            if name == "haspi":
                scores[name] = _haspi(clean, aided, rate_hz, thresholds, level)
            elif name == "hasqi":
                scores[name] = _hasqi(clean, aided, rate_hz, thresholds, level)
            else:
                scores[name] = _stoi(clean, aided, rate_hz, extended=name == "estoi")
    return scores


def _haspi(clean: Signal, aided: Signal, hz: int, ear: Thresholds, level: float) -> float | None:
    from clarity.evaluator.haspi import haspi_v2

    try:
        return _share(haspi_v2(clean, hz, aided, hz, _audiogram(ear), level)[0])
    except ValueError as error:
        if "below threshold" in str(error):
            return None
        raise


def _hasqi(clean: Signal, aided: Signal, hz: int, ear: Thresholds, level: float) -> float:
    """It gives the reference the gain of NAL-R, and so asks how near the aid comes to that."""
    from clarity.evaluator.hasqi import hasqi_v2

    clean, aided = _with_intrusions_heard(clean, aided, hz)
    return _share(hasqi_v2(clean, hz, aided, hz, _audiogram(ear), equalisation=1, level1=level)[0])


def _stoi(clean: Signal, aided: Signal, rate_hz: int, extended: bool) -> float | None:
    """Unlike the others, it cannot find the aid's delay by itself."""
    from pystoi import stoi
    from scipy.signal import correlate

    reach, length = round(LONGEST_DELAY_S * rate_hz), min(len(clean), len(aided))
    padded = np.pad(aided[:length], reach)
    late = int(np.abs(correlate(padded, clean[:length], "valid")).argmax()) - reach
    first, end = max(-late, 0), length - max(late, 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value = stoi(clean[first:end], aided[first + late : end + late], rate_hz, extended)
    return None if any("Not enough" in str(x.message) for x in caught) else _share(value)


def _share(value: float) -> float:
    return float(np.clip(np.nan_to_num(value), 0, 1))


def _audiogram(thresholds: Thresholds) -> Any:
    from clarity.utils.audiogram import Audiogram

    known_hz, levels = np.transpose(sorted(thresholds.items()))
    at_its_own = np.interp(np.log(FREQUENCIES_HZ), np.log(known_hz), levels)
    return Audiogram(np.maximum(at_its_own, 0), np.array(FREQUENCIES_HZ))


@contextmanager
def _repeatable() -> Iterator[None]:
    """Both packages draw noise from the global generator."""
    callers_state = np.random.get_state()
    np.random.seed(0)
    try:
        with np.errstate(divide="ignore", invalid="ignore"):  # met if nothing is left to hear
            yield
    finally:
        np.random.set_state(callers_state)


def _with_intrusions_heard(clean: Signal, aided: Signal, rate_hz: int) -> tuple[Signal, Signal]:
    """HASQI skips the times at which the reference is silent. Where the aid has an audible sound at
    such a time, both are given a quiet room's noise, so that it counts."""
    frame = round(FRAME_S * rate_hz)
    length = min(len(clean), len(aided)) // frame * frame
    clean_rms, aided_rms = (x[:length].reshape(-1, frame).std(axis=1) for x in (clean, aided))
    sounding = np.convolve(clean_rms > SILENT, np.ones(2 * NEARBY_FRAMES + 1), "same") > 0
    gain = max(float(np.sqrt(np.mean(aided_rms[sounding] ** 2))), 1) if sounding.any() else 1
    intruding = np.repeat(~sounding & (aided_rms > AUDIBLE * gain), frame)
    room = ROOM * intruding * np.random.default_rng(0).standard_normal(length)
    clean, aided = (x + np.pad(room, (0, len(x) - length)) for x in (clean, aided))
    return clean, aided
