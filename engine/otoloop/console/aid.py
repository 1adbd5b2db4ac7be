"""The aid that a console controls: one session after another, and a mute that outlasts them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from otoloop.config import Config
from otoloop.config.model import Limiter
from otoloop.console.scene import Scene
from otoloop.console.tap import Tap
from otoloop.core.commands import Change
from otoloop.errors import OtoloopError
from otoloop.live.driver import StoppedError
from otoloop.live.rig import Rig
from otoloop.live.routing import route
from otoloop.live.session import Session
from otoloop.settings import validated

ALIGNING_S = 10


class BusyError(OtoloopError):
    """The request is sound, but cannot be met as things stand."""


class Aid:
    """`mute` may be called from any thread. One thread at a time starts and stops it."""

    session: Session  # the latest, which may have ended
    tap: Tap

    def __init__(self, note: Callable[[str], None] = lambda text: None) -> None:
        self.scene = Scene()
        self.config: Config | None = None  # to start with next; None if the session is a guest
        self.rig: Rig | None = None  # None for the scene
        self.muted = False  # in any ear; the next session starts so in both
        self.activity: str | None = None  # what goes on while no session runs
        self.fault: str | None = None
        self._note = note
        self._lock = threading.Lock()  # orders mutes and starts, and is never held for long
        self._interrupted = threading.Event()
        self._open = False

    @classmethod
    def around(cls, session: Session) -> Aid:
        """For a running session that belongs to someone else, and so is never restarted."""
        aid = cls()
        aid.rig = session.rig
        aid._use(session)
        return aid

    @property
    def restartable(self) -> bool:
        return self.config is not None

    @property
    def running(self) -> bool:
        return self.activity is None and self._is_playing()

    def live(self) -> Session:
        if not self.running:
            why = f"is {self.activity}" if self.activity else "has stopped"
            raise BusyError(f"The aid {why}. {self.fault or ''}".strip())
        return self.session

    def mute(self, muted: Any, ear: int | None = None) -> Change | None:
        """It waits for nothing, and also ends a rig's probes. Returns None if no session runs."""
        if muted not in (True, False):
            raise OtoloopError(f"mute is true or false, not '{muted}'.")
        with self._lock:
            if muted:
                self.muted = True
                self._interrupted.set()
            elif ear is None:
                self.muted = False
            if self._is_playing():
                return self.session.submit("mute", bool(muted), ear, trusted=False)
            return None

    def changed_config(self) -> Config:
        """With the changes made so far, and without any `limiter` that `start` was given."""
        changed = self.session.changed_config()
        own = (self.config or changed).model_dump(include={"limiter"}, exclude_unset=True)
        return validated(Config, changed.model_dump(exclude={"limiter"}, exclude_unset=True) | own)

    def start(self, config: Config, rig: Rig | None, limiter: Limiter | None = None) -> None:
        """Run it on the rig, or in the scene, and under any further limits."""
        with self._doing("starting"):
            self.config, self.rig = config, rig
            if limiter:
                config = config.updated({"limiter": limiter.under(config.limiter).model_dump()})
            device = None if rig else self.scene.device(config)
            session = Session(device, config, rig=rig, muted=True, on_note=self._note)
            session.__enter__()
            with self._lock:
                self._use(session)
                self._open = True
                session.submit("mute", self.muted)
            while session.wait(0.02) and (status := session.status()).state == "aligning":
                if status.seconds > ALIGNING_S:
                    break

    def check_restart(self, config: Config) -> None:
        """Refuse, before the sound stops, what the running session's device would refuse."""
        self._check_restartable()
        route(config, self.live().routing.device)

    def stop(self) -> None:
        self._check_restartable()
        self.close()

    def close(self) -> None:
        """Fade out, and finish any recording. A fault is kept, and not raised."""
        with self._lock:
            was_open, self._open = self._open, False
        if was_open:
            self.config = self.changed_config()
            try:
                self.session.__exit__(None)
            except OtoloopError as error:
                self.fault = str(error)

    def watch(self) -> None:
        """Take note if the session has ended by itself."""
        if self._open and self.activity is None and not self.session.running:
            self.close()
            if self.fault:
                self._note(self.fault)

    @contextmanager
    def probing(self, activity: str) -> Iterator[threading.Event]:
        """Stop the aid, so that the device is free. The event is set when probes must end."""
        with self._lock:
            if self.muted:
                raise BusyError("Nothing plays while the aid is muted. Unmute it first.")
            self._interrupted.clear()
        with self._doing(activity):
            try:
                yield self._interrupted
            except StoppedError:
                raise BusyError("A mute ended this step.") from None

    @contextmanager
    def _doing(self, activity: str) -> Iterator[None]:
        if hasattr(self, "session"):
            self._check_restartable()
        with self._lock:
            self.activity = activity
        try:
            self.close()
            self.fault = None
            yield
        except OtoloopError as error:
            self.close()
            self.fault = str(error) if activity == "starting" else None
            raise
        finally:
            self.activity = None

    def _is_playing(self) -> bool:
        return self.session.running and (self._open or not self.restartable)

    def _check_restartable(self) -> None:
        if not self.restartable:
            raise BusyError(
                "This would restart the aid, which `otoloop live` never does. Use"
                " `otoloop console`, or start it with the configuration that you want."
            )
        if self.session.running and self.session.status().recording:
            raise BusyError("This would restart the aid. Stop the recording first.")

    def _use(self, session: Session) -> None:
        tap = Tap()
        session.listen(tap.add)
        self.session, self.tap = session, tap
