"""What a fitting starts from: an audiogram or a table of targets, from a file or from values."""

from collections.abc import Mapping
from functools import cache

from otoloop.config.fitting import SIDES as EARS
from otoloop.config.fitting import TARGET_LEVELS_DB_SPL
from otoloop.errors import OtoloopError, nearest
from otoloop.fitting.audiogram import Audiogram, audiogram_from
from otoloop.fitting.labels import ASIDE, SIDES, Column, column, frequencies, levels, same_name
from otoloop.fitting.layouts import Source, read_sheet
from otoloop.fitting.readings import (
    EMPTY,
    Person,
    Reading,
    by_listener,
    of_listener,
    readings_of,
    under_remark,
)
from otoloop.fitting.targets import TargetTable, ear_targets


def read_source(
    source: Source,
    listener: str | None = None,
    ear: str | None = None,
    table: bool | None = None,
    columns: Mapping[str, str] | None = None,
    no_response: float | str | None = None,
) -> Audiogram | TargetTable:
    """Unless `table` says which it is, a source that names 50, 65 and 80 dB SPL holds targets.
    `columns` says what headings mean, or with "" chooses them over the other columns of values."""
    file = SourceFile(source, columns)
    return file.read(file.person(listener), ear, table, no_response)


class SourceFile:
    """Parsed once, for any number of its listeners."""

    def __init__(self, source: Source, columns: Mapping[str, str] | None = None) -> None:
        self._meanings = {same_name(key): meaning for key, meaning in (columns or {}).items()}
        self._unseen, self._meant = set(self._meanings), cache(self._column)
        self._name = "The input" if isinstance(source, Mapping) else str(source)
        try:
            self._sheet = read_sheet(source, self._meant, self._name)
            self._people, self._is_named = by_listener(self._sheet.records, self._name)
        except RecursionError:
            raise OtoloopError(f"{self._name} is nested too deeply.") from None

    def people(self) -> list[Person]:
        return list(self._people.values())

    def person(self, listener: str | None) -> Person:
        return of_listener(self._people, self._is_named, listener, self._name)

    def read(
        self, person: Person, ear: str | None, table: bool | None, no_response: float | str | None
    ) -> Audiogram | TargetTable:
        (who, records), name, sheet = person, self._name, self._sheet
        readings = [x for record in records for x in readings_of(record, self._meant, ear)]
        for heading in self._unseen:
            raise OtoloopError(f"{name} has nothing called '{heading}' for --column to act on.")
        for title in dict.fromkeys(sheet.titles):
            readings = under_remark(readings, title, name, ear)
        given = [r for r in readings if r.text.lower() not in EMPTY or "no_response" in r.label]
        kept = [reading for reading in given if not reading.label & ASIDE]
        ears, aside = _by_side(kept, ear, name), len(given) - len(kept)
        said = f"{name} was read as {sheet.layout}: {f'listener {who}, ' * bool(who)}"
        said += "both ears" if len(ears) > 1 else f"the {next(iter(ears))} ear"
        said += "." if ear or kept[0].label & SIDES else ", as it names none (see --ear)."
        said += f" Values of other tests, set aside: {aside}." * bool(aside)
        named = {level for reading in kept for level in levels(reading.label)}
        if len(named & {*TARGET_LEVELS_DB_SPL}) > 1 if table is None else table:
            return TargetTable({side: ear_targets(ears[side], side) for side in ears}, said)
        return audiogram_from(ears, no_response, said)

    def _column(self, heading: str) -> Column:
        found = column(heading, (meaning := self._meanings.get(same_name(heading))) or None)
        self._unseen.discard(same_name(heading))
        if meaning == "":
            return Column(heading, "value", found.label & SIDES)
        is_rival = found.role in ("value", "unknown") and not (meaning or frequencies(found.label))
        is_outvoted = is_rival and "" in self._meanings.values()
        return found._replace(role="harmless") if is_outvoted else found


def _by_side(readings: list[Reading], ear: str | None, source: object) -> dict[str, list[Reading]]:
    """The ears that have values. Those of a file that names no ear go to `ear`, or to the left."""
    if ear is not None and (ear := ear.lower()) not in SIDES:
        raise OtoloopError(f"There is no ear '{ear}'. {nearest(ear, (*EARS, 'both'))}")
    is_named = any(reading.label & SIDES for reading in readings)
    for reading in (r for r in readings if len(r.label & SIDES) != is_named):
        raise OtoloopError(f"{reading.where}: is this the left ear or the right?")
    ears = {
        side: [r for r in readings if (r.label & SIDES or {ear or "left"}) & {side, "both"}]
        for side in EARS
        if ear in (None, "both", side)
    }
    lacking = [side for side, found in ears.items() if not found]
    if len(lacking) == len(ears) or (lacking and ear):
        raise OtoloopError(f"{source} has no values for the {' or '.join(lacking)} ear.")
    return {side: found for side, found in ears.items() if found}
