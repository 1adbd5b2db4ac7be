"""Changes that build nothing and depend on no other change, so that they never wait for one."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Any

from otoloop.config.model import MAX_GAIN_DB
from otoloop.core.commands import Command
from otoloop.core.kernel import ffi, lib
from otoloop.core.probes import Probe
from otoloop.core.state import State
from otoloop.errors import OtoloopError, nearest
from otoloop.settings import validated
from otoloop.units import from_db

BRAKE_MODES = ("free", "judge", "hold", "resume")
LONGEST_MARK = 1000

Ears = Sequence[int]


def cap_db(state: State, cap_db: Any, ears: Ears) -> list[Command]:
    """The most gain to give at any frequency, or None. Gain returns at 10 dB a second."""
    cap = inf if cap_db is None else from_db(_number("cap_db", cap_db, -2 * MAX_GAIN_DB, 360))
    return [Command(lib.OTO_SET_CAP, ear, cap) for ear in ears]


def mute(state: State, muted: Any, ears: Ears) -> list[Command]:
    return [Command(lib.OTO_SET_MUTE, ear, _switch("mute", muted)) for ear in ears]


def freeze(state: State, frozen: Any, ears: Ears) -> list[Command]:
    """Stop or resume adaptation. The filter goes on being subtracted."""
    return [Command(lib.OTO_SET_FREEZE, ear, _switch("freeze", frozen)) for ear in ears]


def mark(state: State, text: Any, ears: Ears) -> list[Command]:
    if not isinstance(text, str | int | float) or len(str(text)) > LONGEST_MARK:
        raise OtoloopError(f"A mark is a number, or text of up to {LONGEST_MARK:,} characters.")
    return [Command(lib.OTO_MARK)]


def probe(state: State, keys: Any, ears: Ears) -> list[Command]:
    """The keys of a `Probe`, to play within every limit, even while muted; None ends one."""
    if keys is None:
        return [Command(lib.OTO_PLAY, ear) for ear in ears]
    probe = validated(Probe, keys, "probe").within(*state.configs)
    ducking_db = probe.ducking_db(*state.configs)
    sounds = [ffi.from_buffer("float[]", probe.samples(state.config.rate_hz, e)) for e in ears]
    return [
        Command(lib.OTO_PLAY, ear, len(sound), sound, parameter=ducking_db)
        for ear, sound in zip(ears, sounds, strict=True)
    ]


def brake(state: State, mode: Any, ears: Ears) -> list[Command]:
    """One of BRAKE_MODES. kernels/safety/recovery.c tells how an xrun is seen through."""
    if mode not in BRAKE_MODES:
        raise OtoloopError(f"brake cannot be '{mode}'. {nearest(mode, BRAKE_MODES)}")
    value = getattr(lib, f"OTO_BRAKE_{mode.upper()}")
    return [Command(lib.OTO_SET_BRAKE, ear, value) for ear in ears]


def brake_gain_db(state: State, gain_db: Any, ears: Ears) -> list[Command]:
    """The gain to drop to after an xrun: one that is stable however the canceller lies."""
    gain = from_db(_number("brake_gain_db", gain_db, -400, 400))
    return [Command(lib.OTO_SET_BRAKE_GAIN, ear, gain) for ear in ears]


def brake_band_hz(state: State, centre_hz: Any, ears: Ears) -> list[Command]:
    """Where the xrun recovery listens: the path's strongest frequency, or 0 with no path."""
    centre_hz = _number("brake_band_hz", centre_hz, 0, state.config.rate_hz)
    return [Command(lib.OTO_SET_BRAKE_BAND, ear, centre_hz) for ear in ears]


ACTIONS: dict[str, Callable[[State, Any, Ears], list[Command]]] = {
    action.__name__: action
    for action in (cap_db, mute, freeze, mark, probe, brake, brake_gain_db, brake_band_hz)
}


def _number(name: str, value: Any, low: float, high: float) -> float:
    if type(value) not in (int, float) or not low <= value <= high:
        raise OtoloopError(f"{name} cannot be {value}: it takes a number from {low} to {high}.")
    return float(value)


def _switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise OtoloopError(f"{name} is true or false, not '{value}'.")
    return bool(value)
