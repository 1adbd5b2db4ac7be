"""Picks one listener's ears out of a file's readings, and checks them as curves over frequency."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from numpy.typing import ArrayLike

from otoloop.config.fitting import SIDES
from otoloop.errors import OtoloopError, nearest
from otoloop.fitting.labels import same_name
from otoloop.fitting.readings import Reading
from otoloop.stages.compressor.design import Floats, between
from otoloop.tables import number

LOWEST_HZ, HIGHEST_HZ = 100, 20_000
NOT_TESTED = {"", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "nan", "null", "nt", "dnt"}


@dataclass(frozen=True)
class Curve:
    frequencies_hz: tuple[float, ...]
    values_db: tuple[float, ...]

    def at(self, frequencies_hz: ArrayLike) -> Floats:
        return between(frequencies_hz, self.frequencies_hz, self.values_db)


def of_listener(readings: list[Reading], listener: str | None, source: object) -> list[Reading]:
    keys = {
        name: same_name(name) for name in dict.fromkeys(r.label.listener for r in readings) if name
    }
    spellings = {key: name for name, key in keys.items()}
    names = list(spellings.values())
    if not readings:
        raise OtoloopError(f"{source} holds no values by frequency.")
    if listener is None and len(names) <= 1:
        return readings
    if listener is not None and (wanted := same_name(str(listener))) in spellings:
        return [r for r in readings if keys.get(r.label.listener or "") == wanted]
    if not names:
        raise OtoloopError(f"{source} names no listeners, so leave out --listener.")
    some = ", ".join(names if len(names) < 7 else [*names[:3], "…", names[-1]])
    if listener is None:
        raise OtoloopError(
            f"{source} holds {len(names)} listeners ({some}). Choose with --listener."
        )
    raise OtoloopError(f"{source} has no listener '{listener}', only {some}.")


def by_side(readings: list[Reading], ear: str | None, source: object) -> dict[str, list[Reading]]:
    """The ears that have values. Those of a file that names no ear go to `ear`, or to the left."""
    if ear is not None and (ear := ear.lower()) not in (*SIDES, "both"):
        raise OtoloopError(f"There is no ear '{ear}'. {nearest(ear, (*SIDES, 'both'))}")
    filled = [r for r in readings if r.text.lower() not in NOT_TESTED]
    unnamed = [r for r in filled if r.label.side is None]
    if unnamed and len(unnamed) < len(filled):
        raise OtoloopError(f"{unnamed[0].where}: is this the left ear or the right?")
    ears = {
        side: [r for r in filled if (r.label.side or ear or "left") in (side, "both")]
        for side in SIDES
        if ear in (None, "both", side)
    }
    lacking = [side for side, found in ears.items() if not found]
    if len(lacking) == len(ears) or (lacking and ear):
        raise OtoloopError(f"{source} has no values for the {' or '.join(lacking)} ear.")
    return {side: found for side, found in ears.items() if found}


def curve(readings: Sequence[Reading], value_of: Callable[[Reading], float], what: str) -> Curve:
    values: dict[float, float] = {}
    for reading in readings:
        hz = reading.label.hz
        if hz is None or not LOWEST_HZ <= hz <= HIGHEST_HZ:
            raise OtoloopError(
                f"{reading.where}: '{reading.text}' has no frequency from {LOWEST_HZ} to"
                f" {HIGHEST_HZ} Hz."
            )
        value = value_of(reading)
        if values.setdefault(hz, value) != value:
            raise OtoloopError(
                f"{reading.where}: {what} is both {values[hz]:g} and {value:g} at {hz:g} Hz."
            )
    if not values or min(values) > 1000 or max(values) < 2000:
        given = ", ".join(f"{hz:g} Hz" for hz in sorted(values)) or "none"
        raise OtoloopError(
            f"Too few frequencies for {what}: {given}. Give at least one up to 1000 Hz and one"
            " from 2000 Hz up."
        )
    return Curve(tuple(sorted(values)), tuple(values[hz] for hz in sorted(values)))


def decibels(reading: Reading) -> float:
    value = number(re.sub(r"(?i)\s*db\s*(hl)?$", "", reading.text))
    if value is None:
        raise OtoloopError(f"{reading.where}: '{reading.text[:40]}' is not a number of dB.")
    return value
