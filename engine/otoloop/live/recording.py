"""Writes a session to a folder, on a thread of its own, so that the disk holds nothing up."""

import platform
import shutil
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from otoloop.errors import OtoloopError
from otoloop.files import to_json, write_text
from otoloop.live.driver import SIGNALS, Driver, Stretch
from otoloop.live.wav import GrowingWav
from otoloop.paths import path_file
from otoloop.settings import to_yaml

FORMAT = 2
DETAILS, CONFIG, EVENTS = "recording.json", "config.yaml", "events.jsonl"
WRITE_EVERY_S = 0.2
BEHIND_S, GIVE_UP_S = 2, 120
CLOSING_S = 10


def maker() -> dict[str, str]:
    """What the last bits of the output depend on, beside the vector instructions."""
    return {"version": version("otoloop"), "machine": f"{platform.system()} {platform.machine()}"}


def check_folder(folder: Path) -> None:
    """Refuse a folder in which anything would be overwritten."""
    if folder.exists() and not folder.is_dir():
        raise OtoloopError(f"{folder} is a file, but a recording needs a folder.")
    for name in (DETAILS, CONFIG, EVENTS, "start", *(f"{signal}.wav" for signal in SIGNALS)):
        if (folder / name).exists():
            raise OtoloopError(
                f"{folder} already holds {name}, and a recording never overwrites another."
                " Choose a new folder."
            )


class Recorder:
    """After a fault the recording ends there, and the sound goes on. Only one that was closed with
    nothing lost gets its `end` in the details, so a killed one cannot pass for whole."""

    def __init__(self, folder: Path, driver: Driver, note: Callable[[str], None]) -> None:
        self.folder, self._note = folder, note
        self.fault: str | None = None
        self._rate_hz = driver.config.rate_hz
        self._waiting: deque[Stretch] = deque()
        self._taken = self._written = self._event_count = 0
        self._told_behind = False
        self._done = threading.Event()
        check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as files:
            self._events = files.enter_context((folder / EVENTS).open("xb", buffering=0))
            self._details = self._describe(driver)
            self._write_details()
            self._sounds = {
                name: files.enter_context(
                    closing(GrowingWav(folder / f"{name}.wav", self._rate_hz, width))
                )
                for name, width in driver.widths.items()
            }
            self._files = files.pop_all()
        self._thread = threading.Thread(target=self._run, name="otoloop recorder", daemon=True)
        self._thread.start()

    def __call__(self, stretch: Stretch) -> None:
        if self.fault:
            return
        behind_s = (self._taken - self._written) / self._rate_hz
        if stretch.sample != self._taken:
            self._fail("Python stood still for so long that sound was lost")
        elif behind_s > GIVE_UP_S:
            self._fail(f"the disk is too slow, and fell {GIVE_UP_S} s behind")
        else:
            self._waiting.append(stretch)
            self._taken = stretch.end
        if behind_s > BEHIND_S and not self._told_behind:
            self._told_behind = True
            self._note(f"The disk is slow: the recording is {BEHIND_S} s behind, but whole.")

    def close(self) -> None:
        self._done.set()
        written = -1
        while self._thread.is_alive() and self._written > written:
            written = self._written
            self._thread.join(CLOSING_S)
        if self._thread.is_alive():
            self._fail("the disk has stopped answering")

    def _describe(self, driver: Driver) -> dict[str, Any]:
        config, device = driver.config, driver.routing.device
        if start_path := config.canceller.start_path:
            (self.folder / "start").mkdir(exist_ok=True)
            shutil.copy(path_file(start_path), self.folder / "start")
            config = config.updated({"canceller.start_path": f"start/{start_path.name}"})
        (self.folder / CONFIG).write_text(to_yaml(config), encoding="utf-8")
        return {
            "format": FORMAT,
            **maker(),
            "started": datetime.now().astimezone().isoformat(timespec="seconds"),
            "device": device.name,
            "host_api": device.host_api,
            "device_rate_hz": device.rate_hz,
            "conversion_ms": driver.routing.conversion_ms,
            "rig": device.rig.model_dump(mode="json"),
            "vector": driver.vector,
            "first_round_trip": driver.first_round_trip,
            "max_round_trip": driver.engine.max_round_trip,
        }

    def _write_details(self, **more: Any) -> None:
        write_text(self.folder / DETAILS, to_json(self._details | more) + "\n")

    def _run(self) -> None:
        try:
            with self._files:
                while not self._done.wait(WRITE_EVERY_S):
                    self._write()
                self._write()
            if not self.fault:
                self._write_details(end={"frames": self._written, "events": self._event_count})
        except Exception as error:
            self._fail(describe(error))
            self._waiting.clear()
        if self.fault:
            with suppress(OSError, OtoloopError):  # the disk may be what failed
                self._write_details(fault=self.fault)

    def _write(self) -> None:
        """Events go first, so that no sound is ever on disk without its events."""
        stretches = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if not stretches:
            return
        events = [event for stretch in stretches for event in stretch.events]
        lines = "".join(to_json(asdict(event)) + "\n" for event in events).encode()
        while lines:
            lines = lines[self._events.write(lines) :]
        for name, sound in self._sounds.items():
            sound.append(np.concatenate([getattr(stretch, name) for stretch in stretches]))
        for sound in self._sounds.values():
            sound.commit()
        self._written = stretches[-1].end
        self._event_count += len(events)

    def _fail(self, cause: str) -> None:
        if not self.fault:
            self.fault = f"The recording in {self.folder} ended early: {cause}."
            self._note(self.fault)


def describe(error: BaseException) -> str:
    if isinstance(error, OSError | OtoloopError):
        return str(getattr(error, "strerror", None) or error).rstrip(".")
    return f"{type(error).__name__}: {error}"
