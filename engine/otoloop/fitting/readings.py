"""From a file's records to one listener's values. Every field is used, harmless, or refused."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from otoloop.errors import OtoloopError
from otoloop.fitting.labels import (
    ASIDE,
    SIDES,
    Columns,
    Label,
    Record,
    frequencies,
    label,
    same_name,
)
from otoloop.tables import number

MAX_CELLS, MAX_RECORDS = 3_000_000, 10_000  # in a file, and for one listener
AUDIOMETER_LIMIT_DB_HL = 90  # the lowest that is usual
EMPTY = {"", "-", "--", "–", "—", ".", "na", "n/a", "#n/a", "nan", "null", "nt", "dnt"}
YES, NO = {"true", "yes", "y", "1", "1.0", "x"}, {"false", "no", "n", "0", "0.0"}


class Reading(NamedTuple):
    label: Label
    text: str
    where: str


Person = tuple[str, list[Record]]  # a listener's name, and records
People = dict[tuple[str, ...], Person]


def by_listener(records: Iterable[Record], source: object) -> tuple[People, bool]:
    """And whether the file names them. Nothing else of the records is read."""
    people: People = {}
    cells, is_named = 0, False
    for record in records:
        if (cells := cells + len(record.cells)) > MAX_CELLS:
            raise OtoloopError(f"{source} holds over {MAX_CELLS:,} values.")
        fields = zip(record.columns, record.cells, strict=True)
        names = [text for key, text in fields if key.role == "listener" and text]
        is_named |= bool(names)
        names = [*dict.fromkeys(names), *[f"row {record.row}"] * bool(record.row)]
        if any(key.role in ("value", "level", "unknown") for key in record.columns):
            people.setdefault(tuple(map(same_name, names)), (" ".join(names), []))[1].append(record)
    if not people:
        raise OtoloopError(f"{source} holds no values by frequency.")
    return people, is_named


def of_listener(people: People, is_named: bool, listener: str | None, source: object) -> Person:
    wanted = same_name(str(listener))
    wanted = f"row {wanted}" if wanted.isdecimal() and not is_named else wanted
    chosen = [
        person
        for own, person in people.items()
        if listener is None or wanted in (*own, " ".join(own), *map(" ".join, pairwise(own)))
    ]
    if len(chosen) == 1 and len(chosen[0][1]) <= MAX_RECORDS:
        return chosen[0]
    names = [name or "one with no name" for name, _ in chosen or people.values()]
    some = ", ".join(names if len(names) < 7 else [*names[:3], "…", names[-1]])
    faults = (
        f"has no listener '{listener}' with values, only {some}. (--column NAME=listener marks a"
        " column of names.)",
        f"has over {MAX_RECORDS:,} rows for one listener.",
        f"holds {len(names)} listeners ({some}). Choose with --listener.",
    )
    raise OtoloopError(f"{source} {faults[min(len(chosen), 2)]}")


def readings_of(record: Record, columns: Columns, ear: str | None) -> list[Reading]:
    """Each value, under the sum of its own heading and the labels beside it."""
    values, marks, notes, beside = [], [], [], Label()
    has_values = any(key.role == "value" for key in record.columns)
    for (name, role, heading), text in zip(record.columns, record.cells, strict=True):
        where, word = f"{record.where}, column '{name}'", text.lower()
        if role == "aside" and word in YES and not heading & SIDES:
            marks.append((heading, where))
        elif role in ("value", "aside") or (role == "level" and not has_values):
            values.append(Reading(heading, text, where))
        elif role == "key":
            beside |= heading
        elif role in ("harmless", "listener") or word in EMPTY:
            continue
        elif role == "note":
            notes.append((text, where))
        elif role == "flag" and word in YES | NO and "status" not in heading:
            if (word in YES) != ("response" in heading):
                marks.append((heading | ({"no_response"} if word in NO else set()), where))
        elif role == "unknown":
            raise OtoloopError(
                f"{where}: the heading is not understood. Say what it holds, as in --column"
                f" '{name}=ignore' (or left, right, a frequency, listener, note)."
            )
        elif not (said := columns(text).label) & ASIDE and (
            "unknown" in said or len(frequencies(said)) != (role == "frequency")
        ):
            kind = "a frequency. Are the columns swapped?" if role == "frequency" else "understood."
            raise OtoloopError(f"{where}: '{text[:40]}' is not {kind} Correct it, or use --column.")
        elif role == "flag" or "no_response" in said:
            marks.append((said | (heading - {"no_response", "masked"}), where))
        else:
            beside |= said | (heading & {"db", "spl", "foreign"})
    values = [value._replace(label=value.label | beside) for value in values]
    for mark, where in marks:
        values = _marked(values, mark, where)
    for text, where in notes:
        values = under_remark(values, text, where, ear)
        _refuse_open_note(values, text, where)
    return values


def _refuse_open_note(values: list[Reading], text: str, where: str) -> None:
    """Free text may correct a level, or say in any words that the audiometer ran out."""
    at_limit = [
        value
        for value in values
        if (number(value.text) or 0) >= AUDIOMETER_LIMIT_DB_HL
        and not value.label & {*ASIDE, "no_response", "gain", "max_output"}
    ]
    corrects = values and re.search(r"(?i)\d\s*db", text)
    row_hz = {hz for value in values for hz in frequencies(value.label)}
    is_placed = len(row_hz) == 1 or frequencies(label(text))  # or else it is about the listener
    if "unknown" in label(text) and ((at_limit and is_placed) or corrects):
        raise OtoloopError(
            f"{where}: the note '{text[:40]}' may change what its row means. Put the right value,"
            " or NR, in the cell, and remove the note or its column (--column NAME=ignore)."
        )


def _marked(values: list[Reading], mark: Label, where: str) -> list[Reading]:
    """With `mark` on the values of its own ear and frequency, if it has any."""
    place = (mark & SIDES).union(frequencies(mark))
    meant = [value for value in values if place <= value.label and not value.label & ASIDE]
    if "no_response" in mark and len(meant) > 1:
        raise OtoloopError(f"{where} says no response, but not where. Put NR in that cell instead.")
    return [v._replace(label=v.label | mark) if place <= v.label else v for v in values]


def under_remark(
    values: Sequence[Reading], text: str, where: str, ear: str | None
) -> list[Reading]:
    """A title or note may give a unit or an ear. What else it says, the values must bear out."""
    text = re.sub(r"(?i)\bnr\W*(=|:|means)\s*no response", "", text)  # a key to the cells
    is_plain = "unknown" not in label(text)
    said = label(
        text if is_plain else re.sub(r"\b([aA]s|[rlRL]e|ad|[rlgG]|RE:|links)(?!\w)", "", text)
    )
    held = frozenset().union(*(value.label for value in values))
    marks = said & {"spl", "gain", "foreign", "no_response"}
    side = said & SIDES
    if len(side) == 1 and not held & (SIDES if "both" in side else side | {"both"}) and values:
        is_sure = is_plain or "label" in said
        if is_sure and held & SIDES:
            raise OtoloopError(f"{where}: '{text}' disagrees with the ear of the values it covers.")
        if not (is_sure or ear or held & SIDES):
            raise OtoloopError(f"{where}: '{text}' may name an ear. Say which with --ear.")
        marks |= side if is_sure else frozenset()
    if "other" in said and not (said | held) & {"air"} and "other" not in held and values:
        raise OtoloopError(
            f"{where}: '{text}' suggests that these are not unaided air-conduction thresholds. If"
            " they are, remove it."
        )
    if marks - SIDES:
        values = [value._replace(where=f"{value.where} and '{text}'") for value in values]
    return _marked(
        [v._replace(label=v.label | (marks & SIDES)) for v in values], marks - SIDES, where
    )
