"""The layout of YAML, JSON, Python data and typed thresholds: keys within keys, and lists."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from otoloop.errors import OtoloopError
from otoloop.fitting.labels import GRAMMAR, SIDES, Column, Columns, Record, column, frequencies

# Over a whole audiogram, a key that says no more than this is a section. Any other is a name.
SECTIONS = {*GRAMMAR, 50, 65, 80} - SIDES


def nested_records(
    node: Any, columns: Columns, outer: Record, hz: Sequence[Any] = ()
) -> Iterator[Record]:
    """A mapping's plain fields hold for all inside it, and its lists run along its frequencies."""
    if not isinstance(node, Mapping):
        for count, item in enumerate(node if isinstance(node, list) else (), 1):
            row = count if _within(item, columns) >= {"ear", "hz"} else outer.row
            own = outer._replace(where=f"{outer.where}: item {count}", row=row)
            yield from nested_records(item, columns, own, hz)
        return
    parts = _parts(node, columns)
    people = {
        k for k, x in parts if isinstance(x, Mapping) and _within(x, columns) >= {"ear", "hz"}
    }
    people = set() if all(key.label <= SECTIONS for key in people) else people
    values, lists, nests = [], [], []
    for key, part in parts:  # this list grows
        is_list = isinstance(part, list)
        is_nest = isinstance(part, Mapping) or (
            is_list and any(isinstance(x, Mapping) for x in part)
        )
        is_group = key.role in ("listener", "label") or not key.label
        if key in people:
            nests.append(((column("name"), key.name), part))
        elif is_nest and is_group and not is_list and "hz" not in _within(part, columns):
            parts += _parts(part, columns)  # such as `patient: {name: Ann, ear: right}`
        elif is_nest and (is_group or key.role in ("value", "level")):
            nests.append(((key._replace(role="key"), key.name), part))
        elif is_list and key.role == "frequency":
            hz = part
        elif is_list and not is_nest and key.role not in ("aside", "note", "harmless"):
            lists.append((key, part))
        elif key.role in ("value", "level"):
            values.append((key, part))
        else:
            outer = _joined(outer, (key, part))
    if values or not (lists or nests):
        yield _joined(outer, *values)
    for key, part in (pair for pair in lists if len(pair[1]) != len(hz)):
        raise OtoloopError(
            f"{outer.where}: {key.name} has {len(part)} values for {len(hz) or 'no'} frequencies."
            " List the frequencies too, or write pairs such as 250:20, 500:25."
        )
    for i, at in enumerate(hz if lists else ()):
        row_of = _joined(outer, (column("frequency"), at), *((key, xs[i]) for key, xs in lists))
        yield row_of._replace(where=f"{outer.where} at {at}")
    for field, part in nests:
        own = _joined(outer, field)._replace(where=f"{outer.where}: {field[1]}")
        yield from nested_records(part, columns, own, hz)


def _joined(record: Record, *fields: tuple[Column, Any]) -> Record:
    cells = [*record.cells, *("" if x is None else str(x).strip() for _, x in fields)]
    return record._replace(columns=[*record.columns, *(key for key, _ in fields)], cells=cells)


def _parts(node: Mapping[Any, Any], columns: Columns) -> list[tuple[Column, Any]]:
    """With lists also as typed, '20 25 30' or '250:20, 500:25', and with pairs as mappings."""
    parts = []
    for name, part in node.items():
        key, part = columns(str(name)), part.tolist() if hasattr(part, "tolist") else part
        if isinstance(part, str) and key.role in ("value", "level", "frequency"):
            text = re.sub(r"\s*[:=]\s*", ":", part.strip())
            items = re.split(r"\s*[,;]\s*" if re.search("[,;]", text) else r"\s+(?=[-\d.])", text)
            part = [x.split(":") for x in items] if ":" in text else items if items[2:] else part
        if isinstance(part, list | tuple):
            pairs = [re.split("[:=]", x) if isinstance(x, str) else x for x in part]
            paired = all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
            part = [{"frequency": f, "value": x} for f, x in pairs] if paired else list(part)
        parts.append((key, part))
    return parts


def _within(node: Any, columns: Columns) -> set[str]:
    """Whether the keys inside name an "ear", and whether they or a list give "hz"."""
    if isinstance(node, list):
        return {"hz"}.union(*(_within(item, columns) for item in node))
    found: set[str] = set()
    for key, part in _parts(node, columns) if isinstance(node, Mapping) else ():
        found |= {"ear"} if key.label & SIDES else set()
        found |= _within(part, columns) | ({"hz"} if frequencies(key.label) else set())
    return found
