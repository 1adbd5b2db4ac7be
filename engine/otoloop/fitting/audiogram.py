"""Curves over frequency, and thresholds checked so that no code or slip becomes gain."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from otoloop.config.real_ear import Curve
from otoloop.errors import OtoloopError
from otoloop.fitting.labels import frequencies, label, levels
from otoloop.fitting.readings import Reading
from otoloop.settings import validated
from otoloop.tables import number

LOWEST_DB_HL, HIGHEST_DB_HL = -20, 120
CODES = {777: "refused", 888: "could not obtain", 999: "missing"}


@dataclass(frozen=True)
class Audiogram:
    ears: dict[str, Curve]  # air-conduction thresholds in dB HL, by side
    understood: str = ""

    def thresholds(self) -> dict[str, dict[float, float]]:
        """As plain data, which `fit` and the scores take."""
        return {
            side: dict(zip(ear.frequencies_hz, ear.values_db, strict=True))
            for side, ear in self.ears.items()
        }


def curve(readings: Sequence[Reading], value_of: Callable[[Reading], float], what: str) -> Curve:
    """A masked value takes the place of an unmasked one."""
    values: dict[float, float] = {}
    masked = [frequencies(reading.label) for reading in readings if "masked" in reading.label]
    for reading in readings:
        if len(hz := frequencies(reading.label)) != 1:
            count = "two frequencies" if hz else "no frequency"
            raise OtoloopError(f"{reading.where}: '{reading.text[:40]}' has {count}.")
        if hz in masked and "masked" not in reading.label:
            continue
        if values.setdefault(hz[0], value := value_of(reading)) != value:
            both = f"both {values[hz[0]]:g} and {value:g} at {hz[0]:g} Hz"
            raise OtoloopError(f"{reading.where}: {what} is {both}. Keep one.")
    if not values or min(values) > 1000 or max(values) < 2000:
        given = ", ".join(f"{hz:g} Hz" for hz in sorted(values)) or "none"
        raise OtoloopError(
            f"Too few frequencies for {what}: {given}. Give at least one up to 1000 Hz and one"
            " from 2000 Hz up."
        )
    rising = sorted(values)
    return validated(
        Curve, {"frequencies_hz": rising, "values_db": [*map(values.get, rising)]}, what
    )


def decibels(reading: Reading) -> float:
    if (value := number(re.sub(r"(?i)\s*db\s*(hl)?$", "", reading.text))) is None:
        raise OtoloopError(f"{reading.where}: '{reading.text[:40]}' is not a number of dB.")
    return round(value, 6)  # SAS files hold zero as 5.4e-79


def audiogram_from(
    ears: dict[str, list[Reading]], no_response: float | str | None, understood: str
) -> Audiogram:
    """`no_response` is the threshold to fit where there was none, or "skip"."""
    curves = {}
    for side, readings in ears.items():
        kept = [reading for reading in readings if not _is_unheard(reading)]
        for said, text, where in filter(_is_unheard, readings):
            fact = f"{side} ear gave no response at {max(frequencies(said), default=0):g} Hz"
            if no_response is None:
                raise OtoloopError(
                    f"{where}: the {fact} ('{text}'). Give a threshold to fit there, as in"
                    " --no-response 110, or take it from its neighbours with --no-response skip."
                )
            skips = str(no_response).lower() == "skip"
            kept += [] if skips else [Reading(said, str(no_response), "--no-response")]
            understood += f" The {fact}: {'skipped' if skips else f'taken as {no_response} dB HL'}."
        curves[side] = curve(kept, _threshold, f"the {side} ear")
    return Audiogram(curves, understood)


def _is_unheard(reading: Reading) -> bool:
    is_marked = re.search(r"^[>≥]|\d\s*\+$|[↓↘↙]", reading.text) or number(reading.text) == 666
    return bool(is_marked or "no_response" in reading.label | label(reading.text))


def _threshold(reading: Reading) -> float:
    faults = {
        "thresholds must be in dB HL, not dB SPL": "spl" in reading.label,
        "thresholds must be in dB HL, not another unit": "foreign" in reading.label,
        "an audiogram has only frequencies and thresholds. Is a frequency mistyped, or is this a"
        " table of targets (--rule table)": reading.label & {"gain", "max_output"}
        or levels(reading.label),
    }
    for fault in filter(faults.get, faults):
        raise OtoloopError(f"{reading.where}: {fault}.")
    if not LOWEST_DB_HL <= (value := decibels(reading)) <= HIGHEST_DB_HL:
        why = f"dB HL is impossible; thresholds run from {LOWEST_DB_HL} to {HIGHEST_DB_HL}."
        if value in CODES:
            why = f"is a code ({CODES[int(value)]}). Enter a threshold, or leave it empty."
        elif value > 0 and value % 250 == 0:
            why = "looks like a frequency, not a threshold. Are the columns swapped?"
        sign = " A loss is a positive number." * (value < 0)
        raise OtoloopError(f"{reading.where}: {value:g} {why}{sign}")
    return value
