"""The control thread's end of the kernel's command ring."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from otoloop.core.kernel import Pointer, ffi, lib
from otoloop.errors import OtoloopError

REPLY_TIMEOUT_S = 1.0
REPLY_POLL_S = 0.0005
_FIELDS = ("kind", "ear", "slot", "parameter", "hold", "id", "value", "pointer", "like")


class NoReplyError(OtoloopError):
    pass


@dataclass(frozen=True)
class Event:
    """A change as it was applied. `Engine.change` repeats it exactly from these four fields."""

    name: str
    value: Any
    ear: int | None
    sample: int


@dataclass(eq=False)
class Change:
    """A change as it was asked for. `Engine.wait` gives its sample, once it has been applied."""

    name: str
    value: Any
    ear: int | None
    sample: int | None = None


@dataclass
class Command:
    """An `oto_command`. What it points to is kept alive for as long as the kernel needs it."""

    kind: int
    ear: int = 0
    value: float = 0
    pointer: Pointer = ffi.NULL
    slot: int = 0
    parameter: int = 0
    like: Pointer = ffi.NULL
    hold: int = 0
    id: int = field(default_factory=count().__next__)
    not_before: int = 0
    begins: Change | None = None  # the change of which it is the first command
    sample: int | None = None  # when the kernel applied it


class CommandRing:
    def __init__(self, engine: Pointer) -> None:
        self._engine = engine
        self._lock = threading.Lock()  # between Python threads, and never held for long
        self._under_way: dict[int, Command] = {}
        self._events: list[Event] = []
        self._playing: dict[int, Pointer] = {}  # an ear reads its probe until it is given another
        self._chains: list[Pointer] = []

    def send(self, commands: Sequence[Command]) -> None:
        """Queue all of them, or none."""
        items = [{k: getattr(c, k) for k in _FIELDS} | {"sample": c.not_before} for c in commands]
        with self._lock:
            self._collect()
            if not lib.oto_engine_send(self._engine, ffi.new("oto_command[]", items), len(items)):
                raise OtoloopError("Too many changes are waiting for the engine to run.")
            self._under_way |= {command.id: command for command in commands}

    def ask(self, command: Command) -> Command:
        """Send one command, and wait until the audio thread has applied it."""
        self.send([command])
        self.wait(lambda: command.sample is not None)
        return command

    def wait(self, is_applied: Callable[[], bool]) -> None:
        waited_s = 0.0
        while True:
            with self._lock:
                self._collect()
            if is_applied():
                return
            if waited_s > REPLY_TIMEOUT_S:
                raise NoReplyError("The audio stream has stopped answering.")
            began = time.monotonic()
            time.sleep(REPLY_POLL_S)
            waited_s += min(time.monotonic() - began, 0.1)  # the whole process may have been paused

    def take_events(self) -> list[Event]:
        with self._lock:
            self._collect()
            events, self._events = self._events, []
        return events

    def _collect(self) -> None:
        applied = ffi.new("oto_command *")
        while lib.oto_engine_receive(self._engine, applied):
            command = self._under_way.pop(applied.id)
            if applied.sample < 0:  # withdrawn
                continue
            command.value, command.sample = applied.value, applied.sample
            if command.kind == lib.OTO_PLAY:
                self._playing[command.ear] = command.pointer
            elif command.kind == lib.OTO_SET_CHAIN:
                in_use = [chain for chain in self._chains if not lib.oto_chain_retired(chain)]
                self._chains = [*in_use, command.pointer]
            if change := command.begins:
                change.sample = applied.sample
                ended = command.kind == lib.OTO_PLAY and not applied.value  # by a mute, perhaps
                value = None if ended else change.value
                self._events.append(Event(change.name, value, change.ear, applied.sample))
