"""Finds a study's sounds and paths, and pairs them."""

import glob
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from otoloop.errors import OtoloopError
from otoloop.loopback.naming import split_paths
from otoloop.loopback.schedule import split_time
from otoloop.loopback.source import BUILT_IN
from otoloop.paths import path_file
from otoloop.paths.model import ECHOES
from otoloop.study.listeners import Listener
from otoloop.study.settings import Study

MOST_RUNS = 100_000


@dataclass(frozen=True)
class Input:
    label: str  # as the study names it
    texts: tuple[str, ...]  # as loopback takes it


@dataclass(frozen=True)
class Case:
    group: str
    sound: Input
    path: Input
    repeat: int
    listener: Listener | None

    def __str__(self) -> str:
        who = f" for {self.listener.label}" if self.listener else ""
        return f"{self.sound.label} on {self.path.label}{who}"


def find_cases(study: Study, folders: Sequence[Path], listeners: Sequence[Listener]) -> list[Case]:
    """Files are looked for in each of `folders` in turn."""
    found = (match for name in study.sounds for match in _matches(name, folders, BUILT_IN))
    sounds = [Input(label, (text,)) for label, text in dict.fromkeys(found)]
    cases: list[Case] = []
    for group, entries in study.paths.items():
        paths = list(dict.fromkeys(path for entry in entries for path in _paths(entry, folders)))
        rotates = study.pairing == "rotate"
        factors: list[Sequence[Any]] = [sounds, paths, listeners or [None]]
        count = max(map(len, factors)) if rotates else prod(map(len, factors))
        check_size(len(cases) + count * study.repeats)
        in_turn = ([each[i % len(each)] for each in factors] for i in range(count))
        cases += [
            Case(group, sound, path, repeat, listener)
            for sound, path, listener in (in_turn if rotates else product(*factors))
            for repeat in range(study.repeats)
        ]
    return cases


def check_size(runs: int) -> None:
    if runs > MOST_RUNS:
        raise OtoloopError(f"The study has over {MOST_RUNS:,} runs. Split it, or vary less.")


def _paths(entry: str, folders: Sequence[Path]) -> Iterator[Input]:
    """The patterns of `A then B@10` advance together, so that each ear keeps its own paths."""
    steps = []
    for step in re.split(r"\s+then\s+", entry.strip()):
        source, time = split_time(step)
        steps.append([(label + time, text + time) for label, text in _sides(source, folders)])
    for chosen in _abreast(steps, entry):
        yield Input(" then ".join(label for label, _ in chosen), tuple(text for _, text in chosen))


def _sides(source: str, folders: Sequence[Path]) -> list[tuple[str, str]]:
    """The patterns of `FRONT,REAR` and `LEFT+RIGHT` advance together too."""

    def is_file(name: str) -> bool:
        return any(_found(name, folder) for folder in folders)

    def joined(lists: list[list[tuple[str, str]]], mark: str) -> list[tuple[str, str]]:
        return [
            (mark.join(label for label, _ in each), mark.join(text for _, text in each))
            for each in _abreast(lists, source)
        ]

    sides = [
        joined([_matches(name, folders, list(ECHOES)) for name in names], ",")
        for names in split_paths(source, is_file)
    ]
    return joined(sides, "+")


def _abreast(lists: list[list[tuple[str, str]]], entry: str) -> list[list[tuple[str, str]]]:
    counts = [len(matches) for matches in lists]
    if set(counts) - {1, max(counts)}:
        raise OtoloopError(f"The patterns of '{entry}' match {counts} files, so do not pair up.")
    return [[matches[i % len(matches)] for matches in lists] for i in range(max(counts))]


def _matches(name: str, folders: Sequence[Path], built_in: Sequence[str]) -> list[tuple[str, str]]:
    """Each match's label, and its full name. A path's #choices stay on both."""
    if name in built_in:
        return [(name, name)]
    for folder in folders:
        if labels := _found(name, folder):
            return [(label, str((folder / label).absolute())) for label in labels]
    places = " or ".join(str(folder.absolute()) for folder in folders)
    raise OtoloopError(f"No file matches '{name}' in {places}.")


def _found(name: str, folder: Path) -> list[str]:
    if (folder / name).is_file():
        return [name]
    pattern, mark, choices = (
        name.rpartition("#") if path_file(name) != Path(name) else (name, "", "")
    )
    files = sorted(glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True))  # noqa: PTH207
    return [file + mark + choices for file in files if (folder / file).is_file()]
