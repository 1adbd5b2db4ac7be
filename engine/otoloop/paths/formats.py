"""The numbers in a path file of any format, and the rate that the file states."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.errors import OtoloopError
from otoloop.sound import read_sound
from otoloop.tables import Row, number, read_table

MAX_BYTES = 256 << 20
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".text", ".tab", ".prn")
USUAL_RATES_HZ = [base << up for base in (8_000, 10_000, 11_025, 12_000) for up in range(5)]

_RATE_NAME = r"(?:[a-z]?fs|f_s|sr|srate|(?:sampl(?:e|ing)[ _]?)?rate|sampl\w+[ _]?freq\w*)(?:_?hz)?"
_STATED_RATE = re.compile(rf"\b{_RATE_NAME}\b\W*(?:hz\W*)?(\d[\d., ]*)(k?)", re.IGNORECASE)
_SPOILT_NUMBER = re.compile(
    r"^\W?(nan|inf|infinity|n/?a|null)$|^#|(?<![\d.])0[.,]\d{3}", re.IGNORECASE
)
_RATE_WITH_UNIT = re.compile(r"(\d[\d.,]*)\s*(k?)hz", re.IGNORECASE)


@dataclass(frozen=True)
class Contents:
    arrays: dict[str, NDArray[Any]]  # by name, each [tap, path] if it could be a path at all
    rate_hz: float | None = None
    column_names: list[str] = field(default_factory=list)


def read_contents(file: Path) -> Contents:
    if file.stat().st_size > MAX_BYTES:
        raise OtoloopError(f"{file} is over the limit of {MAX_BYTES >> 20} MB for a path file.")
    suffix = file.suffix.lower()
    if suffix in TEXT_SUFFIXES:
        return _from_text(file)
    if suffix in (".mat", ".npy", ".npz"):
        return _from_variables(_load_variables(file), file)
    samples, rate_hz = read_sound(file)
    return Contents({"": samples}, rate_hz)


def rate_with_unit(text: str) -> float | None:
    """The value of `48000 Hz` or `44.1kHz`."""
    match = _RATE_WITH_UNIT.fullmatch(text)
    return _in_hz(match) if match else None


def _in_hz(match: re.Match[str]) -> float:
    value = number(match[1].strip("., ")) or 0
    return value * 1000 if match[2] or value < 1000 else value  # "48,000" and "48" alike


def _load_variables(file: Path) -> Mapping[str, Any]:
    try:
        if file.suffix.lower() == ".mat":
            from scipy.io import loadmat

            return dict(loadmat(file, simplify_cells=True))
        with file.open("rb") as stream:
            loaded = np.load(stream, allow_pickle=False)
            return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except NotImplementedError:
        raise OtoloopError(f"{file} is a version 7.3 MAT file. Save it with -v7.") from None
    except Exception:  # these loaders raise nearly anything on a damaged file
        kind = file.suffix[1:].upper()
        raise OtoloopError(f"{file} is damaged, cut off or not a {kind} file of numbers.") from None


def _flattened(value: Any, name: str = "") -> dict[str, NDArray[Any]]:
    """Every array of numbers in MATLAB's structures and cells, under a dotted name."""
    if isinstance(value, Mapping):
        parts = list(value.items())
    elif isinstance(value, list) or np.asarray(value).dtype == object:
        parts = list(enumerate(value, 1)) if isinstance(value, list) or np.ndim(value) else []
    else:
        return {name: np.asarray(value)} if np.asarray(value).dtype.kind in "fiuc" else {}
    return {
        dotted: array
        for key, part in parts
        for dotted, array in _flattened(part, f"{name}.{key}".lstrip(".")).items()
    }


def _from_variables(variables: Mapping[str, Any], file: Path) -> Contents:
    arrays, rates = {}, set()
    for name, array in _flattened(variables).items():
        array = array.squeeze()
        if array.size == 1 and re.fullmatch(_RATE_NAME, name.split(".")[-1], re.IGNORECASE):
            rates.add(float(array.real))
        elif array.size > 1:
            wide = array.ndim == 2 and array.shape[1] > array.shape[0]
            arrays[name] = array[:, None] if array.ndim == 1 else array.T if wide else array
    if len(rates) > 1:
        raise OtoloopError(f"{file} states several sample rates. Save the path with only its own.")
    return Contents(arrays, rates.pop() if rates else None)


