"""Runs a recording's microphone signal and events through a new engine."""

import json
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from otoloop.config import load_config
from otoloop.core.commands import Event
from otoloop.core.engine import Engine
from otoloop.core.kernel import lib, vector_targets
from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file, protect_inputs, read_text, replacing
from otoloop.live.driver import ALERTS
from otoloop.live.recording import CONFIG, DETAILS, EVENTS, FORMAT
from otoloop.sound import create_sound, open_sound

PIECE = 1 << 16
_MODES = {name: mode for mode, name in ALERTS.items()}


@dataclass(frozen=True)
class Replay:
    seconds: float
    events: int
    exact: bool
    largest_difference: float  # from the recorded receiver signal, with full scale at 1
    same_vector_target: bool  # without which the last bits differ


def replay(
    folder: PathLike,
    out: PathLike | None = None,
    progress: Callable[[float], None] = lambda fraction: None,
) -> Replay:
    """Compare the replayed receiver signal with the recorded one, and write it to `out`."""
    folder = Path(folder)
    engine, same_target = _engine(folder)
    events = deque(_events(folder / EVENTS))
    count, difference, config = len(events), 0.0, engine.config
    protect_inputs([out] if out else [], folder.iterdir())
    with ExitStack() as stack:
        mic = stack.enter_context(open_sound(folder / "microphone.wav"))
        recorded = stack.enter_context(open_sound(folder / "receiver.wav"))
        frames = min(mic.frames, recorded.frames)
        if out:
            partial = stack.enter_context(replacing(out))
            file = stack.enter_context(create_sound(partial, config.rate_hz, (frames, config.ears)))
        while (done := engine.sample) < frames:
            while events and events[0].sample <= done:
                _apply(engine, events.popleft(), folder)
            length = min(PIECE, frames - done, events[0].sample - done if events else PIECE)
            receiver = engine.process(mic.read(length, "float32"))
            engine.take_events()
            difference = max(difference, np.abs(receiver - recorded.read(length, "float32")).max())
            if out:
                file.write(receiver)
            progress(engine.sample / frames)
    return Replay(frames / config.rate_hz, count, not difference, float(difference), same_target)


def _engine(folder: Path) -> tuple[Engine, bool]:
    file = folder / DETAILS
    try:
        details = json.loads(read_text(file))
        if details["format"] > FORMAT:
            raise OtoloopError(f"{file} has format {details['format']}, not {FORMAT}.")
        same_target = details["vector"] in vector_targets()
        config = load_config(
            folder / CONFIG, {"vector": details["vector"] if same_target else "auto"}
        )
        first, longest = details["first_round_trip"], details["max_round_trip"]
    except (json.JSONDecodeError, KeyError, TypeError):
        raise OtoloopError(f"{file} is damaged, or is not a recording's.") from None
    return Engine(config, first, max_round_trip=longest), same_target


def _events(file: Path) -> list[Event]:
    events = []
    with existing_file(file).open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                event = Event(**json.loads(line))
                events.append(Event(event.name, event.value, event.ear, int(event.sample)))
            except (ValueError, TypeError):
                if line.endswith(b"\n") and line.strip():  # a kill may cut the last line short
                    raise OtoloopError(f"{file}, line {number}: not an event.") from None
    return sorted(events, key=lambda event: event.sample)


def _apply(engine: Engine, event: Event, folder: Path) -> None:
    """A change waits for the engine's next hop, so an alert at the same sample goes first."""
    value: Any = event.value
    try:
        if event.name == "alert":
            lib.oto_engine_brake(engine.kernel, _MODES[value])
        else:
            engine.change(event.name, value, event.ear, event.sample)
    except (KeyError, TypeError):
        raise OtoloopError(f"{folder / EVENTS}: {event.name} cannot be {value}.") from None
