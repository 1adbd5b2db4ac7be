"""The one folder that requests can read and write."""

import re
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from otoloop.errors import OtoloopError
from otoloop.live.recording import DETAILS

NAME = re.compile(r"\w[\w \-.+,()]{0,79}(?<![ .])")
DEVICES = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")  # files by name on Windows
SUFFIXES = (".yaml", ".wav", ".csv")


@dataclass(frozen=True)
class Entry:
    name: str
    recording: bool
    size_bytes: int


class Folder:
    """It is made when the first file is saved."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        if self.path.exists() and not self.path.is_dir():
            raise OtoloopError(f"{path} is a file, but should name a folder.")

    def new(self, name: str | None, usual: str, suffix: str = "") -> Path:
        """A place where nothing is. With no name, it is `usual` and the next free number."""
        if not (name := (name or "").strip()):
            places = (self.path / f"{usual}-{number}{suffix}" for number in count(1))
            return next(place for place in places if not _is_taken(place))
        place = self._place(name if name.lower().endswith(suffix) else name + suffix)
        if _is_taken(place):
            raise OtoloopError(f"There is already a '{place.name}'. Choose another name.")
        return place

    def entries(self) -> list[Entry]:
        """The newest first."""
        places = filter(_is_offered, self.path.iterdir() if self.path.is_dir() else ())
        return [
            Entry(place.name, place.is_dir(), sum(file.stat().st_size for file in files_of(place)))
            for place in sorted(places, key=lambda place: -place.stat().st_mtime)
        ]

    def existing(self, name: str) -> Path:
        if not _is_offered(place := self._place(name)):
            raise FileNotFoundError(f"The console's folder has no '{name}'.")
        return place

    def _place(self, name: str) -> Path:
        if not NAME.fullmatch(name) or DEVICES.fullmatch(name):
            raise OtoloopError(
                "A name has up to 80 letters, digits, spaces and - _ . + , ( ), and begins with a"
                " letter or a digit."
            )
        return self.path / name


def files_of(place: Path) -> list[Path]:
    """Links are never followed."""
    if not place.is_dir():
        return [place]
    children = (child for child in sorted(place.iterdir()) if not child.is_symlink())
    return [file for child in children if child.name[0] != "." for file in files_of(child)]


def _is_taken(place: Path) -> bool:
    return place.exists() or place.is_symlink()


def _is_offered(place: Path) -> bool:
    if place.is_symlink() or not NAME.fullmatch(place.name):
        return False
    return (place / DETAILS).is_file() or (place.is_file() and place.suffix.lower() in SUFFIXES)
