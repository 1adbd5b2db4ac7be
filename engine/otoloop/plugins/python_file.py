"""Runs a user's Python file as plain Python, to find its class and its state. In the child."""

import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.core.kernel import Pointer, ffi, lib
from otoloop.plugins.authoring import Canceller, Meter, Parameter, Setting, Stage, members
from otoloop.plugins.source import MAX_STATE_BYTES, Description, RefusalError, Source, Target

MODULE = "otoloop_user_file"
METHODS = {"stage": ("process", "sound, out"), "canceller": ("cancel", "played, mic")}


class PythonFile:
    def __init__(self, source: Source) -> None:
        self.path = str(source.path)
        self.module = sys.modules[MODULE] = ModuleType(MODULE)
        self.module.__file__ = self.path
        linecache.cache[self.path] = (0, None, source.text.splitlines(True), self.path)
        with self.running():
            exec(compile(source.text, self.path, "exec"), vars(self.module))
        self.cls = _users_class(self.module)
        kind = "stage" if issubclass(self.cls, Stage) else "canceller"
        name, arguments = METHODS[kind]
        method = members(self.cls, FunctionType).get(name)
        if method is None or method.__code__.co_argcount != 3:
            raise RefusalError(f"{self.cls.__name__} needs a method `{name}(self, {arguments})`.")
        self.description = Description(
            kind,
            {name: asdict(member) for name, member in members(self.cls, Parameter).items()},
            {name: asdict(member) for name, member in members(self.cls, Setting).items()},
            list(members(self.cls, Meter)),
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        """An exception in the user's code becomes a refusal with its line."""
        try:
            yield
        except SyntaxError as error:
            raise RefusalError(f"it does not compile: {error.msg}.", error.lineno) from None
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == self.path]
            said = f"{type(error).__name__}: {error}".rstrip(": .")
            raise RefusalError(f"it raises {said}.", lines[-1] if lines else None) from None

    def start(self, target: Target) -> dict[str, NDArray[Any]]:
        """Run `__init__`, and return the state: parameters, then meters, then all the rest."""
        instance, is_stage = object.__new__(self.cls), self.description.kind == "stage"
        given: dict[str, Any] = {"rate_hz": target.rate_hz}
        if is_stage:
            given |= {"ears": target.ears, "inputs": target.inputs}
        else:
            given |= {"taps": target.taps, "filter": np.zeros(target.taps, np.float32)}
        constants = members(self.cls, int | float | complex | list | tuple | np.ndarray | np.number)
        vars(instance).update(given | constants | dict(target.settings))
        vars(instance).update(dict.fromkeys(self.description.meters, 0.0))
        with self.running():
            instance.__init__()
        own = vars(instance)
        if is_stage:
            own.setdefault("outputs", own["inputs"])
        if clash := set(own) & set(self.description.parameters):
            raise RefusalError(f"`__init__` sets {clash.pop()}, which is a Parameter.")
        first = dict.fromkeys([*self.description.parameters, *self.description.meters], 0.0)
        state = {name: _as_array(value) for name, value in (first | own).items()}
        with self.running():
            state |= {name: np.array(float(state[name])) for name in first}
            if not is_stage:
                state["filter"] = np.array(own["filter"], np.float32)
        state = {name: value for name, value in state.items() if value.dtype.kind in "biufc"}
        if (size := sum(value.nbytes for value in state.values())) > MAX_STATE_BYTES:
            raise RefusalError(f"its state takes {size >> 20} MB, over {MAX_STATE_BYTES >> 20}.")
        self._plain = instance
        return state

    def replay(self, dtype: np.dtype[Any], part: Pointer, *signals: NDArray[np.float32]) -> None:
        """Compiled code says only that it failed. Plain Python, from the same state, says where."""
        state = np.frombuffer(ffi.buffer(lib.oto_own_state(part), dtype.itemsize), dtype)[0]
        vars(self._plain).update({name: state[name].copy() for name in dtype.names or ()})
        with self.running(), np.errstate(invalid="raise", divide="raise", over="raise"):
            if self.description.kind == "stage":
                self._plain.update()
                self._plain.process(*signals)
            else:
                for played, mic in zip(*signals, strict=True):
                    self._plain.cancel(played, mic)
        if line := self.line_with(r"(\b[\w.]+)\[.*:.*\] *[-+*]?= *\1\["):
            raise RefusalError(
                "it allocates, to copy between slices that overlap. Use a loop.", line
            )

    def line_with(self, pattern: str) -> int | None:
        lines = enumerate(linecache.getlines(self.path), 1)
        return next((n for n, line in lines if re.search(pattern, line.split("#")[0])), None)


def _users_class(module: ModuleType) -> Any:
    """The one that no other derives from."""
    classes = [
        value
        for value in vars(module).values()
        if isinstance(value, type)
        and issubclass(value, Stage | Canceller)
        and value.__module__ == MODULE
    ]
    leaves = {cls for cls in classes if not cls.__subclasses__()}
    if len(leaves) != 1:
        raise RefusalError(
            f"it has {len(leaves)} subclasses of otoloop.plugins.Stage or Canceller, and needs"
            " one. `otoloop new` writes a file to start from."
        )
    return leaves.pop()


def _as_array(value: Any) -> NDArray[Any]:
    try:
        return np.array(value)
    except ValueError:  # a ragged list, which compiled code cannot use
        return np.array(None)
