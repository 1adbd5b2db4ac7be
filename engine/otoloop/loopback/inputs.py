"""The files that a run reads, so that none is overwritten and a change to any is seen."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from otoloop.config import Config
from otoloop.config.sources import read_source
from otoloop.loopback.naming import split_paths
from otoloop.loopback.schedule import Change, split_time
from otoloop.paths.reading import path_file


def path_files(texts: Sequence[str]) -> list[Path]:
    sides = (side for text in texts for side in split_paths(split_time(text)[0]))
    return [path_file(name) for side in sides for name in side]


def aid_files(config: Config, changes: Sequence[Change] = ()) -> list[Path]:
    """Those of every program's stages and canceller, and those that the changes bring in."""
    programs = [config, *map(config.program, config.programs)]
    values = [each.model_dump(mode="json", include={"stages", "canceller"}) for each in programs]
    files = list(_named_in(values))
    for file in _named_in([c.value for c in changes if c.name not in ("mark", "program")]):
        is_config = file.suffix.lower() in (".yaml", ".yml")
        files += [file, *(_named_in(read_source(file)) if is_config else ())]
    return list(dict.fromkeys(files))


def _named_in(value: Any) -> Iterator[Path]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _named_in(item)
    elif isinstance(value, str | os.PathLike):
        file = path_file(value)
        if file.suffix and os.path.isfile(file):  # noqa: PTH113 (any text may come here)
            yield file.absolute()
