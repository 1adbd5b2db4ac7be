"""The control thread's end of the kernel's command ring."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from otoloop.core.kernel import Pointer, ffi, lib
from otoloop.errors import OtoloopError

REPLY_TIMEOUT_S = 1.0
REPLY_POLL_S = 0.0005


class NoReplyError(OtoloopError):
    pass


@dataclass
class Command:
    kind: int
    ear: int
    value: float = 0
    pointer: Pointer = ffi.NULL  # kept alive until the command comes back
    hold: int = 0  # samples for which the next command must wait
    sample: int | None = None  # when the kernel applied it


@dataclass(frozen=True)
class Event:
    """A change as it was applied. `Engine.change` repeats it exactly from these four fields."""

    name: str
    value: Any
    ear: int | None
    sample: int


class CommandRing:
    def __init__(self, engine: Pointer) -> None:
        self._engine = engine
        self._lock = threading.Lock()  # between Python threads; the audio thread never takes it
        self._under_way: deque[tuple[Command, tuple[str, Any, int | None] | None]] = deque()
        self._events: list[Event] = []
        self._playing: dict[int, Pointer] = {}  # an ear reads its probe until it is given another

    def send(
        self,
        commands: Sequence[Command],
        not_before: int = 0,
        change: tuple[str, Any, int | None] | None = None,
    ) -> None:
        """Queue the commands as one. If they make a `change`, it becomes an event."""
        items = [(c.kind, c.ear, not_before, c.hold, c.value, c.pointer) for c in commands]
        with self._lock:
            self._collect()
            if not lib.oto_engine_send(self._engine, ffi.new("oto_command[]", items), len(items)):
                raise OtoloopError("Too many changes are waiting for the engine to run.")
            self._under_way.extend((c, None if i else change) for i, c in enumerate(commands))

    def ask(self, command: Command) -> Command:
        """Send one command, and wait until the audio thread has applied it."""
        self.send([command])
        waited_s = 0.0
        while command.sample is None:
            if waited_s > REPLY_TIMEOUT_S:
                raise NoReplyError("The audio stream has stopped answering.")
            began = time.monotonic()
            time.sleep(REPLY_POLL_S)
            waited_s += min(time.monotonic() - began, 0.1)  # the whole process may have been paused
            with self._lock:
                self._collect()
        return command

    def take_events(self) -> list[Event]:
        with self._lock:
            self._collect()
            events, self._events = self._events, []
        return events

    def _collect(self) -> None:
        applied = ffi.new("oto_command *")
        while lib.oto_engine_receive(self._engine, applied):
            command, change = self._under_way.popleft()
            command.value, command.sample = applied.value, applied.sample
            if command.kind == lib.OTO_PLAY:
                self._playing[command.ear] = command.pointer
            if change:
                self._events.append(Event(*change, applied.sample))
