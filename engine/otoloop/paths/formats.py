"""The layouts of path files. Each gives its numbers, and what the file says about them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.errors import OtoloopError
from otoloop.files import read_text
from otoloop.sound import read_sound
from otoloop.tables import Row, number, parse_table

MAX_BYTES = 256 << 20
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".text", ".tab", ".prn")
RATE_NAME = r"(?:[a-z]?fs|f_s|sr|srate|(?:sampl(?:e|ing)[ _]?)?rate|sampl\w+[ _]?freq\w*)(?:_?hz)?"
NOT_READ = {  # by a pattern for the file's suffix, a colon, and its first bytes
    r"\.sofa:": "a SOFA file",
    r"\.(frd|zma):|.*[:\n]\W*freq\w*\W*hz": "a frequency response",
    r"\.(pir|mdat|mls|tim):": "a measuring program's own file",
    r"\.(xlsx?|ods):": "a spreadsheet",
    r"\.\w+:(# created by octave|.*# name: .*# type: )": "Octave text (its -v7 is read)",
    r"\.\w+:(matlab 7\.3|.hdf)": "HDF5, as a version 7.3 MAT file is (-v7 is read)",
    r"\.xml:|\.\w+:<\?xml": "XML",
}
_SPOILT_NUMBER = re.compile(r"(?i)^\W?(nan|inf|infinity|n/?a|null)$|^#|(?<![\d.])0[.,]\d{3}")


@dataclass(frozen=True)
class Contents:
    layout: str
    arrays: dict[str, NDArray[Any]]
    rates_hz: dict[str, float] = field(default_factory=dict)  # by where each is stated
    remarks: list[str] = field(default_factory=list)
    headings: list[str] = field(default_factory=list)
    axes: dict[str, NDArray[Any]] = field(default_factory=dict)  # times or tap numbers, by name
    start_s: float | None = None
    scale: float = 1


def read_contents(file: Path) -> Contents:
    if file.stat().st_size > MAX_BYTES:
        raise OtoloopError(f"{file} is over the limit of {MAX_BYTES >> 20} MB for a path file.")
    suffix = file.suffix.lower()
    with file.open(encoding="latin-1") as stream:
        start = f"{suffix}:{stream.read(1000)}".lower()
    for pattern, kind in NOT_READ.items():
        if re.match(pattern, start, re.DOTALL):
            raise OtoloopError(f"{file} is {kind}. Export an impulse response as WAV or CSV.")
    if suffix in TEXT_SUFFIXES:
        text = read_text(file)
        return (_rew if "// Sample interval" in text else _table)(text, file)
    if suffix in (".mat", ".npy", ".npz"):
        return _variables(file, suffix[1:].upper())
    samples, rate_hz = read_sound(file)
    return Contents("a sound file", {"": samples}, {"its header": rate_hz})


def _variables(file: Path, kind: str) -> Contents:
    try:
        if kind == "MAT":
            from scipy.io import loadmat

            found = _flattened(loadmat(file, simplify_cells=True))
        else:
            with file.open("rb") as stream:
                found = _flattened(np.load(stream, allow_pickle=False))
    except Exception:  # these loaders raise nearly anything on a damaged file
        raise OtoloopError(f"{file} is damaged, cut off or not a {kind} file of numbers.") from None
    remarks = [f"{name} = {value}" for name, value in found.items() if value.size == 1]
    arrays = {name: a for name, a in found.items() if a.size > 1 and a.dtype.kind in "fiuc"}
    times = [name for name in arrays if re.fullmatch(r"(?i)(t|times?)(_.?s)?", name)]
    axes = {name: arrays.pop(name) for name in times if _is_axis(arrays[name])}
    return Contents(f"{kind} arrays", arrays, remarks=remarks, axes=axes)


def _flattened(value: Any, name: str = "") -> dict[str, NDArray[Any]]:
    """Every array in MATLAB's structures and cells, under a dotted name."""
    if isinstance(value, Mapping):
        parts = [(key, part) for key, part in value.items() if not key.startswith("__")]
    elif isinstance(value, list) or np.asarray(value).dtype == object:
        parts = list(enumerate(value, 1)) if isinstance(value, list) or np.ndim(value) else []
    else:
        return {name: np.squeeze(value)}
    found = (_flattened(part, f"{name}.{key}".lstrip(".")) for key, part in parts)
    return {dotted: array for arrays in found for dotted, array in arrays.items()}


