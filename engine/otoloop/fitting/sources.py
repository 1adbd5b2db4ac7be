"""What a fitting starts from: an audiogram or a table of targets, from a file or from values."""

from collections.abc import Mapping
from typing import Any

from otoloop.config.fitting import TARGET_LEVELS_DB_SPL
from otoloop.files import PathLike
from otoloop.fitting.audiogram import Audiogram, audiogram_from
from otoloop.fitting.curves import by_side, of_listener
from otoloop.fitting.readings import nested_readings, read_readings
from otoloop.fitting.targets import TargetTable, table_from

Source = PathLike | Mapping[str, Any]


def read_source(
    source: Source, listener: str | None = None, ear: str | None = None, table: bool | None = None
) -> Audiogram | TargetTable:
    """Unless `table` says which it is, a source that names 50, 65 and 80 dB SPL holds targets."""
    if isinstance(source, Mapping):
        name, readings = "The input", nested_readings(source, "The input")
    else:
        name, readings = str(source), read_readings(source)
    readings = of_listener(readings, listener, name)
    if table is None:
        table = len({r.label.level_db for r in readings} & set(TARGET_LEVELS_DB_SPL)) > 1
    ears = by_side(readings, ear, name)
    return table_from(ears) if table else audiogram_from(ears)
