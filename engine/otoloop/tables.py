"""Turns delimited text, as people and spreadsheets save it, into rows of cells."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from unicodedata import normalize

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, read_text

SAMPLED_LINES = 200  # the separator is judged from the last of a file's lines

_COMMENT = re.compile(r'[ "]*(#(?!N/A|[A-Z/0]+[!?])|%|\*|//)')  # but no spreadsheet's #DIV/0!
_LINE = re.compile(
    r'((?:(?<![^,;\t\r\n])"[^"]{0,2000}"|[^\r\n])*+)(?:\r\n?|\n)'
)  # quotes may span lines
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ',.])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_COMMA_DECIMALS = re.compile(r"(\s*[+\-−]?\d+(,\d+)?(e[+-]?\d+)?(\s+|$))+", re.IGNORECASE)
_NEVER_TWO_CELLS = re.compile(r",0\d|[-−]0,|,\d+e|,\d+\s+\S+,", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int  # in the file, from 1
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    """`rows` start with the header, if there is one. All have the same width, none is empty, and
    cells are trimmed. `titles` are the comments, and the lines of text above the header."""

    titles: list[str]
    rows: list[Row]
    spaced: bool  # split at spaces, so a short row does not show which cell it lacks


def read_table(path: PathLike) -> Table:
    return parse_table(read_text(path), path)


def parse_table(text: str, source: object) -> Table:
    titles, lines = [], []
    for index, line in enumerate(_LINE.findall(text + "\n"), 1):
        is_comment = _COMMENT.match(line) is not None
        if is_comment or line.strip('"').lower().startswith("sep="):
            titles.append(line.strip())
        elif line.strip(' \t,;|"\xa0\x1a') and not re.fullmatch(r"[ |:]*---[-|: ]*", line):
            lines.append((index, line))
    if not lines:
        raise OtoloopError(f"{source} holds no table.")
    separator = _separator([line for _, line in lines[-SAMPLED_LINES:]])
    try:
        rows = [Row(index, _split(line, separator)) for index, line in lines]
    except csv.Error as error:
        raise OtoloopError(f"{source} is not a table of text ({error}).") from None
    usual = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    first = next((i for i, row in enumerate(rows) if not _is_title(row, usual, separator)), 0)
    titles += [line.strip() for _, line in lines[:first]]
    return Table(titles, _without_empty_columns(rows[first:], source), separator is None)


def number(cell: str) -> float | None:
    """A cell's value, or None. A lone comma is a decimal mark, so `1,000` is 1."""
    text = " ".join(
        normalize("NFKC", cell).replace("−", "-").replace("–", "-").replace("’", "'").split()
    )
    if not _NUMBER.fullmatch(text.replace(",", ".")) and (grouped := _GROUPED.fullmatch(text)):
        text = text.replace(grouped[1], "")
    text = text.replace(",", ".")
    return float(text) if _NUMBER.fullmatch(text) else None


def _separator(lines: list[str]) -> str | None:
    """None stands for runs of spaces."""
    lines = [re.sub(r'"[^"]*"', "q", line) for line in lines]
    body = [line for line in lines if re.search(r"\d", line)] or lines
    for mark in "\t;|":
        if 2 * sum(mark in line for line in body) > len(body):
            return mark
    decimals = [line for line in body if _COMMA_DECIMALS.fullmatch(line)]
    if 2 * len(decimals) > len(body) and any(map(_NEVER_TWO_CELLS.search, decimals)):
        return None
    return "," if 2 * sum("," in line for line in body) > len(body) else None


def _split(line: str, separator: str | None) -> tuple[str, ...]:
    if separator is None:
        return tuple(cell.strip('"') for cell in re.findall(r'"[^"]*"|\S+(?: [(\[]\S+)?', line))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return tuple(cell.strip() for cell in cells)


def _is_title(row: Row, usual_width: int, separator: str | None) -> bool:
    filled = [cell for cell in row.cells if cell]
    words = [cell for cell in filled if number(cell) is None]
    if separator is None:
        return len(row.cells) != usual_width and 2 * len(words) >= len(filled)
    return bool(words) and len(filled) == 1 and bool(row.cells[0]) and usual_width > 1


def _without_empty_columns(rows: list[Row], source: object) -> list[Row]:
    rows = [row for row in rows if any(row.cells)]
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    if not 0 < len(used) * len(rows) <= 10_000_000:
        raise OtoloopError(f"{source} holds no table, or one of over ten million cells.")
    return [
        Row(
            row.line, tuple(row.cells[column] if column < len(row.cells) else "" for column in used)
        )
        for row in rows
    ]
