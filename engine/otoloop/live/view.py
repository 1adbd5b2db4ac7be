"""What `otoloop live` shows while it runs, and its keys."""

import time
from collections.abc import Callable
from math import inf

from otoloop.core.status import Status
from otoloop.errors import OtoloopError
from otoloop.live.comparing import Comparison
from otoloop.live.session import Session
from otoloop.live.status import LiveStatus

KEYS = "+/- gain   m mute   b bypass   f freeze   a A/B   k mark   q quit"
MUTE_KEYS = "m "
REDRAW_S, LINE_S, REPEAT_S = 0.1, 1.0, 0.06
METER_CELLS, METER_DB = 30, 90


def run_plain(session: Session, seconds: float, show: Callable[[LiveStatus], None]) -> None:
    """Show the status once a second, until the session has lasted `seconds` or stops."""
    due = 0.0
    while session.wait(0.02) and (status := session.status()).seconds < seconds:
        if status.seconds >= due:
            show(status)
            due = status.seconds // LINE_S * LINE_S + LINE_S


def run_interactive(session: Session, seconds: float, pair: Comparison, notes: list[str]) -> None:
    """What is added to `notes` is printed above the view."""
    from rich.live import Live
    from rich.text import Text

    from otoloop.live.keys import key_reader

    keys = Keys(session, pair, notes.append)
    with key_reader() as read_key, Live(auto_refresh=False) as live:
        while session.wait(0) and (status := session.status()).seconds < seconds:
            while notes:
                live.console.print(Text(notes.pop(0)))
            live.update(Text(panel(status, keys.side(status))), refresh=True)
            redraw = time.monotonic() + REDRAW_S
            while (left_s := redraw - time.monotonic()) > 0:
                if key := read_key(left_s):
                    keys.press(key)


class Keys:
    def __init__(self, session: Session, pair: Comparison, note: Callable[[str], None]) -> None:
        self._session, self._pair, self._note = session, pair, note
        self._on_b = False
        self._marks = 0
        self._last_key, self._pressed = "", 0.0

    def side(self, status: LiveStatus) -> str:
        on_b = status.program == self._pair.b if self._pair.name == "program" else self._on_b
        return "B" if on_b else "A"

    def press(self, key: str) -> None:
        """A held key acts ten times a second at most. A held mute key only mutes."""
        key = key.lower()
        since_s = time.monotonic() - self._pressed if key == self._last_key else inf
        if key not in MUTE_KEYS:
            time.sleep(max(REDRAW_S - since_s, 0))
        self._last_key, self._pressed = key, time.monotonic()
        try:
            if key in MUTE_KEYS:
                self._session.mute(since_s < REPEAT_S or not self._session.status().muted)
            else:
                self._act(key, self._session.status())
        except OtoloopError as error:  # a limit was met; a real fault also ends the loop
            self._note(str(error))

    def _act(self, key: str, status: LiveStatus) -> None:
        session, pair, programs = self._session, self._pair, status.programs
        if key in "+=-_":
            for ear, gain_db in enumerate(status.set_gains_db):
                session.set_gain(gain_db + (1 if key in "+=" else -1), ear)
        elif key == "b":
            session.bypass(not status.bypassed)
        elif key == "f":
            session.freeze(not status.frozen)
        elif key == "a":
            to_b = self.side(status) == "A"
            session.change(pair.name, pair.b if to_b else pair.a)
            self._on_b = to_b
        elif key == "p":
            session.use_program(programs[(programs.index(status.program) + 1) % len(programs)])
        elif key in "123456789"[: len(programs)]:
            session.use_program(programs[int(key) - 1])
        elif key == "k":
            self._marks += 1
            session.mark(f"mark {self._marks}")
            self._note(f"Mark {self._marks} at {status.seconds:.1f} s.")
        elif key == "q":
            session.stop()


def plain_line(status: LiveStatus) -> str:
    ears = " | ".join(
        f"mic {_level(ear.mic_dbfs)}  out {_level(ear.receiver_dbfs)} dBFS"
        f"  gain {_level(ear.gain_db)} dB  margin {_margin(ear)}  howls {ear.howls}"
        for ear in status.ears
    )
    timing = status.timing
    program = f"  program {status.program}" if len(status.programs) > 1 else ""
    return (
        f"{status.seconds:5.0f} s  {status.state:8}  {ears}"
        f"  callback {timing.load_99_9:.1%}  xruns {timing.xruns}{program}{_stage_meters(status)}"
    )


def panel(status: LiveStatus, side: str) -> str:
    states = {"BYPASSED": status.bypassed, "FROZEN": status.frozen, "RECORDING": status.recording}
    modes = [word for word, on in states.items() if on]
    clock = f"{int(status.seconds) // 60}:{int(status.seconds) % 60:02}"
    lines = ["", "   ".join([clock, status.state.upper(), f"{side}: {status.canceller}", *modes])]
    if len(status.programs) > 1:
        shown = (f"[{name}]" if name == status.program else name for name in status.programs)
        lines += ["Program    " + "   ".join(f"{n} {name}" for n, name in enumerate(shown, 1))]
    names = ("Left", "Right") if len(status.ears) > 1 else ("",)
    for name, ear, set_db in zip(names, status.ears, status.set_gains_db, strict=True):
        lines += [
            f"{name}\n" * bool(name) + f"Microphone {_meter(ear.mic_dbfs)}",
            f"Receiver   {_meter(ear.receiver_dbfs)}" + "  LIMITING" * (ear.limiter_db < -0.1),
            f"Gain       {_level(ear.gain_db).strip()} dB of {set_db:g}   margin {_margin(ear)}"
            f"   howls {ear.howls}{'  GUARD' if ear.guard_db < -0.1 else ''}",
        ]
    if status.meters:
        lines += [f"Stages   {_stage_meters(status)}"]
    timing = status.timing
    lines += [
        f"Callback   {timing.median_load:.1%} of its time, 99.9% under {timing.load_99_9:.1%}"
        f"   xruns {timing.xruns}   delay {status.delay.total_ms:.1f} ms",
        *status.notes,
        KEYS + "   p, 1-9 program" * (len(status.programs) > 1),
    ]
    return "\n".join(lines)


def _stage_meters(status: LiveStatus) -> str:
    return "".join(f"  {name} {value:.3g}" for name, value in status.meters.items())


def _meter(level_dbfs: float) -> str:
    cells = min(max(round(METER_CELLS * (1 + level_dbfs / METER_DB)), 0), METER_CELLS)
    return f"[{'#' * cells:{METER_CELLS}}] {_level(level_dbfs)} dBFS"


def _level(level_db: float) -> str:
    return f"{level_db:5.1f}" if level_db > -150 else "  off"


def _margin(ear: Status) -> str:
    return "?" if ear.margin_db is None else f"{ear.margin_db:.0f} dB"
