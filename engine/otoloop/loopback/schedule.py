"""What happens when: the paths, and changes to the engine."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.loopback.naming import PathNotes, channel_paths
from otoloop.paths.reading import path_file
from otoloop.paths.response import late_onset, stable_gain_db
from otoloop.settings import parse_yaml
from otoloop.sound import Samples
from otoloop.tables import number

MIX = np.dtype([("from", np.intc), ("to", np.intc), ("blend", np.float32)])  # oto_path_mix

_TIME = r"\s*(-?\d+(?:[.,]\d+)?|\.\d+)\s*(%|s?)\s*"
_TIMED = re.compile(rf"(.+)@{_TIME}(?:\.\.{_TIME})?", re.DOTALL)
_SWITCHES = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}


class PathChange(NamedTuple):
    """From `at_s` on the path is this one, at once or after gliding for `glide_s`."""

    path: PathLike | ArrayLike
    at_s: float = 0
    glide_s: float = 0


class Change(NamedTuple):
    """A call of `Engine.change`, at a time."""

    name: str
    value: Any
    at_s: float
    ear: int | None = None


Paths = PathLike | NDArray[Any] | PathChange | Sequence[Any]


@dataclass(frozen=True)
class PathSchedule:
    taps: Samples  # [path, channel, tap]; a path that comes back is stored once
    order: NDArray[np.intp]  # which path each change leads to
    starts_s: NDArray[np.float64]
    glides_s: NDArray[np.float64]
    names: list[str]
    notes: PathNotes

    def stable_gain_db(self, change: int) -> float:
        """With no canceller, for the worst microphone."""
        return stable_gain_db(self.taps[self.order[change]].T)

    def mixes(self, times_s: NDArray[np.float64]) -> NDArray[np.void]:
        latest = np.searchsorted(self.starts_s, times_s + 1e-9, side="right") - 1
        since_s, glide_s = times_s - self.starts_s[latest], self.glides_s[latest]
        gliding = since_s + 1e-9 < glide_s
        mixes = np.zeros(len(times_s), MIX)
        mixes["to"], mixes["from"] = self.order[latest], self.order[latest - gliding]
        mixes["blend"][gliding] = since_s[gliding] / glide_s[gliding]
        return mixes


def split_time(text: str) -> tuple[str, str]:
    """`FILE@10` as `FILE` and `@10`."""
    match = None if os.path.exists(text) else _TIMED.fullmatch(text)  # noqa: PTH110
    return (match[1], text[match.end(1) :]) if match else (text, "")


def listed(paths: Paths) -> list[Any]:
    is_one = not isinstance(paths, Sequence) or isinstance(paths, str | PathChange)
    return [paths] if is_one or (paths and isinstance(paths[0], Real)) else list(paths)  # type: ignore[index, arg-type]


def schedule_paths(paths: Paths, config: Config, seconds: float) -> PathSchedule:
    changes = sorted((_path_change(path, seconds) for path in listed(paths)), key=lambda c: c.at_s)
    _check_times(changes, seconds)
    notes = PathNotes()
    keys = [os.fspath(p) if isinstance(p, str | os.PathLike) else id(p) for p, _, _ in changes]
    distinct = {key: change.path for key, change in zip(keys, changes, strict=True)}
    responses = [channel_paths(path, config, notes) for path in distinct.values()]
    taps = np.zeros((len(responses), config.channels, max(map(len, responses))), np.float32)
    for stored, response in zip(taps, responses, strict=True):
        stored[:, : len(response)] = response.T
    places = {key: place for place, key in enumerate(distinct)}
    names = {key: key if isinstance(key, str) else f"path {places[key] + 1}" for key in places}
    if config.canceller.rule != "off":
        for name, response in zip(names.values(), responses, strict=True):
            late = late_onset(response, config.rate_hz, config.canceller.taps)
            notes.assumed.extend(f"{name}: {warning}" for warning in late)
    return PathSchedule(
        taps,
        order=np.array([places[key] for key in keys]),
        starts_s=np.array([change.at_s for change in changes], float),
        glides_s=np.array([change.glide_s for change in changes], float),
        names=[names[key] for key in keys],
        notes=notes,
    )


def untimed_changes(changes: Sequence[str]) -> list[Change]:
    """Their names and values, before the sound's length is known."""
    return [_change(change, seconds=0) for change in changes]


def schedule_changes(changes: Sequence[str | Change], seconds: float) -> list[Change]:
    """Text is `NAME=VALUE@SECONDS`."""
    parsed = [_change(c, seconds) if isinstance(c, str) else Change(*c) for c in changes]
    for change in parsed:
        _check_time(f"The change of {change.name}", change.at_s, seconds)
    return sorted(parsed, key=lambda change: change.at_s)


def _times_s(text: str, seconds: float) -> list[float]:
    pairs = re.findall(_TIME, text.replace("..", " "))
    return [(number(time) or 0) * (seconds / 100 if unit == "%" else 1) for time, unit in pairs]


def _path_change(path: Any, seconds: float) -> PathChange:
    if isinstance(path, tuple) and len(path) in (2, 3) and not isinstance(path[0], Real):
        return PathChange(*path)
    if not isinstance(path, str | os.PathLike):
        return PathChange(path)
    source, time = split_time(os.fspath(path))
    if "@" in path_file(source).suffix and not path_file(source).exists():
        raise OtoloopError(f"'{source}' needs a time after @, such as @10, @10..12 or @50%.")
    times_s = _times_s(time, seconds) or [0]
    return PathChange(source, times_s[0], times_s[-1] - times_s[0])


def _change(text: str, seconds: float) -> Change:
    assignment, time = split_time(text)
    name, equals, written = (part.strip() for part in assignment.partition("="))
    if not equals or not time or ".." in time:
        raise OtoloopError(f"A change is NAME=VALUE@SECONDS, such as gain_db=30@5, not '{text}'.")
    value = written if name in ("mark", "program") else parse_yaml(written, text)
    if name in ("mute", "freeze"):
        if written.lower() not in _SWITCHES:
            raise OtoloopError(f"{name} is true or false, not '{written}'.")
        value = _SWITCHES[written.lower()]
    return Change(name, value, _times_s(time, seconds)[0])


def _check_time(what: str, at_s: float, seconds: float) -> None:
    if not 0 <= at_s < seconds:
        raise OtoloopError(
            f"{what} comes at {at_s:g} s, but the sound runs from 0 to {seconds:.4g} s."
            " Choose another time, or repeat the sound by giving `seconds`."
        )


def _check_times(changes: list[PathChange], seconds: float) -> None:
    for change in changes:
        _check_time("A path", change.at_s, seconds)
        if not change.glide_s >= 0:
            raise OtoloopError(f"The glide at {change.at_s:g} s ends before it starts.")
    if not changes or changes[0].at_s or changes[0].glide_s:
        raise OtoloopError("Give a path with no time, for the loop to start with.")
    for earlier, later in pairwise(changes):
        if later.at_s == earlier.at_s:
            raise OtoloopError(
                f"Two paths start at {later.at_s:g} s. Give each later one a time: FILE@10."
            )
        if later.at_s < earlier.at_s + earlier.glide_s - 1e-9:
            raise OtoloopError(f"The path at {later.at_s:g} s comes before the last glide ends.")
