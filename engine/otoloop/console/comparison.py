"""Paired comparisons of two programs, and the log of what the listener chose."""

import secrets
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from otoloop.console.aid import Aid, BusyError
from otoloop.console.folder import Folder
from otoloop.errors import OtoloopError, nearest
from otoloop.study.results import write_csv


@dataclass(frozen=True)
class Trial:
    number: int
    programs: tuple[str, str]  # as A and B, unless it is blind
    blind: bool
    playing: str  # A or B
    heard_both: bool


class Comparison:
    """In a blind one, which program is A is drawn anew for each trial."""

    def __init__(self, aid: Aid, folder: Folder) -> None:
        self._aid, self._folder = aid, folder
        self.trial: Trial | None = None
        self._rows: list[dict[str, Any]] = []
        self._sides: dict[str, str] = {}

    def start(self, programs: tuple[str, str], blind: bool) -> None:
        if self.trial:
            raise BusyError("A comparison is under way. End it first.")
        known = self._aid.live().state.programs
        for name in programs:
            if name not in known:
                raise OtoloopError(f"There is no program '{name}'. {nearest(name, known)}")
        if programs[0] == programs[1]:
            raise OtoloopError("Choose two different programs.")
        self._rows, self._file = [], self._folder.new(None, "choices", ".csv")
        self._begin(Trial(1, programs, blind, "A", False))

    def play(self, side: str) -> int:
        trial = self._trial()
        sample = self._aid.live().change("program", self._sides[side], trusted=False)
        self.trial = replace(trial, playing=side, heard_both=trial.heard_both or side == "B")
        return sample

    def choose(self, side: str) -> int:
        """Log A, B or same, mark any recording with it, and begin the next trial."""
        trial, chosen = self._trial(), self._sides.get(side, "")
        sample = self._aid.live().change("mark", f"trial {trial.number}: {side}", trusted=False)
        row = {
            "trial": trial.number,
            "time": datetime.now().astimezone().isoformat(timespec="seconds"),
            "sample": sample,
            "blind": trial.blind,
            **{name.lower(): program for name, program in self._sides.items()},
            "heard_both": trial.heard_both,
            "choice": side,
            "program": chosen,
        }
        write_csv(self._file, [*self._rows, row])
        self._rows.append(row)
        self._begin(Trial(trial.number + 1, trial.programs, trial.blind, "A", False))
        return sample

    def end(self) -> None:
        self._trial()
        self.trial = None

    def results(self) -> dict[str, Any]:
        """Of the latest comparison. A blind one keeps them until it ends."""
        rows = [] if self.trial and self.trial.blind else self._rows
        return {"file": self._file.name if rows else None, "trials": rows}

    def _begin(self, trial: Trial) -> None:
        order = trial.programs[:: -1 if trial.blind and secrets.randbits(1) else 1]
        before, self.trial = self.trial, trial  # first, so that no status gives the program away
        try:
            self._aid.live().change("program", order[0], trusted=False)
        except OtoloopError:
            self.trial = before
            raise
        self._sides = dict(zip("AB", order, strict=True))

    def _trial(self) -> Trial:
        if self.trial is None:
            raise BusyError("No comparison is under way.")
        return self.trial
