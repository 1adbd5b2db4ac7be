"""The layouts of audiograms and target tables. Each turns a file into flat records."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple
from xml.etree import ElementTree

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, read_text
from otoloop.fitting.labels import SIDES, Column, Columns, Record, column, frequencies, label
from otoloop.fitting.nested import nested_records
from otoloop.settings import parse_yaml
from otoloop.tables import Row, Table, number, parse_table

Source = PathLike | Mapping[str, Any]

NHANES_THRESHOLD = re.compile(r"(?i)auxu(500|\dk)([12]?)([lr])")
NOAH = {  # the elements that bear on a tone threshold
    **dict.fromkeys(("NOAHPatientNumber", "FirstName", "LastName", "ActionDate"), "listener"),
    **dict.fromkeys(("StimulusSignalOutput", "dBWeighting", "TonePointStatus"), "type"),
    **dict.fromkeys(("HearingInstrument_1_Condition", "HearingInstrument_2_Condition"), "type"),
    **{"StimulusFrequency": "frequency", "StimulusLevel": "threshold", "MaskingLevel": "masked"},
}


class Sheet(NamedTuple):
    layout: str
    records: Iterable[Record]
    titles: Sequence[str] = ()


def read_sheet(source: Source, columns: Columns, file: str) -> Sheet:
    suffix = Path(file).suffix.lower()
    if suffix in (".xls", ".xlsx", ".ods", ".pdf", ".xpt", ".sav", ".mat", ".nhax"):
        raise OtoloopError(f"{file} is in the {suffix} format, which is not read. Export CSV.")
    if isinstance(source, Mapping) or suffix in (".json", ".yaml", ".yml"):
        parse = _parse_json if suffix == ".json" else parse_yaml
        data = source if isinstance(source, Mapping) else parse(read_text(file), file)
        return Sheet("nested keys", nested_records(data, columns, Record([], [], file)))
    if not (text := read_text(file)).lstrip().startswith("<"):
        return _table(parse_table(text, file), columns, file)
    if "ToneThresholdAudiogram" not in text:
        raise OtoloopError(f"{file} is XML, but holds no Noah (HIMSA) tone audiogram. Export CSV.")
    try:
        return Sheet("Noah XML", _noah(ElementTree.fromstring(text.lstrip()), {}, file))
    except ElementTree.ParseError as error:
        raise OtoloopError(f"{file} is not valid XML: {error}.") from None


def _table(table: Table, columns: Columns, file: str) -> Sheet:
    is_nhanes = any(NHANES_THRESHOLD.fullmatch(c) for row in table.rows[:20] for c in row.cells)
    columns = partial(_nhanes, columns) if is_nhanes else columns
    titles, header, body = _header(table, columns, file)
    schema = [columns(name or f"blank{i}") for i, name in enumerate(header.cells, 1)]
    across = sum(c.role == "value" and bool(frequencies(c.label)) for c in schema) > 1
    cells = [[row.cells[i] for row in body] for i in range(len(schema))]
    schema[0] = schema[0]._replace(role=_corner(header.cells[0], schema[0].role, cells[0], across))
    roles = {c.role for c in schema}
    whole = across and not roles & {"frequency", "label", "level"}
    for key, texts in zip(schema, cells, strict=True):
        repeats = any(a and a == b for a, b in pairwise(texts))
        if key.role in ("listener", "label") and not (whole or repeats) and any(texts[:1]):
            for i in range(1, len(texts)):  # merged cells
                texts[i] = texts[i] or texts[i - 1]
    records = []
    for row, own in zip(body, zip(*cells, strict=True), strict=True):
        where, filled = f"{file}, line {row.line}", [cell for cell in row.cells if cell]
        if table.spaced and 1 < len(filled) < sum(map(bool, header.cells)):
            raise OtoloopError(f"{where} is short, and spaces hide where. Put - in empty cells.")
        role = schema[row.cells.index(filled[0])].role
        is_name = role == "listener" and " " not in filled[0]
        if filled[1:] or is_name or number(filled[0]) is not None:
            records.append(Record(schema, own, where, whole * (row.line - header.line)))
        elif role != "label" or not label(filled[0]) <= SIDES | {"label"}:
            titles.append(filled[0])
    each = "threshold" if "label" in roles else "frequency"
    each = "listener" if whole else "ear" if across else each
    return Sheet("NHANES" if is_nhanes else f"a row for each {each}", records, titles)


def _corner(heading: str, role: str, cells: list[str], across: bool) -> str:
    """The first column's role. It may number the rows, or name them if frequencies run across."""
    is_blank = role == "unknown" and not label(heading)
    if is_blank and any(cells == [*map(str, range(n, n + len(cells)))] for n in (0, 1)):
        return "harmless"
    are_ears = any(cells) and all(label(cell) & SIDES for cell in cells if cell)
    names_rows = is_blank or role == "frequency" or (role in ("unknown", "value") and are_ears)
    return "label" if across and names_rows else role