def _rew(text: str, file: Path) -> Contents:
    """Room EQ Wizard: comments, lines of `value // key`, and one tap a line."""
    field_line = re.compile(r"(?m)^(\S+) // (.+?)\s*$")
    said = {key: number(value) or 0 for value, key in field_line.findall(text)}
    taps = _table(field_line.sub("", text), file).arrays[""]
    peak, step_s = said.pop("Peak value before normalisation", 0), "Sample interval (seconds)"
    normalised = re.search(r"\* IR is normali[sz]ed", text)
    known = {step_s, "Start time (seconds)", "Response length", "Peak index", "Data offset (dB)"}
    faults = {
        "is cut off: it lacks some of its response length": said.get("Response length")
        != len(taps),
        "is a minimum-phase version, which lacks the delay": "IR is the min phase" in text,
        "is normalised, but states no peak": normalised and not peak,
        "states no sample interval": not said.get(step_s),
        f"has the unknown field '{min(said.keys() - known, default='')}'": said.keys() - known,
    }
    for fault in filter(faults.get, faults):
        raise OtoloopError(f"{file} {fault}. Export the plain impulse response from REW again.")
    rates, scale = {"its sample interval": 1 / said[step_s]}, abs(peak) if normalised else 1
    return Contents(
        "REW text", {"": taps}, rates, [], [], {}, said.get("Start time (seconds)"), scale
    )


def _table(text: str, file: Path) -> Contents:
    """Titles, a header, and columns of taps, times or tap numbers; or the same in rows."""
    table = parse_table(re.sub(r'(?m)^""$(?=\n+[-+.\d"])', "0", text), file)  # a lone empty cell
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
    remarks = [*table.titles, *(" ".join(row.cells) for row in rows[:first])]
    axes, taps = {}, []
    for i, name in enumerate(names):
        if re.fullmatch(RATE_NAME, name, re.IGNORECASE):
            remarks.append(f"{name} = {values[0, i]}")
        elif re.search(r"(?i)freq|phase|imag|^f?\W*k?hz\W*$|(?<![a-z])db", name):
            raise OtoloopError(f"{file} has '{name}', as a frequency response does. Give the taps.")
        elif _is_axis(values[:, i]):
            axes[name or f"column {i + 1}"] = values[:, i]
        else:
            taps.append(i)
    if not taps:
        raise OtoloopError(f"{file} holds times or tap numbers, but no taps.")
    headings = [names[i] for i in taps if any(names)]
    return Contents("a table", {"": values[:, taps]}, {}, remarks, headings, axes)


def _is_tap(cell: str) -> bool:
    """A spoilt number counts too, so that it is reported and never taken for a heading."""
    return number(cell) is not None or _SPOILT_NUMBER.search(cell) is not None


def _is_data(row: Row, used: list[int]) -> bool:
    """Not a header, which has a word, or numbers its columns from 0 as pandas does."""
    cells = [row.cells[i] for i in used]
    numbered = cells[not cells[0] :]
    is_header = len(cells) > 1 and numbered == [*map(str, range(len(numbered)))]
    states_rate = re.match(rf"(?i)\W*{RATE_NAME}\b", " ".join(row.cells))
    return any(cells) and all(map(_is_tap, filter(None, cells))) and not (is_header or states_rate)


def _value(row: Row, column: int, file: Path) -> float:
    if (value := number(row.cells[column])) is None:
        found = f"'{row.cells[column][:40]}'" if row.cells[column] else "an empty cell"
        raise OtoloopError(f"{file}, line {row.line}: expected a number, but found {found}.")
    return value


def _is_axis(column: NDArray[Any]) -> bool:
    """Whether it rises steadily, as times and tap numbers do and no path does."""
    rises = column.ndim == 1 and len(column) > 2 and bool((np.diff(column) >= 0).all())
    return rises and 2 * len(set(column)) > len(column) + 2