def _from_text(file: Path) -> Contents:
    table = read_table(file)
    rows = table.rows
    middle = rows[len(rows) // 2 :][:50]  # columns of words, such as remarks, are left aside
    used = [i for i in range(len(rows[0].cells)) if any(_is_tap(row.cells[i]) for row in middle)]
    first = next((i for i, row in enumerate(rows) if used and _is_data(row, used)), None)
    if first is None:
        raise OtoloopError(f"{file} holds no column of plain numbers.")
    if first and any(0 < abs(number(rows[first - 1].cells[i]) or 0) < 1 for i in used):
        first -= 1  # no header holds a fraction: this is a spoilt row, to be reported
    values = np.array([[_value(row, i, file) for i in used] for row in rows[first:]])
    names = [rows[first - 1].cells[i] if first else "" for i in used]
    if values.shape[1] > len(values):
        values, names = values.T, [""] * len(values)
    titles = [*table.titles, *(" ".join(row.cells) for row in rows[:first])]
    stated = (p.search(title) for p in (_STATED_RATE, _RATE_WITH_UNIT) for title in titles)
    rate_hz = next(map(_in_hz, filter(None, stated)), None)
    taps = []
    for column, name in enumerate(names):
        if _is_axis(values[:, column]):
            axis_hz = _axis_rate_hz(values[:, column], name, file)
            rate_hz = rate_hz or axis_hz
        else:
            taps.append(column)
    if not taps:
        raise OtoloopError(f"{file} holds times or tap numbers, but no taps.")
    return Contents({"": values[:, taps]}, rate_hz, [names[i] for i in taps if any(names)])


def _is_tap(cell: str) -> bool:
    """A spoilt number counts too, so that it is reported and never taken for a heading."""
    return number(cell) is not None or _SPOILT_NUMBER.search(cell) is not None


def _is_data(row: Row, used: list[int]) -> bool:
    """Not a header, which has a word, or numbers its columns from 0 as pandas does."""
    cells = [row.cells[i] for i in used]
    numbered = cells[not cells[0] :]
    is_pandas_header = len(cells) > 1 and numbered == [*map(str, range(len(numbered)))]
    states_rate = _STATED_RATE.search(" ".join(row.cells))
    return (
        all(map(_is_tap, filter(None, cells)))
        and any(cells)
        and not (is_pandas_header or states_rate)
    )


def _value(row: Row, column: int, file: Path) -> float:
    value = number(row.cells[column])
    if value is None:
        found = f"'{row.cells[column][:40]}'" if row.cells[column] else "an empty cell"
        raise OtoloopError(f"{file}, line {row.line}: expected a number, but found {found}.")
    return value


def _is_axis(column: NDArray[np.float64]) -> bool:
    """Whether it rises steadily, as times and tap numbers do and no path does."""
    return (
        len(column) > 2
        and bool((np.diff(column) >= 0).all())
        and 2 * len(set(column)) > len(column) + 2
    )


def _axis_rate_hz(axis: NDArray[np.float64], name: str, file: Path) -> float | None:
    """The rate that a column of times in s, ms or µs implies; None for tap numbers."""
    step = (axis[-1] - axis[0]) / (len(axis) - 1)
    if re.search("hz|freq", name, re.IGNORECASE):
        raise OtoloopError(f"{file} holds a frequency response, but an impulse response is needed.")
    if (np.diff(axis) == 1).all():
        return None
    slack = np.abs(axis - np.linspace(axis[0], axis[-1], len(axis))).max() / step
    rates = [rate for unit in (1, 1e3, 1e6) if 4_000 <= (rate := unit / step) <= 768_000]
    if not rates or slack > 0.9 or np.diff(axis).max() > 1.9 * step:
        raise OtoloopError(
            f"{file}: a column rises steadily, but not as even times or tap numbers."
        )
    usual = min(USUAL_RATES_HZ, key=lambda usual: abs(usual - rates[0]))
    return usual if abs(usual / rates[0] - 1) <= (2 * slack + 0.01) / len(axis) else rates[0]