def _nhanes(columns: Columns, name: str) -> Column:
    """Of the survey's variables, only SEQN and the first test's thresholds bear on a fitting."""
    if match := NHANES_THRESHOLD.fullmatch(name):
        return column(name, f"{match[1]} {match[3]} {'retest' * (match[2] == '2')}")
    found, is_variable = columns(name), re.fullmatch(r"[A-Z\d_]{5,}|[a-z\d_]{5,}", name)
    return Column(name, "harmless") if is_variable and found.role == "unknown" else found


def _header(table: Table, columns: Columns, file: str) -> tuple[list[str], Row, list[Row]]:
    """The titles, the header and the body. A header has a column of frequencies or three
    frequencies, and takes in a row of ears or of units on either side."""

    def is_header(row: Row) -> bool:
        found = [columns(cell) for cell in row.cells if cell]
        hz = {hz for c in found if c.role == "value" for hz in frequencies(c.label)}
        is_data = all(number(c.name) is not None for c in found) and any(
            c.name.isdecimal() and len(c.name) == 2 for c in found
        )
        has_column = found[1:] and any(c.role == "frequency" for c in found)
        return bool(has_column) or (len(hz) > 2 and min(hz) <= 1000 < max(hz) and not is_data)

    def joins(row: Row, *corners: str) -> bool:
        roles = {columns(cell).role for cell in row.cells[1:] if cell}
        fits = bool(roles) and roles <= {"value", "frequency"}
        return fits and (not row.cells[0] or columns(row.cells[0]).role in corners)

    rows = table.rows
    if (start := next((i for i, row in enumerate(rows[:100]) if is_header(row)), None)) is None:
        raise OtoloopError(
            f"{file} has no header that names the frequencies. Start it with a line such as"
            " 'frequency,left,right' or 'ear,250,500,1000,2000,4000'."
        )
    end = start + 1
    if rows[end:] and not re.search(r"\d", "".join(rows[end].cells)):
        end += joins(rows[end], "frequency")
    start -= start > 0 and joins(rows[start - 1], "frequency", "label", "value")
    names = list(rows[end - 1].cells)
    for row in rows[start : end - 1]:
        upper = ""
        for i, cell in enumerate(row.cells):
            upper = cell or upper * bool(names[i])  # a merged cell spans the headings below it
            names[i] = f"{upper} {names[i]}".strip()
    titles = [*table.titles, *(" ".join(row.cells).strip() for row in rows[:start])]
    repeated = {row.cells for row in rows[start:end]}
    body = [row for row in rows[end:] if row.cells not in repeated]
    return titles, Row(rows[end - 1].line, tuple(names)), body


def _noah(element: ElementTree.Element, above: dict[str, str], where: str) -> Iterator[Record]:
    own = [*element, *element.iterfind("{*}AudMeasurementConditions/*")]
    texts = above | {n: (e.text or "").strip() for e in own if (n := e.tag.split("}")[-1]) in NOAH}
    if element.tag.endswith("TonePoints"):
        texts["MaskingLevel"] = "yes" * bool(number(texts.get("MaskingLevel", "")))
        keys = [column(key, NOAH[key]) for key in texts]
        yield Record(keys, [*texts.values()], f"{where} at {texts.get('StimulusFrequency')} Hz")
    for part in element:  # comfort and discomfort levels are tone points too
        if element.tag.endswith("ToneThresholdAudiogram") or not part.tag.endswith("TonePoints"):
            yield from _noah(part, texts, where)


def _parse_json(text: str, source: object) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise OtoloopError(f"{source}: '{mode(key for key, _ in pairs)}' is given twice.")
        return dict(pairs)

    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=str)
    except json.JSONDecodeError as error:
        raise OtoloopError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}.") from None
