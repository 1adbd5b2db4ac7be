"""Reads tables of dB over frequency: a receiver's response, or a listener's real-ear values."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from otoloop.config.fitting import SIDES
from otoloop.config.real_ear import Curve, RealEars
from otoloop.eardrum.equaliser import TONE_HZ, response_fault
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.settings import validated
from otoloop.tables import Row, number, read_table

WORDS = {
    "frequency": r"freq\w*|fréq\w*|k?hz|f",
    "left": "left|l|le|lt|links|gauche",
    "right": "right|r|re(?= *$)|rt|rechts|droite",
    "reug": r"reug|open.?ear|unaided gain",
    "recd": "recd|coupler difference",
    "level": r"db\w*|spl|level|magnitude|mag|response|gain|amplitude|raw|output|sensitivity",
    "linear": r"linear|lin|pa|v|mv|volts?|ohms?|real|imag\w*",
    "other": r"phase|deg\w*|impedance|thd|distortion|coherence|notes?|comments?|date|id|index",
}
EMPTY = "", "-", "–", "na", "n/a", "#n/a", "nan", "null"
HIGHEST_KHZ = 100
STEPS_AN_OCTAVE = 24
WIDEST_GAP_OCTAVES = 1.1
WIDEST_RANGE_DB = 60


@dataclass(frozen=True)
class Column:
    name: str
    tags: frozenset[str]
    values_db: dict[float, float]  # by frequency

    def curve(self) -> Curve:
        """Of many points, the highest in each small step stands for it."""
        hz, db = np.transpose(sorted({round(f, 1): db for f, db in self.values_db.items()}.items()))
        steps = np.round(STEPS_AN_OCTAVE * np.log2(hz))
        kept = [np.flatnonzero(steps == step) for step in np.unique(steps)]
        highest = sorted({0, len(hz) - 1, *(points[db[points].argmax()] for points in kept)})
        return Curve.of(hz[highest], db[highest])


def read_response(path: PathLike, side: str = "left") -> Curve:
    """In dB re 1 kHz. Of a column for each ear, it takes that side's."""
    columns = _read_columns(path)
    if any(column.tags & {"reug", "recd"} for column in columns):
        raise OtoloopError(f"{path} holds an ear's values. They go to `otoloop fit --real-ear`.")
    if all(not column.name for column in columns) and len(columns) == 2:
        columns = columns[:1]  # with no header, level and phase
    columns = [c for c in columns if side in c.tags or not c.tags & {*SIDES}]
    columns = [c for c in columns if c.tags & {"level", side}] or columns
    if len(columns) != 1:
        names = ", ".join(f"'{column.name}'" for column in columns) or "none"
        raise OtoloopError(
            f"{path} needs one column of dB for the {side} receiver. It has {names}."
        )
    curve = columns[0].curve()
    if fault := response_fault(curve):
        raise OtoloopError(f"{path}: {fault}")
    hz = np.array(curve.frequencies_hz)
    inside = np.r_[250, hz[(hz > 250) & (hz < 6000)], 6000]
    if (gaps := np.diff(np.log2(inside))).max() > WIDEST_GAP_OCTAVES:
        raise OtoloopError(
            f"{path} has no value for over an octave above {inside[gaps.argmax()]:g} Hz, where a"
            " resonance could lie."
        )
    if np.ptp(curve.at(inside)) > WIDEST_RANGE_DB:
        raise OtoloopError(f"{path} spans over {WIDEST_RANGE_DB} dB, which no receiver does.")
    return Curve.of(hz, np.clip(curve.values_db - curve.at(TONE_HZ), -100, 100))


def read_real_ear(path: PathLike) -> dict[str, Any]:
    """The keys of a `real_ear` section. Values that name no ear are both ears'."""
    section: dict[str, Any] = {}
    for column in _read_columns(path):
        kinds, sides = column.tags & {"reug", "recd"}, column.tags & {*SIDES}
        if len(kinds) != 1 or len(sides) > 1:
            raise OtoloopError(
                f"{path}: '{column.name}' must say REUG (the open ear's gain) or RECD, and may name"
                " an ear, as in the header 'frequency,left REUG,left RECD'."
            )
        ear = section.setdefault(min(sides), {}) if sides else section
        if min(kinds) in ear:
            raise OtoloopError(f"{path} gives '{column.name}' twice. Keep one.")
        curve = column.curve()
        if curve.frequencies_hz[0] > 1000 or curve.frequencies_hz[-1] < 2000:
            raise OtoloopError(f"{path}: '{column.name}' must run at least from 1000 to 2000 Hz.")
        ear[min(kinds)] = curve.model_dump(mode="json")
    validated(RealEars, section, path)
    return section


