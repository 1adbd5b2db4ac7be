"""Finds the sounds among files and folders, and gives each its place among the results."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file

SUFFIXES = (
    *(".wav", ".wave", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf", ".au"),
    *(".ogg", ".oga", ".opus", ".mp3", ".sph", ".nist"),
    *(".m4a", ".aac", ".wma"),  # cannot be read, which must be said and not passed over
)


def find_sounds(places: Iterable[PathLike], out: Path) -> dict[Path, Path]:
    """Each sound, with the file that it becomes. A folder's own folders are kept."""
    targets: dict[Path, Path] = {}
    taken: dict[str, Path] = {}
    for place in map(Path, places):
        found = sorted(_walk(place, out.resolve())) if place.is_dir() else [existing_file(place)]
        if not found:
            raise OtoloopError(f"{place} holds no sound files.")
        for sound in found:
            name = sound.relative_to(place) if place.is_dir() else Path(sound.name)
            target = out / name.with_suffix(".wav")
            first = taken.setdefault(str(target).casefold(), sound)  # as many disks see names
            if not first.samefile(sound):
                raise OtoloopError(
                    f"{first} and {sound} would both become {target}. Rename one, or name the"
                    " folder above both."
                )
            targets.setdefault(first, target)
    if not targets:
        raise OtoloopError("Name at least one sound file or folder.")
    return targets


def _walk(folder: Path, out: Path) -> Iterator[Path]:
    """Hidden files are left out, and so are the results if they lie within."""

    def refuse(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [x for x in folders if x[0] != "." and Path(parent, x).resolve() != out]
        yield from (Path(parent, x) for x in names if x[0] != "." and x.lower().endswith(SUFFIXES))
