"""Keeps each finished run in a file of its own, so that an interruption loses none."""

import json
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from otoloop.files import replacing, to_json
from otoloop.study.jobs import Outcome

FORMAT = 1
RECORDED = ("ears", "notes", "imports")


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def save(self, key: str, outcome: Outcome) -> None:
        record = to_json({"format": FORMAT} | {key: getattr(outcome, key) for key in RECORDED})
        with replacing(self._folder / f"{key}.npz") as partial:
            np.savez(partial, record=record, **outcome.arrays)  # type: ignore[arg-type]

    def load(self, key: str, arrays: tuple[str, ...] = ()) -> Outcome | None:
        """None if the run is missing or damaged, or lacks one of the arrays asked for."""
        try:
            with (self._folder / f"{key}.npz").open("rb") as stream:
                stored = np.load(stream, allow_pickle=False)
                record, loaded = json.loads(str(stored["record"])), {n: stored[n] for n in arrays}
        except OSError, ValueError, KeyError, EOFError, BadZipFile:
            return None
        if record.pop("format", None) != FORMAT:
            return None
        return Outcome(**record, arrays=loaded)
