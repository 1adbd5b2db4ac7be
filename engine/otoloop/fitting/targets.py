"""Tables of target gain at 50, 65 and 80 dB SPL, as other fitting software prescribes them."""

from dataclasses import dataclass
from itertools import pairwise

from otoloop.config.fitting import MAX_BAND_GAIN_DB, TARGET_LEVELS_DB_SPL
from otoloop.config.real_ear import Curve
from otoloop.errors import OtoloopError
from otoloop.fitting.audiogram import curve, decibels
from otoloop.fitting.labels import levels
from otoloop.fitting.readings import Reading

LOWEST_GAIN_DB = -30
ROUNDING_DB = 1  # by which a table's gain may rise with level


@dataclass(frozen=True)
class EarTargets:
    gains: tuple[Curve, ...]  # at each of TARGET_LEVELS_DB_SPL
    max_output: Curve | None


@dataclass(frozen=True)
class TargetTable:
    ears: dict[str, EarTargets]
    understood: str = ""


def ear_targets(readings: list[Reading], side: str) -> EarTargets:
    limits = [reading for reading in readings if "max_output" in reading.label]
    rows: dict[float, list[Reading]] = {level: [] for level in TARGET_LEVELS_DB_SPL}
    for reading in (reading for reading in readings if "max_output" not in reading.label):
        named = levels(reading.label)
        if len(named) != 1 or named[0] not in rows or reading.label & {"foreign", "no_response"}:
            raise OtoloopError(
                f"{reading.where}: each target must be an insertion gain for 50, 65 or 80 dB SPL,"
                " as under the header 'frequency,50,65,80'."
            )
        rows[named[0]].append(reading)
    gains = {
        level: curve(row, _gain, f"the {side} ear's gain at {level} dB SPL")
        for level, row in rows.items()
    }
    for (low, soft), (high, loud) in pairwise(gains.items()):
        for hz in sorted(set(soft.frequencies_hz) & set(loud.frequencies_hz)):
            before, after = float(soft.at(hz)), float(loud.at(hz))
            change = (
                f"The {side} ear's gain at {hz:g} Hz goes from {before:g} dB at {low} dB SPL to"
                f" {after:g} dB at {high}"
            )
            if after > before + ROUNDING_DB:
                raise OtoloopError(
                    f"{change}, but cannot rise with level. Are these output levels and not gains,"
                    " or are the columns swapped?"
                )
            if after + high < before + low:
                raise OtoloopError(f"{change}, which would make a louder sound come out softer.")
    max_output = curve(limits, _output, f"the {side} ear's maximum output") if limits else None
    return EarTargets(tuple(gains.values()), max_output)


def _within(reading: Reading, low: float, high: float, what: str) -> float:
    value = decibels(reading)
    if not low <= value <= high:
        raise OtoloopError(
            f"{reading.where}: {value:g} cannot be {what}, which runs from {low} to {high}. Is it"
            " a code, or in the wrong column?"
        )
    return value


def _gain(reading: Reading) -> float:
    return _within(reading, LOWEST_GAIN_DB, MAX_BAND_GAIN_DB, "a gain in dB")


def _output(reading: Reading) -> float:
    return _within(reading, 60, 132, "a maximum output in dB SPL")