def _read_columns(path: PathLike) -> list[Column]:
    """The frequencies run down a column or along the first row."""
    table = read_table(path)
    rows = [list(row.cells) for row in table.rows]
    first = rows[0][1:]
    if len(first) > 2 and _frequency(rows[0][0]) is None and all(map(_frequency, first[1:])):
        rows, places = _transposed(table.rows)
    else:
        places = [f"line {row.line}" for row in table.rows]
    heads = next((i for i, row in enumerate(rows) if any(map(_value_or_frequency, row))), len(rows))
    if heads == len(rows) or len(rows[0]) < 2:
        raise OtoloopError(f"{path} needs frequencies, and values in dB beside them.")
    names = _names(rows[:heads] or _commented_header(table.titles, len(rows[0])), len(rows[0]))
    tags = [_tags(name) for name in names]
    axis = next((i for i, said in enumerate(tags) if said == {"frequency"}), 0)
    hz = _frequencies(path, [row[axis] for row in rows[heads:]], places[heads:])
    titled = frozenset().union(*map(_tags, table.titles))
    columns = []
    for index, (name, said) in enumerate(zip(names, tags, strict=True)):
        cells = [row[index] for row in rows[heads:]]
        is_text = not said - {"left", "right"} and all(_decibels(cell) is None for cell in cells)
        if index == axis or "other" in said or is_text:
            continue
        if "linear" in said and not re.search("(?i)db", name):
            raise OtoloopError(f"{path}: '{name}' is not in dB.")
        values: dict[float, float] = {}
        for f, cell, place in zip(hz, cells, places[heads:], strict=True):
            if cell.lower() in EMPTY or not 10 <= f <= 48_000:
                continue
            value = _decibels(cell)
            if value is None or abs(value) > 200:
                raise OtoloopError(f"{path}, {place}: '{cell[:40]}' is not a number of dB.")
            if values.setdefault(f, value) != value:
                raise OtoloopError(f"{path}, {place}: there are two values for {f:g} Hz.")
        if not said & {"reug", "recd"} and len(kinds := titled & {"reug", "recd"}) == 1:
            said |= kinds
        if not said & {*SIDES} and len(sides := _titled_sides(table.titles)) == 1:
            said |= sides
        columns += [Column(name, said, values)] * bool(values)
    if not columns:
        raise OtoloopError(f"{path} holds no values in dB.")
    return columns


def _transposed(rows: list[Row]) -> tuple[list[list[str]], list[str]]:
    columns = [list(column) for column in zip(*(row.cells for row in rows), strict=True)]
    return columns, [f"column {index}" for index in range(1, len(columns) + 1)]


def _commented_header(titles: list[str], width: int) -> list[list[str]]:
    """Measuring programs put theirs in the last comment."""
    last = titles[-1].lstrip("*#%/ ") if titles else ""
    cells = re.split(r"\s*[,;\t]\s*" if re.search("[,;\t]", last) else r"\s+(?![(\[])", last)
    return [cells] if len(cells) == width and "frequency" in _tags(cells[0]) else []


def _names(header: list[list[str]], width: int) -> list[str]:
    """Above the last row, a merged cell holds for the empty ones to its right."""
    for row in header[:-1]:
        for index in range(2, width):
            row[index] = row[index] or row[index - 1]
    return [" ".join(row[index] for row in header).strip() for index in range(width)]


def _tags(text: str) -> frozenset[str]:
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=D)(?=[LR]\b)|_", " ", text).lower()
    return frozenset(tag for tag, any_of in WORDS.items() if re.search(rf"\b({any_of})\b", words))


def _titled_sides(titles: list[str]) -> frozenset[str]:
    return frozenset(s for s in SIDES if re.search(rf"(?i)\b{s}\b", " ".join(titles)))


def _frequencies(path: PathLike, cells: list[str], places: list[str]) -> list[float]:
    hz = []
    for cell, place in zip(cells, places, strict=True):
        if (value := _frequency(cell)) is None:
            raise OtoloopError(f"{path}, {place}: '{cell[:40]}' is not a frequency.")
        hz.append(value)
    scale = 1000 if max(hz) <= HIGHEST_KHZ else 1
    grouped = [bool(re.fullmatch(r"[1-9]\d?[.,]\d{3}", cell)) for cell in cells]
    if scale == 1 and max(hz) < 1000:  # then 1,000 is a thousand
        return [round(f * (1000 if is_so else 1), 3) for f, is_so in zip(hz, grouped, strict=True)]
    return [round(f * scale, 3) for f in hz]


def _frequency(cell: str) -> float | None:
    digits = cell.lower().removesuffix("hz").strip()
    value = number(digits.removesuffix("k"))
    return None if value is None or value < 0 else value * (1000 if digits[-1] == "k" else 1)


def _decibels(cell: str) -> float | None:
    return number(re.sub(r"(?i)\s*db\s*(spl)?$", "", cell))


def _value_or_frequency(cell: str) -> bool:
    return _frequency(cell) is not None or _decibels(cell) is not None
