"""The whole state, as GET /api/status and the stream give it."""

from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any

from otoloop.console.comparison import Trial
from otoloop.console.holding import Hold, holding
from otoloop.console.scene import Setting
from otoloop.core.stage import Parameter
from otoloop.core.state import State
from otoloop.live.gain_limits import BARE_MARGIN_DB, peak_gain_db
from otoloop.live.status import LiveStatus

if TYPE_CHECKING:
    from otoloop.console.console import Console

SHOWN_NOTES = 20


@dataclass(frozen=True)
class Levels:
    """RMS levels by ear, and the limits on the receiver's."""

    unit: str  # dB SPL on a calibrated rig, and otherwise dBFS
    microphone: list[float]
    receiver: list[float]
    ceiling: float  # on peaks
    sustained: float | None  # on the level of any minute
    full_scale: float  # the level of a receiver signal whose RMS is 1


@dataclass(frozen=True)
class StageStatus:
    name: str
    help: str
    parameters: dict[str, Parameter]  # changed as STAGE.PARAMETER
    meters: list[str]  # their values are in `meters`, as STAGE.METER


@dataclass(frozen=True)
class ConsoleStatus(LiveStatus):
    """`state` is running, muted, aligning, silent, stopped, starting, checking, calibrating or
    measuring. During a blind comparison `program`, `stages` and `meters` are empty."""

    sample: int
    rate_hz: int
    device: str
    sides: list[str]
    levels: Levels
    margins_db: list[float | None]  # how much more gain would be stable, with or without canceller
    holding: list[Hold]
    stages: list[StageStatus]
    fitted: bool
    scene: Setting | None
    comparison: Trial | None
    restartable: bool
    fault: str | None
    log: list[str]
    revision: int  # grows with each request that may have changed something


def read_status(console: Console) -> dict[str, Any]:
    aid = console.aid
    session, running = aid.session, aid.running
    live, state = session.status(), session.state
    config, trial = state.config, console.comparison.trial
    blind = trial is not None and trial.blind
    peaks_db = [peak_gain_db(state, ear) for ear in range(config.ears)]
    own: dict[str, Any] = {field.name: getattr(live, field.name) for field in fields(live)}
    if not running:
        own |= {"state": aid.activity or "stopped", "muted": aid.muted}
    if blind:
        own |= {"program": "", "meters": {}}
    sides = list(config.fitting.ears) if config.fitting else ["left", "right"][: config.ears]
    status = ConsoleStatus(
        **own,
        sample=round(live.seconds * config.rate_hz),
        rate_hz=config.rate_hz,
        device=session.routing.device.name if running or not aid.rig else aid.rig.device or "",
        sides=sides,
        levels=_levels(live, state, session.routing.calibrated),
        margins_db=[_margin_db(live, ear, peak_db) for ear, peak_db in enumerate(peaks_db)],
        holding=holding(live, peaks_db, state.muted_ears) if running else [],
        stages=[] if blind else _stages(state),
        fitted=config.fitting is not None,
        scene=None if aid.rig else aid.scene.setting,
        comparison=trial,
        restartable=aid.restartable,
        fault=aid.fault,
        log=list(session.notes.copy())[-SHOWN_NOTES:],
        revision=console.revision,
    )
    return asdict(status)


def _levels(live: LiveStatus, state: State, calibrated: bool) -> Levels:
    scales, limiter = state.config.calibration, state.config.limiter
    mic_db, receiver_db = (scales.mic_db_spl, scales.receiver_db_spl) if calibrated else (0, 0)
    return Levels(
        "dB SPL" if calibrated else "dBFS",
        [ear.mic_dbfs + mic_db for ear in live.ears],
        [ear.receiver_dbfs + receiver_db for ear in live.ears],
        limiter.ceiling_dbfs + receiver_db,
        None if limiter.sustained_dbfs is None else limiter.sustained_dbfs + receiver_db,
        receiver_db,
    )


def _margin_db(live: LiveStatus, ear: int, peak_db: float) -> float | None:
    own, cap_db = live.ears[ear], live.caps_db[ear]
    if own.margin_db is not None or cap_db is None:
        return own.margin_db
    return cap_db + BARE_MARGIN_DB - (peak_db + own.gain_db - live.set_gains_db[ear])


def _stages(state: State) -> list[StageStatus]:
    return [
        StageStatus(
            slot.name,
            " ".join((type(slot.stage).__doc__ or "").split("\n\n")[0].split()),
            slot.stage.parameters(),
            list(slot.stage.METERS),
        )
        for slot in state.chain.slots
    ]
