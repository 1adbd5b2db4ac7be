"""Hearing thresholds, checked so that no code or slip becomes gain."""

import re
from dataclasses import dataclass

from otoloop.errors import OtoloopError
from otoloop.fitting.curves import Curve, curve, decibels
from otoloop.fitting.readings import Reading

LOWEST_DB_HL, HIGHEST_DB_HL = -20, 120
CODES = {666: "no response", 777: "refused", 888: "could not obtain", 999: "missing"}
AUDIOMETRIC_HZ = (125, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 8000)

_NO_RESPONSE = re.compile(r"(?i)(?<![a-z])(n[./]?r|cnt)(?![a-z])|no\W?resp|^[>≥]|\d\s*\+$|[↓↘↙]")
_REMEDY = "Enter the threshold to fit for, or leave it empty to have it interpolated."


@dataclass(frozen=True)
class Audiogram:
    """Air-conduction thresholds in dB HL, by side."""

    ears: dict[str, Curve]


def audiogram_from(ears: dict[str, list[Reading]]) -> Audiogram:
    for reading in (reading for readings in ears.values() for reading in readings):
        if reading.label.level_db is not None or reading.label.kind == "max_output":
            raise OtoloopError(
                f"{reading.where}: an audiogram has only frequencies and thresholds. Is a frequency"
                " mistyped, or is this a table of targets (--rule table)?"
            )
    return Audiogram({side: curve(ears[side], _threshold, f"the {side} ear") for side in ears})


def _threshold(reading: Reading) -> float:
    if _NO_RESPONSE.search(reading.text):
        raise OtoloopError(
            f"{reading.where}: '{reading.text}' means no response, so there is no threshold."
            f" {_REMEDY}"
        )
    if reading.label.in_spl:
        raise OtoloopError(f"{reading.where}: thresholds must be in dB HL, not dB SPL.")
    value = decibels(reading)
    if value in CODES:
        raise OtoloopError(
            f"{reading.where}: {value:g} is a code ({CODES[int(value)]}), not a threshold."
            f" {_REMEDY}"
        )
    if value in AUDIOMETRIC_HZ[1:]:
        raise OtoloopError(
            f"{reading.where}: {value:g} looks like a frequency, not a threshold. Are the columns"
            " swapped?"
        )
    if not LOWEST_DB_HL <= value <= HIGHEST_DB_HL:
        sign = " A loss is a positive number." if value < 0 else ""
        raise OtoloopError(
            f"{reading.where}: {value:g} dB HL is impossible; thresholds run from {LOWEST_DB_HL}"
            f" to {HIGHEST_DB_HL}.{sign}"
        )
    return value
