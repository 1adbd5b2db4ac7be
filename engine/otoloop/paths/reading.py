"""Reads a path from `FILE` or `FILE#choice,choice`.

A choice is a variable's or a column's name, a column's or a channel's number from 1, or a rate
such as `48kHz`. A file that states no rate, and is given none, is taken at the rate asked for.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.errors import OtoloopError, nearest
from otoloop.files import PathLike, existing_file
from otoloop.paths.formats import Contents, rate_with_unit, read_contents
from otoloop.paths.response import resample_path, stable_gain_db
from otoloop.sound import RATES_HZ, Samples

LONGEST_S = 2
LOUDEST_DB = 60


@dataclass(frozen=True)
class StoredPaths:
    taps: Samples  # [tap, path], at the rate asked for
    stated_rate_hz: int | None


def path_file(source: PathLike) -> Path:
    """The file that `source` names, without its choices."""
    return _parse(source)[0]


def read_path(file: PathLike, rate_hz: int) -> Samples:
    """One path at `rate_hz`, first tap first."""
    return np.ascontiguousarray(read_paths(file, rate_hz, most=1).taps[:, 0])


def read_paths(source: PathLike, rate_hz: int, most: int) -> StoredPaths:
    """Up to `most` paths that stand side by side in a file, such as those of two ears."""
    file, choices = _parse(source)
    contents = read_contents(existing_file(file))
    given = [rate for rate in map(rate_with_unit, choices) if rate is not None]
    stated = [round(rate) for rate in (*given, contents.rate_hz) if rate and np.isfinite(rate)]
    if len(set(stated)) > 1:
        raise OtoloopError(f"{source}: the rate cannot be both {stated[0]} and {stated[-1]} Hz.")
    own_rate_hz = stated[0] if stated else rate_hz
    if own_rate_hz not in RATES_HZ:
        raise OtoloopError(f"{source} has a rate of {own_rate_hz} Hz: not audio.")
    taps = _chosen(contents, [c for c in choices if rate_with_unit(c) is None], file, most)
    taps = resample_path(checked_path(taps, own_rate_hz, source), own_rate_hz, rate_hz)
    return StoredPaths(taps, own_rate_hz if stated else None)


def checked_path(taps: NDArray[Any], rate_hz: int, name: object) -> NDArray[Any]:
    if taps.dtype.kind not in "fiu":
        raise OtoloopError(f"{name} should be an impulse response of real numbers.")
    if not taps.size or not np.isfinite(taps).all():
        raise OtoloopError(f"{name} is empty, or holds taps that are NaN or infinite.")
    if len(taps) > LONGEST_S * rate_hz:
        raise OtoloopError(
            f"{name} lasts {len(taps) / rate_hz:.1f} s, but a feedback path may last {LONGEST_S} s."
            " Is it the sound?"
        )
    gain_db = -stable_gain_db(taps)
    if gain_db > LOUDEST_DB or (taps.dtype.kind != "f" and gain_db > 0):
        raise OtoloopError(
            f"{name} would amplify by {gain_db:.0f} dB. A path's taps are at true gain, with full"
            " scale at 1."
        )
    return taps


def _parse(source: PathLike) -> tuple[Path, list[str]]:
    text = os.fspath(source)
    name, mark, choices = text.rpartition("#")
    if not mark or Path(text).exists() or not Path(name).suffix:
        return Path(text), []
    return Path(name), [choice.strip() for choice in choices.split(",") if choice.strip()]


def _chosen(contents: Contents, choices: list[str], file: Path, most: int) -> NDArray[Any]:
    arrays, columns = contents.arrays, None
    column_names = [name.lower() for name in contents.column_names]
    for choice in choices:
        named = {name: array for name, array in arrays.items() if name.lower() == choice.lower()}
        if named:
            arrays = {choice: arrays[choice]} if choice in arrays else named
        elif choice.isdecimal():
            columns = [*(columns or []), int(choice) - 1]
        elif choice.lower() in column_names:
            columns = [*(columns or []), column_names.index(choice.lower())]
        else:
            known = [name for name in (*arrays, *contents.column_names) if name]
            hint = nearest(choice, known) if known else "Give a number, or a rate such as 48kHz."
            raise OtoloopError(f"{file} has no path called '{choice}'. {hint}")
    if not arrays:
        raise OtoloopError(f"{file} holds no array of numbers.")
    name, taps = next(iter(arrays.items()))
    if len(arrays) > 1:
        names = ", ".join(list(arrays)[:12])
        raise OtoloopError(f"{file} holds several arrays ({names}). Choose one: '{file}#{name}'.")
    if taps.ndim != 2:
        raise OtoloopError(f"{file} holds an array of shape {taps.shape}. Save one path a column.")
    if any(column not in range(taps.shape[1]) for column in columns or ()):
        raise OtoloopError(
            f"{file} has paths 1 to {taps.shape[1]} only. (A rate needs its unit, as in 48000Hz.)"
        )
    taps = taps[:, columns] if columns else taps
    if taps.shape[1] > most:
        names = f" ({', '.join(contents.column_names[:12])})" if contents.column_names else ""
        example = ",".join(filter(None, [name, "1"]))
        raise OtoloopError(
            f"{file} holds {taps.shape[1]} paths{names}. Choose one, as in '{file}#{example}'."
        )
    return taps
