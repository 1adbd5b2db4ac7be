"""What a user's Python file is written with."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Parameter:
    """A number that a configuration sets, and that may change while the stage runs."""

    default: float
    low: float
    high: float
    unit: str = ""
    help: str = ""

    def __set_name__(self, owner: type, name: str) -> None:
        vars(self)["name"] = name

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        raise ValueError(
            f"{vars(self)['name']} can change while running, so read it in `update` or `process`,"
            " or make it a Setting"
        )


@dataclass(frozen=True)
class Setting:
    """A value that a configuration sets, and that `__init__` may use. Changing it starts anew."""

    default: bool | int | float | str
    low: float | None = None
    high: float | None = None
    unit: str = ""
    help: str = ""


class Meter:
    """A number that the stage writes, for the engine to report. It starts at 0."""


class Stage:
    """Subclass it, and write `process(self, sound, out)`.

    `__init__` is ordinary Python. The numbers and arrays that it leaves in `self` are the state of
    the other methods, which are compiled.
    """

    rate_hz: int
    ears: int
    inputs: int
    """The channels of one ear that arrive. Set it to take only the first few."""
    outputs: int
    """The channels of one ear that leave; as many as `inputs` unless set."""
    latency = 0
    """In samples."""
    peak_gain_db: Any = 0.0
    """The most gain at any frequency and level: a number, or a method that returns one."""

    def update(self) -> None:
        """Called at the start, and whenever a parameter has changed."""


class Canceller:
    """Subclass it, and write `cancel(self, played, mic)`, which takes and returns one sample."""

    rate_hz: int
    taps: int
    filter: NDArray[np.float32]
    """The estimated path, first tap first: `taps` zeros, unless `__init__` makes another."""


def members(cls: type, kind: Any) -> dict[str, Any]:
    """The class attributes of one kind, inherited ones first, in the order written."""
    found: Mapping[str, Any] = {k: v for c in reversed(cls.__mro__) for k, v in vars(c).items()}
    return {k: v for k, v in found.items() if isinstance(v, kind) and not k.startswith("__")}
