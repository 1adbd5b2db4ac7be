"""Reads a path from `FILE` or `FILE#choice,choice`, and says how it was understood."""

import os
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.errors import OtoloopError, nearest
from otoloop.files import PathLike, existing_file
from otoloop.paths.formats import RATE_NAME, Contents, read_contents
from otoloop.paths.response import LONGEST_S, checked_path, from_time_zero, resample_path
from otoloop.sound import RATES_HZ, Samples
from otoloop.tables import number
from otoloop.units import from_db

USUAL_RATES_HZ = [base << up for base in (8_000, 10_000, 11_025, 12_000) for up in range(5)]
TIME_UNITS = {"s": 1, "sec": 1, "seconds": 1, "ms": 1e3, "msec": 1e3, "us": 1e6, "μs": 1e6}
_HZ = r"((?:\d{1,3}[., ]\d{3}|\d{1,9})(?!\d)(?:[.,]\d+)?(?:e\+?\d\d?)?)"
_STATED_RATE = re.compile(
    rf"(?:(?<![a-z] )\b|\b(?!rate)){RATE_NAME}\b[^\w/]*(?:(?:hz|is|of)\W*)?{_HZ}"
    rf"|(?:^\W*(?=\S+ ?k?hz\W*$)|(?:sampled|recorded|decimated|converted) (?:at|to) ){_HZ} ?k?hz"
)
_WORD = r"(?<![.\w])(?<!stable )(?<!not )"
_AMOUNT = r"\w*( time| factor| at| of| by)?\W+(?=[0.,]*[1-9])[\d.,]++(?![:/-]\d)"  # no date, or 0
_MENTIONS = {  # of what would change the taps' meaning, by the unit of the choice that settles it
    "hz": (r"\d\d[, ]?\d{3} ?hz|\b([89]|\d\d)\S* ?khz|8000 ?hz|\b(dt|ts|interval)\W+\d", "48kHz"),
    "db": (rf"{_WORD}(normali[sz]ed|scaled|(scal|gain|atten){_AMOUNT})|\bmv\b", "0dB"),
    "ms": (rf"{_WORD}(delay|latency|offset|start|zero|t0){_AMOUNT}", "0ms"),
}


@dataclass(frozen=True)
class StoredPaths:
    taps: Samples  # [tap, path], at the rate asked for
    stated_rate_hz: int | None
    understood: str  # a sentence: layout, rate and its source, scale and time zero


def path_file(source: PathLike) -> Path:
    """The file that `source` names, without its choices."""
    return _parse(source)[0]


def read_path(file: PathLike, rate_hz: int) -> Samples:
    """One path at `rate_hz`, first tap first."""
    return np.ascontiguousarray(read_paths(file, rate_hz, most=1).taps[:, 0])


def read_paths(source: PathLike, rate_hz: int, most: int) -> StoredPaths:
    """Up to `most` paths that stand side by side in a file: ears, or each ear's microphones."""
    file, choices, given = _parse(source)
    contents = read_contents(existing_file(file))
    taps = _chosen(contents, choices, file, most)
    rates = contents.rates_hz | _remarked_rates(contents.remarks)
    rates |= {"your choice": given["hz"]} if "hz" in given else {}
    start_s, first_tap = contents.start_s, 0
    for name, axis in contents.axes.items():
        if len(axis) == len(taps) and (np.diff(axis) == 1).all() and not _time_unit(name):
            first_tap = 0 if axis[0] == 1 else int(axis[0])
        elif len(axis) == len(taps):
            rates[f"the times in '{name}'"], start_s = _timing(axis, name, taps, file)
    stated = {round(min(hz, 1e9)): where for where, hz in rates.items()}
    if len(stated) > 1:
        both = " and ".join(f"{hz} Hz (from {where})" for hz, where in stated.items())
        raise OtoloopError(f"{source}: the rate cannot be both {both}.")
    _refuse_open_remarks(contents.remarks, {*given, "hz"} if stated else {*given}, file)
    own_hz, where = next(iter(stated.items()), (rate_hz, ""))
    if own_hz not in RATES_HZ:
        raise OtoloopError(f"{source} has a rate of {own_hz} Hz: not audio.")
    scale_db = given.get("db", 0) + 20 * np.log10(contents.scale)
    taps = taps * from_db(min(scale_db, 200)) if scale_db else taps
    zero = round((given.get("ms", 0) / 1000 - (start_s or 0)) * own_hz)
    taps, zero = from_time_zero(
        taps, zero - (0 if start_s is not None else first_tap), own_hz, source
    )
    if len(taps) > LONGEST_S * own_hz:  # a measuring program exports its whole, silent window
        energy = np.abs(taps.astype(complex)) ** 2
        taps = taps[: LONGEST_S * own_hz if energy[own_hz:].sum() < energy.sum() / 100 else None]
    rate = f"from {where}" if stated else "as it states no rate (for another, append #48kHz)"
    scale = f"scaled by {scale_db:+.1f} dB" if scale_db else "at true gain"
    start = (
        f"{abs(zero) / own_hz * 1e3:.2f} ms {'after' if zero > 0 else 'before'}" if zero else "at"
    )
    return StoredPaths(
        resample_path(checked_path(taps, own_hz, source), own_hz, rate_hz),
        own_hz if stated else None,
        f"{source} was read as {contents.layout}: {own_hz} Hz, {rate}; {scale}; time zero {start}"
        " its first tap.",
    )


