"""What a session is doing just now."""

from dataclasses import dataclass
from pathlib import Path, PurePath

from otoloop.core.status import Status
from otoloop.live import probing
from otoloop.live.driver import Driver, Timing
from otoloop.live.supervisor import Phase, Supervisor


@dataclass(frozen=True)
class LiveStatus:
    seconds: float
    state: str  # running, muted, aligning, or silent while the microphone gives only zeros
    ears: tuple[Status, ...]
    set_gains_db: tuple[float, ...]  # as asked for; `ears` has those in force
    stable_gains_db: tuple[float | None, ...]  # with no canceller; None where no path was heard
    caps_db: tuple[float | None, ...]  # on the whole chain's gain; None while a canceller holds
    program: str
    programs: tuple[str, ...]
    canceller: str
    muted: bool
    bypassed: bool
    frozen: bool
    meters: dict[str, float]  # the stages', as STAGE.METER
    notes: tuple[str, ...]  # what holds now: failed or refused code, and the stages' own words
    recording: Path | None
    realignments: int
    delay: probing.Delay
    timing: Timing


def read_status(
    driver: Driver, supervisor: Supervisor, notes: list[str], recording: Path | None
) -> LiveStatus:
    engine, limits, ears = driver.engine, supervisor.limits, range(driver.config.ears)
    state, phase = engine.state, supervisor.phase
    muted = driver.muted and state.muted
    if phase is Phase.NO_INPUT:
        word = "silent"
    elif muted or (driver.muted and phase is Phase.HELD):
        word = "muted"
    else:
        word = "aligning" if phase in (Phase.HELD, Phase.ALIGNING) else "running"
    return LiveStatus(
        seconds=driver.sample / driver.config.rate_hz,
        state=word,
        ears=tuple(map(driver.status, ears)),
        set_gains_db=state.gains_db,
        stable_gains_db=tuple(limits.probed_db(ear) if limits.heard(ear) else None for ear in ears),
        caps_db=tuple(limits.caps_db),
        program=state.program,
        programs=tuple(state.programs),
        canceller=PurePath(supervisor.chosen.rule).name,
        muted=muted,
        bypassed=supervisor.bypassed is not None,
        frozen=state.frozen,
        meters=engine.meters(),
        notes=(*engine.notes(), *notes),
        recording=recording,
        realignments=max(supervisor.alignments - 1, 0),
        delay=probing.whole_delay(driver, limits.heard()),
        timing=driver.timing(),
    )
