"""How paths are named: `FRONT,REAR` for an ear's microphones, and `LEFT+RIGHT` for the ears."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from otoloop.config import Config
from otoloop.errors import OtoloopError
from otoloop.paths.model import ECHOES, modelled_path
from otoloop.paths.reading import path_file, read_paths
from otoloop.paths.response import checked_path
from otoloop.sound import Samples


@dataclass(frozen=True)
class PathNotes:
    read: list[str] = field(default_factory=list)  # how each file that left no doubt was understood
    assumed: list[str] = field(default_factory=list)  # what the user should check


def _is_file(name: str) -> bool:
    return os.path.isfile(path_file(name))  # noqa: PTH113 (Path's raises if the name is too long)


def split_paths(source: str, is_file: Callable[[str], bool] = _is_file) -> list[list[str]]:
    """For each ear that is named, its files or modelled paths. A file keeps its #choices."""

    def microphones(side: str) -> list[str]:
        names = side.split(",")[:1]
        for piece in side.split(",")[1:]:
            is_whole = "#" not in names[-1] and (names[-1] in ECHOES or is_file(names[-1]))
            if is_whole or is_file(piece.strip()):
                names.append(piece.strip())
            else:
                names[-1] += f",{piece}"
        return names

    if "#" not in source and is_file(source):
        return [[source]]
    sides = [microphones(side.strip()) for side in source.split("+")]
    is_list = all(names[0] in ECHOES or is_file(names[0]) for names in sides)
    return sides if is_list else [microphones(source)]


def channel_paths(path: Any, config: Config, notes: PathNotes) -> Samples:
    """A name or an array, as taps[tap, channel]."""
    if not isinstance(path, str | os.PathLike):
        taps = np.asarray(path)
        if taps.ndim not in (1, 2) or taps.size > len(taps) * config.channels:
            raise OtoloopError(f"A path's shape is (taps,) or (taps, channels), not {taps.shape}.")
        taps = checked_path(taps if taps.ndim == 2 else taps[:, None], config.rate_hz, "A path")
        return _for_ears(taps.astype(np.float32), config.ears, config, "The array", notes)
    sides = split_paths(name := os.fspath(path))
    if len(sides) == config.channels > config.ears and all(len(side) == 1 for side in sides):
        sides = np.reshape(sides, (config.ears, -1)).tolist()  # one for each channel
    if len(sides) > config.ears:
        fix = "Set ears=2." if len(sides) == 2 else "Name an ear's microphones as FRONT,REAR."
        raise OtoloopError(f"'{name}' names paths for {len(sides)} ears. {fix}")
    ears = config.ears // len(sides)
    return _side_by_side([_side(names, ears, config, notes) for names in sides])


def _side(names: list[str], ears: int, config: Config, notes: PathNotes) -> Samples:
    """The paths of one ear, or of two."""
    count, rate_hz, label = config.microphones, config.rate_hz, ",".join(names)
    if len(names) == 1 and names[0] not in ECHOES:
        return _for_ears(_read(label, rate_hz, ears * count, notes), ears, config, label, notes)
    names = names * count if len(names) == 1 else names
    if len(names) < count:
        raise OtoloopError(
            f"'{label}' names {len(names)} paths, but an ear has {count} microphones."
        )
    if len(names) > count:
        notes.assumed.append(
            f"An aid with {count} microphone(s) an ear left out the rest of {label}."
        )
    columns = [
        modelled_path(name, rate_hz, index)[:, None]
        if name in ECHOES
        else _read(name, rate_hz, 1, notes)
        for index, name in enumerate(names[:count])
    ]
    return np.tile(_side_by_side(columns), ears)


def _for_ears(taps: Samples, ears: int, config: Config, name: str, notes: PathNotes) -> Samples:
    columns, count = taps.shape[1], config.microphones
    if columns == 1 < count:
        notes.assumed.append(f"{name} is one path, so it was used for rear microphones too.")
    elif columns != ears * count and (columns != count or 1 < columns == ears):
        raise OtoloopError(
            f"{name} holds {columns} paths, but there are {ears * count} microphones. Give one for"
            " each, or choose from a file as in FILE#1,FILE#2 for front and rear, and"
            " FILE#1+FILE#2 for left and right."
        )
    return np.tile(taps, ears * count // columns)


def _read(source: str, rate_hz: int, most: int, notes: PathNotes) -> Samples:
    stored = read_paths(source, rate_hz, most)
    (notes.read if stored.stated_rate_hz else notes.assumed).append(stored.understood)
    return stored.taps


def _side_by_side(parts: list[Samples]) -> Samples:
    longest = max(map(len, parts))
    return np.hstack([np.pad(part, [(0, longest - len(part)), (0, 0)]) for part in parts])