def _parse(source: PathLike) -> tuple[Path, list[str], dict[str, float]]:
    """The file, the choices that are names or numbers, and those with a unit: hz, db or ms."""
    name, mark, text = os.fspath(source).rpartition("#")
    if not mark or Path(source).exists() or not Path(name).suffix:
        return Path(source), [], {}
    choices, given = [], dict[str, float]()
    for choice in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(r"([+-]?\d{1,6}(?:\.\d+)?) ?(k?)(hz|db|ms)", choice.lower())
        if not match:
            choices.append(choice)
        elif given.setdefault(match[3], x := float(match[1]) * 1000 ** len(match[2])) != x:
            raise OtoloopError(f"{source}: '{choice}' disagrees with a choice before it.")
    return Path(name), choices, given


def _remarked_rates(remarks: list[str]) -> dict[str, float]:
    matches = [match for remark in remarks for match in _STATED_RATE.finditer(remark.lower())]
    values = {f"'{m[0].strip('#%*/ ')}'": number(m[1] or m[2]) or 0 for m in matches}
    return {where: 1000 * x if x < 1000 else x for where, x in values.items()}  # "48,000" or "48"


def _refuse_open_remarks(remarks: list[str], settled: set[str], file: Path) -> None:
    for remark, (unit, (pattern, example)) in product(remarks, _MENTIONS.items()):
        if unit not in settled and re.search(pattern, remark.lower()):
            raise OtoloopError(
                f"{file} says '{remark[:80]}', which leaves its rate, scale or time zero open."
                f" State it, as in '{file}#{example}'."
            )


def _time_unit(heading: str) -> float | None:
    words = re.findall(r"[^\W\d_]+", heading.casefold())
    return next((TIME_UNITS[word] for word in words if word in TIME_UNITS), None)


def _timing(axis: NDArray[Any], name: str, taps: NDArray[Any], file: Path) -> tuple[float, float]:
    """The rate, and the first tap's time in s, that times in s, ms or µs imply."""
    step, named = (axis[-1] - axis[0]) / (len(axis) - 1), _time_unit(name)
    slack = np.abs(axis - np.linspace(axis[0], axis[-1], len(axis))).max() / step
    units = [x for x in ([named] if named else (1, 1e3, 1e6)) if 4_000 <= x / step <= 768_000]
    is_spectrum = not named and step > 1 and (np.diff(np.sign(taps[:, 0])) != 0).mean() < 0.02
    if not units or is_spectrum or slack > 0.9 or np.diff(axis).max() > 1.9 * step:
        raise OtoloopError(
            f"{file}: '{name}' rises, but not as the even times of audio or as tap numbers. Is"
            " this a frequency response? An impulse response is needed."
        )
    rate_hz = units[0] / step
    usual = min(USUAL_RATES_HZ, key=lambda usual: abs(usual - rate_hz))
    is_usual = abs(usual / rate_hz - 1) <= (2 * slack + 0.01) / len(axis)
    return usual if is_usual else rate_hz, axis[0] / units[0]


def _chosen(contents: Contents, choices: list[str], file: Path, most: int) -> NDArray[Any]:
    """As [tap, path]. Taps run along the longest axis; numbers count along the others in turn."""
    arrays, numbers = contents.arrays, []
    headings = [heading.lower() for heading in contents.headings]
    for choice in choices:
        if named := {n: array for n, array in arrays.items() if n.lower() == choice.lower()}:
            arrays = {choice: arrays[choice]} if choice in arrays else named
        elif choice.isdecimal() or choice.lower() in headings:
            numbers.append(
                int(choice) - 1 if choice.isdecimal() else headings.index(choice.lower())
            )
        else:
            known = [name for name in (*arrays, *contents.headings) if name]
            hint = nearest(choice, known) if known else "Give a number, or a rate such as 48kHz."
            raise OtoloopError(f"{file} has no path called '{choice}'. {hint}")
    likely = sorted(
        arrays, key=lambda n: (max(arrays[n].shape) < 32, n.count("."), -arrays[n].size)
    )
    if not likely:
        raise OtoloopError(f"{file} holds no array of numbers.")
    if likely[1:]:
        listed = ", ".join(f"{name} {list(arrays[name].shape)}" for name in likely[:12])
        raise OtoloopError(f"{file} holds several arrays ({listed}). Choose: '{file}#{likely[0]}'.")
    array = arrays[likely[0]]
    taps = np.moveaxis(array, np.argmax(array.shape), -1) if array.ndim > 1 else array[None]
    axes = taps.shape[:-1]
    size = min(len(numbers), len(axes)) or 1
    picks = [tuple(numbers[i : i + size]) for i in range(0, len(numbers), size)] or [()]
    if any(i not in range(n) for pick in picks for i, n in zip(pick, axes, strict=False)):
        ranges = ", ".join(f"1 to {n}" for n in axes)
        raise OtoloopError(f"{file} has paths {ranges} only. (A rate needs its unit: 48000Hz.)")
    paths = [path for pick in picks for path in taps[pick].reshape(-1, taps.shape[-1])]
    if len(paths) > most or len(picks[-1]) < len(axes) - (len(picks) == 1):
        held = ", ".join(contents.headings[:12]) or f"in the shape {list(array.shape)}"
        example = ",".join(filter(None, [likely[0], *"1" * len(axes)]))
        raise OtoloopError(
            f"{file} holds {np.prod(axes)} paths ({held}). Choose: '{file}#{example}'."
        )
    return np.transpose(paths)
