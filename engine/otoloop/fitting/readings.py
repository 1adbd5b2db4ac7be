"""Finds the labelled values in a table, a YAML or JSON file, or a command line.

Audiograms and target tables come in many layouts, but in all of them a value's meaning is the sum
of the labels above it and beside it. Values stay as text, so that a fault in one listener's ear
does not keep anyone else from being fitted.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, read_text
from otoloop.fitting.labels import Label, label, names_values, role, words
from otoloop.settings import parse_yaml
from otoloop.tables import Row, number, read_table

MAX_VALUES = 300_000


@dataclass(frozen=True, slots=True)
class Reading:
    label: Label
    text: str
    where: str


def read_readings(path: PathLike) -> list[Reading]:
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods", ".pdf"):
        raise OtoloopError(f"{path} is not text. Save the table as CSV.")
    if suffix == ".json":
        return nested_readings(_parse_json(read_text(path), path), path)
    if suffix in (".yaml", ".yml"):
        return nested_readings(parse_yaml(read_text(path), path), path)
    return _limited(_from_rows(read_table(path).rows, str(path)), path)


def nested_readings(data: Any, source: object) -> list[Reading]:
    try:
        return _limited(_from_nested(data, Label(), None, str(source)), source)
    except RecursionError:
        raise OtoloopError(f"{source} is nested too deeply.") from None


def _limited(readings: Iterator[Reading], source: object) -> list[Reading]:
    found = []
    for count, reading in enumerate(readings):
        if count == MAX_VALUES:
            raise OtoloopError(f"{source} holds over {MAX_VALUES:,} values.")
        if reading.label.kind != "other":
            found.append(reading)
    return found


def _frequency(text: str, where: str) -> Label:
    """A cell that must be a frequency, unless it names a summary such as PTA."""
    found = label(text)
    if found.kind == "other" or (
        found.hz and re.fullmatch(r"(?i)[\d\s.,']+(e\+?\d+|k\d?)?\s*(hz)?", text)
    ):
        return found
    hint = " Are the columns swapped?" if number(text) is not None else ""
    raise OtoloopError(f"{where}: '{text}' is not a frequency.{hint}")


def _as_label(kind: str, text: str, where: str) -> Label:
    if kind == "hz":
        return _frequency(text, where)
    return Label(listener=text) if kind == "listener" else label(text)


# ---- Tables ----


def _from_rows(rows: list[Row], source: str) -> Iterator[Reading]:
    start = next((i for i, row in enumerate(rows) if _is_header(row)), None)
    if start is None:
        raise OtoloopError(
            f"{source} has no header that names the frequencies. Start it with a line such as"
            " 'frequency,left,right' or 'ear,250,500,1000,2000,4000'."
        )
    header, body = rows[start], [row for row in rows[start + 1 :] if row.cells != rows[start].cells]
    names = _joined(rows[start - 1] if start else None, header)
    roles = {i: kind for i in range(len(names)) if (kind := _role_of(i, names, body))}
    columns = {i: label(n) for i, n in enumerate(names) if i not in roles and names_values(n)}
    if "hz" not in roles.values() or len({c.side for c in columns.values()} - {None}) == 1:
        columns |= {i: Label() for i in _strays(names, body) if i not in roles | columns}
    a_row_each = (
        all(c.hz is None or c.side for c in columns.values()) and "hz" not in roles.values()
    )
    above: dict[int, str] = {}
    for count, row in enumerate(body, 1):
        where = f"{source}, line {row.line}"
        has_digits = any(re.search(r"\d", cell) for cell in row.cells)
        is_units = count == 1 and "hz" in roles.values() and not has_digits
        if is_units or not any(row.cells[i] for i in columns):
            continue
        if _is_header(row) and not any(number(row.cells[i]) is not None for i in columns):
            raise OtoloopError(f"{where}: a second table starts here. Keep to one header.")
        _check_width(row, names, where)
        beside = Label(listener=str(count) if a_row_each else None)
        for i, kind in roles.items():
            if beside.kind == "other" and kind == "hz":
                continue
            text = row.cells[i] or ("" if kind == "hz" else above.get(i, ""))  # merged cells
            above[i] = text
            beside |= _as_label(kind, text, where)
        for i, heading in columns.items():
            yield Reading(beside | heading, row.cells[i], f"{where}, column '{names[i]}'")


def _is_header(row: Row) -> bool:
    """It has a column of frequencies, or three frequencies that are in order or name an ear."""
    if any(role(cell) == "hz" for cell in row.cells):
        return sum(map(bool, row.cells)) > 1
    found = [heading for heading in map(label, row.cells) if heading.hz]
    hz = [heading.hz or 0 for heading in found]
    in_order = hz[:3] in (sorted(set(hz[:3])), sorted(set(hz[:3]), reverse=True))
    return len(hz) >= 3 and min(hz) < 1000 < max(hz) and (in_order or bool(found[0].side))


def _joined(upper: Row | None, header: Row) -> list[str]:
    """The headings, with the ears that a row of merged cells above them may name."""
    names, side = list(header.cells), ""
    if upper and all(label(cell).side for cell in upper.cells[1:] if cell):
        for i, cell in enumerate(upper.cells):
            side = label(cell).side or side
            if side and any(upper.cells[1:]) and not role(names[i]):
                names[i] = f"{side} {names[i]}"
    return names


def _role_of(column: int, names: list[str], body: list[Row]) -> str | None:
    name = names[column]
    across = sum(label(other).hz is not None for other in names) >= 3
    found = role(name)
    if found and not (found == "hz" and across):  # there, "Frequency" heads the other headings
        return found
    if not label(name).blank:
        return None
    if "level" in words(name) and (across or any("gain" in words(other) for other in names)):
        return "level"
    cells = [label(text) for text in {row.cells[column] for row in body} if text]
    if cells and across and column == 0 and all(cell.hz is None for cell in cells):
        return "label"
    return "label" if cells and all(c.side and c.hz is None for c in cells) else None


def _strays(names: list[str], body: list[Row]) -> list[int]:
    """Columns of fives, as thresholds are: their heading may be an ear or a frequency misspelt."""
    fives = ((i, [number(row.cells[i]) for row in body if row.cells[i]]) for i in range(len(names)))
    return [
        i
        for i, values in fives
        if len(values) > 1 and all(x is not None and x % 5 == 0 for x in values)
    ]


def _check_width(row: Row, names: list[str], where: str) -> None:
    """A decimal comma in a comma-separated row would shift the cells after it."""
    last = max(i for i, name in enumerate(names) if name)
    if extra := [cell for cell in row.cells[last + 1 :] if number(cell) is not None]:
        raise OtoloopError(f"{where}: '{extra[0]}' stands in a column that has no heading.")


# ---- YAML and JSON ----


def _parse_json(text: str, source: object) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in pairs:
            if result.setdefault(key, value) is not value:
                raise OtoloopError(f"{source}: '{key}' is given twice.")
        return result

    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=str)
    except json.JSONDecodeError as error:
        raise OtoloopError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise OtoloopError(f"{source} is nested too deeply.") from None


def _items(node: Any) -> Sequence[Any] | None:
    """A list, also as typed on one line: '20 25 30', '20, 25, 30' or '250:20, 500:25'."""
    if hasattr(node, "tolist"):
        node = node.tolist()
    if isinstance(node, list | tuple):
        return node
    if not isinstance(node, str):
        return None
    text = re.sub(r"\s*([:=])\s*", r"\1", node.strip())
    items = [item.strip() for item in re.split("[,;]", text)] if re.search("[,;]", text) else None
    return items or (text.split() if len(re.findall(r"(?<!\S)-?[\d.]", text)) > 1 else None)


def _text(node: Any) -> str:
    return "" if node is None else str(node).strip()


def _holds_ears(node: Any) -> bool:
    return isinstance(node, Mapping) and any(
        label(str(key)).side and (isinstance(value, Mapping) or _items(value))
        for key, value in node.items()
    )


def _from_nested(
    node: Any, outer: Label, frequencies: Sequence[Any] | None, where: str
) -> Iterator[Reading]:
    if isinstance(node, Mapping):
        yield from _from_mapping(node, outer, frequencies, where)
    elif outer.kind == "other":
        return
    elif outer.hz is not None and not isinstance(node, list):
        yield Reading(outer, _text(node), where)
    elif (items := _items(node)) is not None:
        yield from _from_list(items, outer, frequencies, where)
    elif outer.level_db or (outer.side and re.search(r"\d", _text(node))):
        yield Reading(outer, _text(node), where)


def _from_mapping(
    node: Mapping[Any, Any], outer: Label, frequencies: Sequence[Any] | None, where: str
) -> Iterator[Reading]:
    rest = {}
    for key, value in node.items():
        kind = role(str(key))
        if kind == "hz" and (items := _items(value)) and len(items) > 2:
            frequencies = items
        elif kind and not isinstance(value, Mapping | list):
            outer |= _as_label(kind, _text(value), where)
        else:
            rest[str(key)] = value
    for key, value in rest.items():
        found = label(key)
        if _holds_ears(value) and found.kind is None and found.level_db not in (50, 65, 80):
            found = Label(listener=outer.listener or key)
        elif not names_values(key) and not isinstance(value, Mapping | list):
            continue
        yield from _from_nested(value, outer | found, frequencies, f"{where}: {key}")


def _from_list(
    items: Sequence[Any], outer: Label, frequencies: Sequence[Any] | None, where: str
) -> Iterator[Reading]:
    pairs = [re.split("[:=]", item) if isinstance(item, str) else item for item in items]
    if any(isinstance(item, Mapping) for item in items):
        for count, item in enumerate(items, 1):
            own = Label(listener=str(count) if _holds_ears(item) else None)
            yield from _from_nested(item, outer | own, frequencies, f"{where}: item {count}")
        return
    if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
        if frequencies is None:
            if outer.side is None:
                return
            raise OtoloopError(
                f"{where}: these values have no frequencies. List the frequencies too, or write"
                " pairs such as 250:20, 500:25."
            )
        if len(items) != len(frequencies):
            raise OtoloopError(
                f"{where} has {len(items)} values for {len(frequencies)} frequencies."
            )
        pairs = list(zip(frequencies, items, strict=True))
    for hz, value in pairs:
        yield Reading(outer | _frequency(_text(hz), where), _text(value), f"{where} at {hz}")
