"""What can be changed while the engine runs, and the kernel commands that do it.

Values are plain data, so that a recording can store each change and a replay can repeat it.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from otoloop.cancellers.build import build_canceller
from otoloop.config import Config, load_config
from otoloop.config.model import MAX_GAIN_DB
from otoloop.core.commands import Command
from otoloop.core.delays import Delays, plan_delays
from otoloop.core.kernel import HOP, Pointer, ffi, lib
from otoloop.core.probes import Probe
from otoloop.errors import OtoloopError, nearest
from otoloop.fitting.build import build_compressors
from otoloop.settings import validated
from otoloop.units import from_db

DIP_MS = 10  # the kernel's fade, and a little more
BRAKE_MODES = ("free", "judge", "hold", "resume")


class Changes:
    NAMES = (
        "gain_db",
        "cap_db",
        "mute",
        "freeze",
        "delay_ms",
        "round_trip",
        "canceller",
        "fitting",
        "probe",
        "brake",
        "brake_gain_db",
        "brake_band_hz",
    )

    def __init__(
        self, config: Config, delays: Delays, cancellers: Sequence[Pointer], max_round_trip: int
    ) -> None:
        self.config = config
        self.delays = delays
        self._max_round_trip = max_round_trip
        self._ears = range(config.ears)
        # Every canceller that has been used stays, with what it has learned.
        self._cancellers = {(_identity(config), ear): cancellers[ear] for ear in self._ears}

    def commands(self, name: str, value: Any, ear: int | None) -> list[Command]:
        if name not in self.NAMES:
            raise OtoloopError(f"'{name}' cannot be changed. {nearest(name, self.NAMES)}")
        commands: list[Command] = getattr(self, name)(value, self._ears if ear is None else [ear])
        return commands

    def gain_db(self, gain_db: float, ears: Sequence[int]) -> list[Command]:
        """The flat gain. It falls within milliseconds, and rises at 60 dB a second."""
        checked = self.config.updated({"forward.gain_db": gain_db}).forward.gain_db
        return [Command(lib.OTO_SET_GAIN, ear, from_db(checked)) for ear in ears]

    def cap_db(self, cap_db: float | None, ears: Sequence[int]) -> list[Command]:
        """The most gain to give at any frequency, or None. Gain returns at 10 dB a second."""
        if cap_db is not None and not -2 * MAX_GAIN_DB <= cap_db <= 4 * MAX_GAIN_DB:
            raise OtoloopError(f"cap_db cannot be {cap_db}.")
        cap = float("inf") if cap_db is None else from_db(cap_db)
        return [Command(lib.OTO_SET_CAP, ear, cap) for ear in ears]

    def mute(self, muted: bool, ears: Sequence[int]) -> list[Command]:
        return [Command(lib.OTO_SET_MUTE, ear, bool(muted)) for ear in ears]

    def freeze(self, frozen: bool, ears: Sequence[int]) -> list[Command]:
        """Stop or resume adaptation. The filter goes on being subtracted."""
        return [Command(lib.OTO_SET_FREEZE, ear, bool(frozen)) for ear in ears]

    def delay_ms(self, delay_ms: float | str, ears: Sequence[int]) -> list[Command]:
        """The input-to-output delay, of both ears."""
        config = self.config.updated({"forward.delay_ms": delay_ms})
        return self._replan(config, self.delays.round_trip)

    def round_trip(self, samples: int, ears: Sequence[int]) -> list[Command]:
        """The rig's delay, for both ears. The learned path moves with it."""
        if samples not in range(self._max_round_trip + 1):
            raise OtoloopError(f"The round trip must be from 0 to {self._max_round_trip} samples.")
        return self._replan(self.config, int(samples))

    def canceller(self, choice: str | Mapping[str, Any], ears: Sequence[int]) -> list[Command]:
        """A preset's canceller, or a `canceller` section. The gain is the caller's to lower."""
        if isinstance(choice, Mapping):
            settings = load_config("default", {"canceller": choice}).canceller
        else:
            settings = load_config(choice).canceller
        config = self.config.model_copy(update={"canceller": settings})
        key = _identity(config)
        for ear in ears:
            if (key, ear) not in self._cancellers:
                self._cancellers[key, ear] = build_canceller(config, ear, self._lead_room())
        swaps = [Command(lib.OTO_SET_CANCELLER, ear, 0, self._cancellers[key, ear]) for ear in ears]
        return self._in_silence(swaps, ears)

    def fitting(self, keys: Mapping[str, Any], ears: Sequence[int]) -> list[Command]:
        """A `fitting` section, or some of its keys, dotted. Gain rises at 60 dB a second."""
        old = self.config.fitting
        if old is None or not isinstance(keys, Mapping):
            raise OtoloopError(
                "To change a fitting, start the engine with one, and give keys such as"
                " {'left.gain_db': 20}."
            )
        config = self.config.updated({"fitting": keys})
        if config.fitting is None or list(config.fitting.ears) != list(old.ears):
            raise OtoloopError("A running engine keeps its ears. Start a new one to change them.")
        sides = list(old.ears)
        changed = {sides[ear]: config.fitting.ears[sides[ear]] for ear in ears}
        compressors = build_compressors(config)
        self.config = config.model_copy(update={"fitting": old.model_copy(update=changed)})
        retunes = [Command(lib.OTO_RETUNE_STAGE, ear, 0, compressors[ear]) for ear in ears]
        if all(old.ears[side].frequencies_hz == changed[side].frequencies_hz for side in changed):
            return retunes
        return self._in_silence(retunes, ears)

    def probe(self, keys: Mapping[str, Any] | None, ears: Sequence[int]) -> list[Command]:
        """The keys of a `Probe`, to play through the limiter even while muted; None ends one."""
        if keys is None:
            return [Command(lib.OTO_PLAY, ear) for ear in ears]
        probe = validated(Probe, keys, "probe")
        sounds = [ffi.from_buffer("float[]", probe.samples(self.config.rate_hz, e)) for e in ears]
        return [Command(lib.OTO_PLAY, e, len(s), s) for e, s in zip(ears, sounds, strict=True)]

    def brake(self, mode: str, ears: Sequence[int]) -> list[Command]:
        """One of BRAKE_MODES. kernels/safety/recovery.c tells how the brake sees an xrun through."""
        if mode not in BRAKE_MODES:
            raise OtoloopError(f"brake cannot be '{mode}'. {nearest(mode, BRAKE_MODES)}")
        value = getattr(lib, f"OTO_BRAKE_{mode.upper()}")
        return [Command(lib.OTO_SET_BRAKE, ear, value) for ear in ears]

    def brake_gain_db(self, gain_db: float, ears: Sequence[int]) -> list[Command]:
        """The gain to which the brake drops: one that is stable however the canceller lies."""
        return [Command(lib.OTO_SET_BRAKE_GAIN, ear, from_db(gain_db)) for ear in ears]

    def brake_band_hz(self, centre_hz: float, ears: Sequence[int]) -> list[Command]:
        """Where the brake listens: the path's strongest frequency."""
        return [Command(lib.OTO_SET_BRAKE_BAND, ear, centre_hz) for ear in ears]

    def _lead_room(self) -> int:
        """How far a new canceller may look ahead of the round trip at the present delay."""
        return max(0, self.delays.round_trip + min(0, self.delays.padding - HOP))

    def _replan(self, config: Config, round_trip: int) -> list[Command]:
        lead = max(c.lead if c != ffi.NULL else 0 for c in self._cancellers.values())
        delays = plan_delays(config, round_trip, lead=lead)
        moves = [Command(lib.OTO_SET_ROUND_TRIP, ear, round_trip) for ear in self._ears]
        moves += [Command(lib.OTO_SET_PADDING, ear, delays.padding) for ear in self._ears]
        commands = self._in_silence(moves, self._ears)
        self.config, self.delays = config, delays
        return commands

    def _in_silence(self, commands: list[Command], ears: Sequence[int]) -> list[Command]:
        """Hide a jump in a dip, long enough for what was already on its way out to be played."""
        down = [Command(lib.OTO_SET_DIP, ear, True) for ear in ears]
        down[-1].hold = self.config.samples(DIP_MS) + HOP + self.delays.forward
        return down + commands + [Command(lib.OTO_SET_DIP, ear, False) for ear in ears]


def _identity(config: Config) -> str:
    """Equal for equal cancellers, however they were written. Of a start path only the name counts,
    since a recording keeps a copy of it."""
    settings = config.canceller.model_dump(mode="json")
    start = settings.pop("start_path", None)
    return f"{settings} {start and Path(start).name}"
