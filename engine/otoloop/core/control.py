"""The one route for changes, and the one owner of what has been asked for.

A change is planned from the state that it will meet. So one that comes ahead of changes that
already wait has those withdrawn from the kernel, and planned again after it.
"""

import json
import threading
from bisect import insort
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

from pydantic import BaseModel

from otoloop.core import actions
from otoloop.core.changes import Planner
from otoloop.core.commands import Change, Command, CommandRing
from otoloop.core.kernel import HOP, Pointer, lib
from otoloop.core.state import State
from otoloop.errors import OtoloopError

Check = Callable[[State, State], None]

TOO_LATE_MS = 100  # to withdraw a change from an engine that another thread runs


@dataclass(frozen=True)
class _Waiting:
    due: int
    change: Change
    after: State
    commands: list[Command]


class Control:
    def __init__(self, engine: Pointer, planner: Planner, state: State) -> None:
        self.ring = CommandRing(engine)
        self.check: Check | None = None
        self._engine, self._planner, self._state = engine, planner, state
        self._ears = range(state.config.ears)
        self._waiting: list[_Waiting] = []
        self._switches: list[tuple[int, Change]] = []
        self._switched_on: dict[str, set[int]] = {"mute": set(), "freeze": set()}
        self._planning = threading.RLock()  # slow work happens under this, and no action takes it
        self._lists = threading.Lock()

    @property
    def state(self) -> State:
        """With every change that is due, though the kernel may take it up only at its next hop."""
        with self._lists:
            self._catch_up()
            muted, frozen = map(frozenset, self._switched_on.values())
            return replace(self._state, muted_ears=muted, frozen_ears=frozen)

    def submit(self, name: str, value: Any, ear: int | None, sample: int, live: bool) -> Change:
        if not isinstance(sample, Integral) or not 0 <= sample < 1 << 62:
            raise OtoloopError(f"A change's sample is a whole number from 0, not {sample}.")
        change, sample = Change(str(name), plain(name, value), ear), int(sample)
        if name in actions.ACTIONS:
            self._act(change, sample)
        else:
            margin = self._state.config.samples(TOO_LATE_MS) if live else 0
            with self._planning:
                while not self._plan(change, sample, margin):
                    pass
        return change

    def start_frozen(self) -> None:
        """As the configuration says, so it is no event."""
        self.ring.send(actions.freeze(self._state, True, self._ears))
        self._switched_on["freeze"].update(self._ears)

    def _act(self, change: Change, sample: int) -> None:
        commands = actions.ACTIONS[change.name](self.state, change.value, self._ears_of(change))
        with self._lists:
            self.ring.send(_timed(commands, change, sample if sample > self._now() else 0))
            if change.name in self._switched_on:
                insort(self._switches, (self._due(sample), change), key=lambda item: item[0])

    def _plan(self, change: Change, sample: int, margin: int) -> bool:
        """Returns False if it took so long that what it would withdraw has come too near."""
        with self._lists:
            self._catch_up()
            due = self._due(sample)
            earlier = [w for w in self._waiting if w.due <= max(due, self._now() + margin)]
            later = self._waiting[len(earlier) :]
            state = earlier[-1].after if earlier else self._state
        due = max([due, *(waiting.due for waiting in earlier)])
        planned = []
        for at, each in [(due, change), *((waiting.due, waiting.change) for waiting in later)]:
            after, commands = self._planner.plan(state, each.name, each.value, self._ears_of(each))
            if self.check:
                self.check(state, after)
            planned.append(_Waiting(at, each, state := after, _timed(commands, each, at)))
        withdrawals = [Command(lib.OTO_WITHDRAW, value=c.id) for w in later for c in w.commands]
        with self._lists:
            if later and later[0].due <= self._now() + margin // 2:
                return False
            self.ring.send(withdrawals + [c for waiting in planned for c in waiting.commands])
            self._waiting[len(self._waiting) - len(later) :] = planned
        return True

    def _catch_up(self) -> None:
        now = self._now()
        while self._waiting and self._waiting[0].due <= now:
            self._state = self._waiting.pop(0).after
        while self._switches and self._switches[0][0] <= now:
            change = self._switches.pop(0)[1]
            ears = self._switched_on[change.name]
            (ears.update if change.value else ears.difference_update)(self._ears_of(change))

    def _ears_of(self, change: Change) -> Sequence[int]:
        return self._ears if change.ear is None else [change.ear]

    def _now(self) -> int:
        return self._due(0)

    def _due(self, sample: int) -> int:
        return -(-max(sample, int(lib.oto_engine_sample(self._engine))) // HOP) * HOP


def _timed(commands: list[Command], change: Change, sample: int) -> list[Command]:
    commands[0].begins = change
    for command in commands:
        command.not_before = sample
    return commands


def plain(name: str, value: Any) -> Any:
    """A copy that a recording can store."""

    def as_data(item: Any) -> Any:
        if isinstance(item, BaseModel):
            return item.model_dump(mode="json")
        if hasattr(item, "tolist"):
            return item.tolist()
        return item.__fspath__() if hasattr(item, "__fspath__") else dict(item.items())

    try:
        return json.loads(json.dumps(value, default=as_data))
    except TypeError, ValueError, AttributeError, RecursionError:
        raise OtoloopError(f"{name} cannot be a {type(value).__name__} like this one.") from None
