"""What `otoloop live` shows while it runs, and its keys."""

import time
from collections.abc import Callable
from contextlib import suppress

from otoloop.config import Config
from otoloop.core.status import Status
from otoloop.errors import OtoloopError
from otoloop.live.session import LiveStatus, Session

KEYS = "+/- gain   m mute   b bypass   f freeze   a A/B   q quit"
REDRAW_S, LINE_S = 0.1, 1.0
METER_CELLS, METER_DB = 30, 90


def run_plain(session: Session, seconds: float, show: Callable[[LiveStatus], None]) -> None:
    """Show the status once a second, until the session has lasted `seconds` or stops."""
    due = 0.0
    while session.wait(0.02) and (status := session.status()).seconds < seconds:
        if status.seconds >= due:
            show(status)
            due = status.seconds // LINE_S * LINE_S + LINE_S


def run_interactive(session: Session, seconds: float, other: Config, notes: list[str]) -> None:
    """`other` holds the B canceller. What is added to `notes` is printed above the view."""
    from rich.live import Live
    from rich.text import Text

    from otoloop.live.keys import key_reader

    pair = [session.config, other]
    with key_reader() as read_key, Live(auto_refresh=False) as live:
        while session.wait(0) and (status := session.status()).seconds < seconds:
            while notes:
                live.console.print(Text(notes.pop(0)))
            live.update(Text(panel(status, "A" if pair[1] is other else "B")), refresh=True)
            if key := read_key(REDRAW_S):
                with suppress(OtoloopError):  # a limit was met; a real fault ends the loop
                    _press(key.lower(), session, status, pair)
                time.sleep(REDRAW_S)  # a held key raises the gain by 10 dB a second at most


def _press(key: str, session: Session, status: LiveStatus, pair: list[Config]) -> None:
    if key in "+=-_":
        for ear, gain_db in enumerate(status.set_gains_db):
            session.set_gain(gain_db + (1 if key in "+=" else -1), ear)
    elif key in "m ":
        session.mute(not status.muted)
    elif key == "b":
        session.bypass(not status.bypassed)
    elif key == "f":
        session.freeze(not status.frozen)
    elif key == "a":
        session.use_canceller(pair[1])
        pair.reverse()
    elif key == "q":
        session.stop()


def plain_line(status: LiveStatus) -> str:
    ears = " | ".join(
        f"mic {_level(ear.mic_dbfs)}  out {_level(ear.receiver_dbfs)} dBFS"
        f"  gain {_level(ear.gain_db)} dB  margin {_margin(ear)}  howls {ear.howls}"
        for ear in status.ears
    )
    timing = status.timing
    return (
        f"{status.seconds:5.0f} s  {status.state:8}  {ears}"
        f"  callback {timing.load_99_9:.1%}  xruns {timing.xruns}"
    )


def panel(status: LiveStatus, side: str) -> str:
    modes = [word for word, on in (("BYPASSED", status.bypassed), ("FROZEN", status.frozen)) if on]
    clock = f"{int(status.seconds) // 60}:{int(status.seconds) % 60:02}"
    lines = ["", "   ".join([clock, status.state.upper(), f"{side}: {status.canceller}", *modes])]
    names = ("Left", "Right") if len(status.ears) > 1 else ("",)
    for name, ear, set_db in zip(names, status.ears, status.set_gains_db, strict=True):
        lines += [
            f"{name}\n" * bool(name) + f"Microphone {_meter(ear.mic_dbfs)}",
            f"Receiver   {_meter(ear.receiver_dbfs)}" + "  LIMITING" * (ear.limiter_db < -0.1),
            f"Gain       {_level(ear.gain_db).strip()} dB of {set_db:g}   margin {_margin(ear)}"
            f"   howls {ear.howls}{'  GUARD' if ear.guard_db < -0.1 else ''}",
        ]
    timing = status.timing
    lines += [
        f"Callback   {timing.median_load:.1%} of its time, 99.9% under {timing.load_99_9:.1%}"
        f"   xruns {timing.xruns}   delay {status.delay.total_ms:.1f} ms",
        KEYS,
    ]
    return "\n".join(lines)


def _meter(level_dbfs: float) -> str:
    cells = min(max(round(METER_CELLS * (1 + level_dbfs / METER_DB)), 0), METER_CELLS)
    return f"[{'#' * cells:{METER_CELLS}}] {_level(level_dbfs)} dBFS"


def _level(level_db: float) -> str:
    return f"{level_db:5.1f}" if level_db > -150 else "  off"


def _margin(ear: Status) -> str:
    return "?" if ear.margin_db is None else f"{ear.margin_db:.0f} dB"
