"""Live mode from Python."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config, load_config
from otoloop.core.status import Status
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.live import probing
from otoloop.live.driver import Driver, StoppedError, Timing
from otoloop.live.opening import open_device
from otoloop.live.recording import Recorder, check_folder
from otoloop.live.rig import Rig, load_rig
from otoloop.live.routing import route
from otoloop.live.supervisor import Supervisor
from otoloop.offline.post import check_post

KEPT_NOTES = 200


@dataclass(frozen=True)
class LiveStatus:
    seconds: float
    state: str  # running, muted, aligning, or silent while the microphone gives only zeros
    ears: tuple[Status, ...]
    set_gains_db: tuple[float, ...]  # as asked for; `ears` has those in force
    stable_gains_db: tuple[float | None, ...]  # with no canceller; None where no path was heard
    canceller: str
    muted: bool
    bypassed: bool
    frozen: bool
    realignments: int
    delay: probing.Delay
    timing: Timing


class Session:
    """A context in which the aid runs. Entering returns once the loop has been measured, and
    leaving fades out. A fault, such as a lost device, is raised by the next call or on leaving."""

    def __init__(
        self,
        device: str | None = None,
        config: Config | PathLike = "default",
        *,
        rig: Rig | PathLike | None = None,
        record: PathLike | None = None,
        on_note: Callable[[str], None] | None = None,
    ) -> None:
        self.config = load_config(config)
        self.rig = load_rig(rig, {"device": device})
        self.notes: deque[str] = deque(maxlen=KEPT_NOTES)
        self._folder = None if record is None else Path(record)
        self._on_note = on_note
        self._recorder: Recorder | None = None
        self._error: BaseException | None = None
        self._stopping, self._ready = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="otoloop control", daemon=True)
        if self._folder:
            check_folder(self._folder)
            check_post(self.config.post)

    def __enter__(self) -> Self:
        self._thread.start()
        try:
            while not self._ready.wait(0.1):
                pass
            self._raise_fault()
        except BaseException:
            self.stop()
            self._thread.join()
            raise
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self.stop()
        self._thread.join()
        if kind is None:
            self._raise_fault()
            if self._recorder and self._recorder.fault:
                raise OtoloopError(self._recorder.fault)

    def stop(self) -> None:
        """Begin to fade out. It may be called from any thread, or from a signal handler."""
        self._stopping.set()

    def wait(self, seconds: float | None = None) -> bool:
        """Let the aid run for that long, or until it stops. Returns whether it still runs."""
        self._thread.join(seconds)
        self._raise_fault()
        return self._thread.is_alive()

    def set_gain(self, gain_db: float, ear: int | None = None) -> None:
        self._running().set_gain(gain_db, ear)

    def mute(self, muted: bool = True) -> None:
        self._running().mute(muted)

    def freeze(self, frozen: bool = True) -> None:
        """Stop the canceller's adaptation. It goes on subtracting what it has learned."""
        self._running().freeze(frozen)

    def bypass(self, bypassed: bool = True) -> None:
        """Take the canceller out, at a gain that is stable without it."""
        supervisor = self._running()
        supervisor.switch(supervisor.chosen, bypassed)

    def use_canceller(self, config: Config | PathLike) -> None:
        """Switch to the canceller of a preset, file or configuration. Each keeps what it learns."""
        supervisor = self._running()
        supervisor.switch(load_config(config).canceller, supervisor.bypassed)

    def refit(self, keys: Mapping[str, Any], ear: int | None = None) -> None:
        """Change keys of the fitting, such as {"left.gain_db": 20}."""
        self._running()
        self._driver.change("fitting", dict(keys), ear)

    def feedback_estimate(self, ear: int = 0) -> NDArray[np.float32]:
        self._running()
        return self._driver.engine.feedback_estimate(ear)

    @property
    def opened(self) -> bool:
        """False only if it was stopped before the device had opened."""
        return hasattr(self, "_supervisor")

    def status(self) -> LiveStatus:
        """It never waits for the audio thread, and still answers after the session has ended."""
        if not self.opened:
            raise OtoloopError("This session has not started. Use it in a `with` block.")
        driver, supervisor = self._driver, self._supervisor
        states = {
            "silent": driver.silent,
            "muted": supervisor.muted,
            "aligning": supervisor.aligning,
        }
        return LiveStatus(
            driver.sample / driver.config.rate_hz,
            next((state for state, holds in states.items() if holds), "running"),
            tuple(driver.status(ear) for ear in range(driver.config.ears)),
            tuple(supervisor.gains_db),
            tuple(r.stable_gain_db if r.heard else None for r in supervisor.responses),
            supervisor.chosen.rule,
            supervisor.muted,
            supervisor.bypassed,
            supervisor.frozen,
            supervisor.realignments,
            probing.whole_delay(driver, supervisor.heard),
            driver.timing(),
        )

    def _run(self) -> None:
        try:
            with ExitStack() as stack:
                self.routing = route(
                    self.config, stack.enter_context(open_device(self.rig, self.config))
                )
                self._driver = driver = Driver(self.routing, stopping=self._stopping)
                stack.callback(driver.stream.close)
                self._supervisor = Supervisor(driver, self._note)
                if self._folder:
                    self._recorder = Recorder(self._folder, driver, self._note)
                    driver.listeners.append(stack.enter_context(closing(self._recorder)))
                stack.enter_context(driver)
                self._note(self.routing.describe(driver.counts.period_frames))
                self._supervisor.start()
                self._ready.set()
                while True:
                    self._supervisor.step()
        except StoppedError:
            pass
        except BaseException as error:
            self._error = error
        finally:
            self._ready.set()

    def _running(self) -> Supervisor:
        self._raise_fault()
        if not (self._ready.is_set() and self._thread.is_alive()):
            raise OtoloopError("This session is not running. Use it in a `with` block.")
        return self._supervisor

    def _raise_fault(self) -> None:
        if self._error:
            raise self._error

    def _note(self, message: str) -> None:
        self.notes.append(message)
        if self._on_note:
            self._on_note(message)
