"""A folder's hidden list of the results in it: what wrote each file, and what it held then."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from otoloop.files import file_digest, write_text

NAME = ".otoloop-results"
SPARE_LINES = 1000


class Entry(NamedTuple):
    kind: str
    head: str  # the main file of its result, or "" for a result that is a folder
    sha256: str | None = None  # None for a file that was known by its contents

    def is_intact(self, file: Path) -> bool:
        return file.is_file() and (not self.sha256 or self.sha256 == file_digest(file))


def read_ledger(folder: Path) -> dict[str, Entry]:
    """By file name. A damaged line is skipped, which only makes its file harder to replace."""
    entries = {}
    for line in _lines(folder):
        with suppress(ValueError, TypeError):
            name, kind, head, sha256 = map(str, json.loads(line))
            if name == Path(name).name:  # a ledger speaks for its own folder alone
                entries[name] = Entry(kind, head, sha256)
    return entries


def add_to_ledger(folder: Path, entries: Mapping[str, Entry]) -> None:
    """It appends, so that commands can write into one folder side by side."""
    known = read_ledger(folder)
    if len(_lines(folder)) > 2 * len(known) + SPARE_LINES:
        write_text(folder / NAME, _text(known))
    with (folder / NAME).open("ab") as ledger:
        ledger.write(_text(entries).encode())


def _text(entries: Mapping[str, Entry]) -> str:
    return "".join(json.dumps([name, *entry]) + "\n" for name, entry in entries.items())


def _lines(folder: Path) -> list[bytes]:
    return (folder / NAME).read_bytes().splitlines() if (folder / NAME).is_file() else []
