"""Live mode from Python."""

import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config, load_config
from otoloop.core.commands import Change
from otoloop.core.stage import Parameter
from otoloop.core.state import State
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.live import changes
from otoloop.live.changed import changed_config
from otoloop.live.code import WorkingCopies, check_code, with_code
from otoloop.live.driver import Driver, StoppedError, Stretch
from otoloop.live.opening import open_device
from otoloop.live.portaudio import Device
from otoloop.live.recording import Recorder, claim_folder, clear_folder, describe
from otoloop.live.reloading import Reloader
from otoloop.live.rig import Rig, load_rig
from otoloop.live.routing import route
from otoloop.live.status import LiveStatus, read_status
from otoloop.live.supervisor import Supervisor
from otoloop.offline.post import run_post

KEPT_NOTES = 200
WATCH_S = 0.1


class Session:
    """A context in which the aid runs. Entering returns once the loop has been measured, and
    leaving fades out. A fault, such as a lost device, is raised by the next call or on leaving.
    Its methods may be called from any thread."""

    def __init__(
        self,
        device: str | Device | None = None,
        config: Config | PathLike = "default",
        *,
        rig: Rig | PathLike | None = None,
        record: PathLike | None = None,
        overwrite: bool = False,
        muted: bool = False,
        on_note: Callable[[str], None] | None = None,
        on_sound: Callable[[Stretch], None] | None = None,
    ) -> None:
        self.config = load_config(config)
        self._device = None if isinstance(device, str | int) else device
        if self._device and rig:
            raise OtoloopError("A device object brings its own rig. Give one or the other.")
        self.rig = self._device.rig if self._device else load_rig(rig, {"device": device})
        self.notes: deque[str] = deque(maxlen=KEPT_NOTES)
        self._muted, self._on_note, self._on_sound = muted, on_note, on_sound
        self._record = None if record is None else (Path(record), overwrite)
        self._recorder: Recorder | None = None
        self._recording_lock = threading.Lock()
        self._recorded: list[Path] = []  # whole, and not yet post-processed
        self._error: BaseException | None = None  # that ended the sound
        self._faults: list[str] = []  # that did not
        self._stopping, self._ready = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="otoloop control", daemon=True)
        if record is not None:
            files = [given for given in (config, rig) if not isinstance(given, Config | Rig)]
            claim_folder(Path(record), self.config, overwrite, files)

    def __enter__(self) -> Self:
        if self._thread.ident is not None:
            raise OtoloopError("A session runs once. Make a new one.")
        self._thread.start()
        try:
            while not self._ready.wait(0.1):
                pass
            self._raise_error()
        except BaseException:
            self.stop()
            self._thread.join()
            raise
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        self.stop()
        self._thread.join()
        if kind is None:
            self.finish()

    def stop(self) -> None:
        """Begin to fade out. It may be called from a signal handler."""
        self._stopping.set()

    def wait(self, seconds: float | None = None) -> bool:
        """Let the aid run for that long, or until it stops. Returns whether it still runs."""
        self._thread.join(seconds)
        self._raise_error()
        return self._thread.is_alive()

    def finish(self, progress: Callable[[float], None] | None = None) -> None:
        """What leaving does: stop, run `post` on each recording, and raise whatever has failed."""
        self.stop()
        self.wait()
        while self._recorded:
            run_post(self.config.post, self._recorded.pop(0), progress)
        if self._faults:
            raise OtoloopError(" ".join(self._faults))

    def change(self, name: str, value: Any, ear: int | None = None, *, trusted: bool = True) -> int:
        """The one route for changes. Returns the sample at which the engine applied it. A request
        that is not `trusted`, as from the network, can name no file and bring in no code."""
        change = self.submit(name, value, ear, trusted=trusted)
        return self._driver.engine.wait(change)

    def submit(
        self, name: str, value: Any, ear: int | None = None, *, trusted: bool = True
    ) -> Change:
        """`change` without the wait for its sample, which is filled in later."""
        self._check_running(early=name == "mute" and value is True and ear is None)
        value = changes.resolve(self._driver, self._copies, name, value, ear, trusted)
        return self._supervisor.change(name, value, ear)

    def set_gain(self, gain_db: float, ear: int | None = None) -> int:
        return self.change("gain_db", gain_db, ear)

    def mute(self, muted: bool = True) -> int:
        return self.change("mute", bool(muted))

    def freeze(self, frozen: bool = True) -> int:
        """Stop the canceller's adaptation. It goes on subtracting what it has learned."""
        return self.change("freeze", bool(frozen))

    def bypass(self, bypassed: bool = True) -> int:
        """Take the canceller out, at a gain that is stable without it."""
        return self.change("bypass", bool(bypassed))

    def use_canceller(self, config: Config | PathLike) -> int:
        """Switch to the canceller of a preset, file or configuration. Each keeps what it learns."""
        return self.change("canceller", config)

    def use_program(self, name: str) -> int:
        return self.change("program", name)

    def refit(self, keys: Mapping[str, Any] | Config | PathLike, ear: int | None = None) -> int:
        """Change keys of the fitting, such as {"left.gain_db": 20}, or take a file's fitting."""
        return self.change("fitting", keys, ear)

    def mark(self, text: str) -> int:
        return self.change("mark", text)

    def start_recording(self, folder: PathLike, overwrite: bool = False) -> None:
        self._check_running()
        self._start_recording(Path(folder), overwrite)

    def stop_recording(self) -> Path:
        """Returns its folder, once it is whole on disk."""
        if (recorder := self._stop_recording()) is None:
            raise OtoloopError("Nothing is being recorded.")
        if recorder.fault:
            raise OtoloopError(recorder.fault)
        return recorder.folder

    def feedback_estimate(self, ear: int = 0, microphone: int = 0) -> NDArray[np.float32]:
        self._check_running()
        return self._driver.engine.feedback_estimate(ear, microphone)

    def probed_path(self, ear: int = 0) -> NDArray[np.float32]:
        """What the last probe found at the front microphone, on the estimate's time axis."""
        self._check_opened()
        front = self._supervisor.limits.of_ear(ear)[:1]
        paths = (np.pad(each.taps, (max(each.first, 0), 0)) for each in front if each.heard)
        return np.asarray(next(paths, ()), np.float32)

    def save_path(self, file: PathLike, *, overwrite: bool = False) -> None:
        self._check_running()
        self._driver.engine.save_path(file, overwrite=overwrite)

    def listen(self, on_sound: Callable[[Stretch], None]) -> None:
        """From now on, call this too on the control thread. It must not wait."""
        self._check_opened()
        self._driver.listeners.append(on_sound)

    def changed_config(self) -> Config:
        """The configuration that it was given, with the changes made since."""
        state, canceller = self.state, self._supervisor.chosen
        return changed_config(self.config, state, canceller, self._copies.original)

    def parameters(self) -> dict[str, Parameter]:
        """The stages' parameters, by the names that `change` takes."""
        return self.state.chain.parameters()

    @property
    def state(self) -> State:
        """All that has been asked of the engine, with the configuration in force."""
        self._check_opened()
        return self._driver.engine.state

    @property
    def opened(self) -> bool:
        """False only if it was stopped before the device had opened."""
        return hasattr(self, "_supervisor")

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def status(self) -> LiveStatus:
        """It never waits for the audio thread, and still answers after the session has ended."""
        self._check_opened()
        recorder, notes = self._recorder, [*self._reloader.refusals.values(), *self._faults]
        folder = recorder.folder if recorder and not recorder.fault else None
        return read_status(self._driver, self._supervisor, notes, folder)

    def _run(self) -> None:
        try:
            with ExitStack() as stack:
                self._open(stack)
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

    def _open(self, stack: ExitStack) -> None:
        self._copies = copies = WorkingCopies()
        stack.callback(copies.close)
        config = with_code(self.config, copies.adopt)
        device = self._device or stack.enter_context(open_device(self.rig, config))
        self.routing = routing = route(config, device)
        for name in routing.config.programs:
            check_code(routing.config.program(name))
        self._driver = driver = Driver(routing, stopping=self._stopping)
        stack.callback(driver.stream.close)
        if self._muted:
            driver.change("mute", True)
        supervisor = Supervisor(driver, self._note)
        self._reloader = Reloader(copies, driver, supervisor)
        self._supervisor = supervisor
        copies.on_write = lambda name, sha256: driver.log("code", {"file": name, "sha256": sha256})
        driver.listeners.extend([self._on_sound] if self._on_sound else [])
        watcher = threading.Thread(target=self._watch, name="otoloop files", daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(self._stop_recording)
        stack.callback(self.stop)
        if self._record:
            self._start_recording(*self._record)
        stack.enter_context(driver)
        for note in (routing.describe(driver.counts.period_frames), *routing.notes):
            self._note(note)

    def _watch(self) -> None:
        try:
            while not self._stopping.wait(WATCH_S):
                for note in self._reloader.look() if self._ready.is_set() else ():
                    self._note(note)
        except Exception as error:
            self._fail(f"Saved files are no longer loaded: {describe(error)}.")

    def _start_recording(self, folder: Path, overwrite: bool) -> None:
        with self._recording_lock:
            if self._recorder:
                raise OtoloopError(f"It is already recording, in {self._recorder.folder}.")
            clear_folder(folder, self.config, overwrite)
            caps_db = self._supervisor.limits.caps_db
            self._recorder = Recorder(folder, self._driver, self._copies, caps_db, self._note)

    def _stop_recording(self) -> Recorder | None:
        with self._recording_lock:
            recorder, self._recorder = self._recorder, None
            if recorder:
                recorder.close()
                if recorder.fault:
                    self._faults.append(recorder.fault)
                elif recorder.frames:
                    self._recorded.append(recorder.folder)
            return recorder

    def _check_opened(self) -> None:
        if not self.opened:
            raise OtoloopError("This session has not started. Use it in a `with` block.")

    def _check_running(self, early: bool = False) -> None:
        """`early` lets a mute through while the first probes play."""
        self._raise_error()
        if not (self.running and self.opened and (early or self._ready.is_set())):
            raise OtoloopError("This session is not running. Use it in a `with` block.")

    def _raise_error(self) -> None:
        if self._error:
            raise self._error

    def _fail(self, message: str) -> None:
        self._faults.append(message)
        self._note(message)

    def _note(self, message: str) -> None:
        self.notes.append(message)
        if self._on_note:
            self._on_note(message)
