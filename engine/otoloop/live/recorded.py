"""Reads a recording's folder, of any format so far. It runs nothing that the folder holds."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from otoloop.core.commands import Event
from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file, read_text
from otoloop.live.recording import DETAILS, EVENTS, FORMAT


class End(BaseModel):
    frames: int
    events: int


class Details(BaseModel):
    """Format 1 has none of the keys with defaults."""

    format: int
    vector: str
    first_round_trip: int
    max_round_trip: int
    rig: dict[str, Any]
    version: str | None = None
    machine: str | None = None
    first_sample: int = 0
    code: dict[str, str] = Field(default_factory=dict)  # each file's SHA-256 at the start
    end: End | None = None
    fault: str | None = None


@dataclass(frozen=True)
class Recording:
    folder: Path
    details: Details
    events: list[Event]

    @classmethod
    def read(cls, folder: PathLike) -> Self:
        folder = Path(folder)
        return cls(folder, _details(folder / DETAILS), _events(folder / EVENTS))

    @property
    def code_events(self) -> list[Event]:
        return [event for event in self.events if event.name == "code"]

    def why_cut(self, frames: int) -> str | None:
        """None if the session's whole sound is there, given the frames that are."""
        details, last = self.details, [(event.name, event.value) for event in self.events[-2:]]
        if details.fault:
            return details.fault
        if details.end and (frames < details.end.frames or len(self.events) < details.end.events):
            return "The recording's files have been cut short since it was made."
        if details.end or (details.format == 1 and last == [("mute", True), ("probe", None)]):
            return None  # format 1 shows its end only by the last fade
        return "The recording was cut short: it has no end mark, as after a kill or a full disk."


def _details(file: Path) -> Details:
    try:
        data = json.loads(read_text(file))
        if data["format"] > FORMAT:
            raise OtoloopError(f"{file} has format {data['format']}. It needs a newer otoloop.")
        return Details.model_validate(data)
    except json.JSONDecodeError, ValidationError, KeyError, TypeError:
        raise OtoloopError(f"{file} is damaged, or is not a recording's.") from None


def _events(file: Path) -> list[Event]:
    events = []
    with existing_file(file).open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                event = Event(**json.loads(line))
                events.append(Event(str(event.name), event.value, event.ear, int(event.sample)))
            except ValueError, TypeError, OverflowError:
                if line.endswith(b"\n") and line.strip():  # a kill may cut the last line short
                    raise OtoloopError(f"{file}, line {number}: not an event.") from None
    return sorted(events, key=lambda event: (event.sample, event.name != "code"))
