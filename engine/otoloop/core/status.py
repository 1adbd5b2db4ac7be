"""What an ear is doing just now."""

from dataclasses import dataclass

from otoloop.core.gains import Decibels, believed_margin_db
from otoloop.core.kernel import Pointer
from otoloop.units import power_to_db, to_db


@dataclass(frozen=True)
class Status:
    """Levels are RMS over about 100 ms. Each reduction is 0 dB when idle, and negative at work."""

    mic_dbfs: float
    cancelled_dbfs: float
    receiver_dbfs: float
    gain_db: float  # the flat gain in force, with every reduction but the limiter's
    limiter_db: float
    guard_db: float
    caution_db: float  # what the canceller asks for while it catches up with a change
    sustained_db: float
    margin_db: float | None  # how much more gain the canceller believes would be stable
    sway: float  # how far the phase is being swung against tonal sound, from 0 to 1
    howls: int  # times that the guard has cut the gain

    @classmethod
    def from_kernel(cls, status: Pointer, stages_db: Decibels) -> Status:
        powers = status.mic_power, status.cancelled_power, status.receiver_power
        gains = status.gain, status.limiter, status.guard, status.caution, status.sustained
        mic, cancelled, receiver = power_to_db(powers).tolist()
        gain, limiter, guard, caution, sustained = to_db(gains).tolist()
        believed_db = believed_margin_db(status.margin, status.stage_gain, stages_db)
        margin = float(believed_db) if status.margin else None
        reductions = limiter, guard, caution, sustained
        return cls(mic, cancelled, receiver, gain, *reductions, margin, status.sway, status.howls)
