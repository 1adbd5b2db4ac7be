"""Writes a session to a folder, on a thread of its own, so that the disk holds nothing up."""

import os
import platform
import shutil
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from datetime import datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from otoloop.config import Config
from otoloop.config.model import MAIN
from otoloop.core.commands import Event
from otoloop.core.state import State
from otoloop.errors import OtoloopError
from otoloop.files import PathLike, to_json, write_text
from otoloop.live.code import CODE, WorkingCopies, map_strings
from otoloop.live.driver import SIGNALS, Driver, Stretch
from otoloop.live.wav import GrowingWav
from otoloop.offline.post import check_post
from otoloop.outputs import Output
from otoloop.paths import path_file
from otoloop.settings import to_yaml, validated

FORMAT = 2
DETAILS, CONFIG, EVENTS, START = "recording.json", "config.yaml", "events.jsonl", "start"
WRITE_EVERY_S = 0.2
BEHIND_S, GIVE_UP_S = 2, 120
CLOSING_S = 10


def maker() -> dict[str, str]:
    """What the last bits of the output depend on, beside the vector instructions."""
    return {"version": version("otoloop"), "machine": f"{platform.system()} {platform.machine()}"}


def claim_folder(
    folder: Path, config: Config, overwrite: bool, inputs: Iterable[PathLike | None] = ()
) -> Output:
    """Refuse a folder in which anything would be lost."""
    names = DETAILS, CONFIG, EVENTS, *(f"{name}.wav" for name in SIGNALS), *check_post(config.post)
    files = [folder / name for name in names]
    output = Output("recording", files, folder=folder, inputs=inputs, overwrite=overwrite)
    used = to_json(config.model_dump(mode="json"))
    for stored in (folder / START, folder / CODE):
        if stored.exists() and not (folder / DETAILS).exists():
            raise OtoloopError(f"{stored} exists, and a recording needs that name for itself.")
        if to_json(f"{stored.absolute()}{os.sep}").strip('"') in used:
            raise OtoloopError(f"{stored} holds an input of this run. Record in another folder.")
    return output


def clear_folder(folder: Path, config: Config, overwrite: bool) -> None:
    claim_folder(folder, config, overwrite).clear()
    for stored in (folder / START, folder / CODE):
        if stored.exists():
            shutil.rmtree(stored)


class Recorder:
    """After a fault the recording ends there, and the sound goes on. Only one that was closed with
    nothing lost gets its `end` in the details, so a killed one cannot pass for whole."""

    def __init__(
        self,
        folder: Path,
        driver: Driver,
        copies: WorkingCopies,
        caps_db: Sequence[float | None],
        note: Callable[[str], None],
    ) -> None:
        self.folder, self._driver, self._copies, self._note = folder, driver, copies, note
        self.fault: str | None = None
        self._rate_hz = driver.config.rate_hz
        self._waiting: deque[Stretch] = deque()
        self._first: int | None = None  # the engine's sample at which the files begin
        self.frames = 0  # written
        self._taken = self._event_count = 0
        self._start_paths: dict[str, str] = {}
        self._told_behind = False
        self._done = threading.Event()
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as files:
            self._events = files.enter_context((folder / EVENTS).open("xb", buffering=0))
            self._sounds = {
                name: files.enter_context(
                    closing(GrowingWav(folder / f"{name}.wav", self._rate_hz, width))
                )
                for name, width in driver.widths.items()
            }
            driver.listeners.append(self._listen)
            try:
                self._describe(driver.engine.state, caps_db)
            except BaseException:
                driver.listeners.remove(self._listen)
                raise
            self._files = files.pop_all()
        self._thread = threading.Thread(target=self._run, name="otoloop recorder", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._driver.listeners.remove(self._listen)
        self._done.set()
        written = -1
        while self._thread.is_alive() and self.frames > written:
            written = self.frames
            self._thread.join(CLOSING_S)
        if self._thread.is_alive():
            self._fail("the disk has stopped answering")

    def _listen(self, stretch: Stretch) -> None:
        if self.fault:
            return
        self._first = stretch.sample if self._first is None else self._first
        behind_s = (self._taken - self.frames) / self._rate_hz
        if stretch.sample != self._first + self._taken:
            self._fail("Python stood still for so long that sound was lost")
        elif behind_s > GIVE_UP_S:
            self._fail(f"the disk is too slow, and fell {GIVE_UP_S} s behind")
        else:
            self._waiting.append(stretch)
            self._taken = stretch.end - self._first
        if behind_s > BEHIND_S and not self._told_behind:
            self._told_behind = True
            self._note(f"The disk is slow: the recording is {BEHIND_S} s behind, but whole.")

    def _describe(self, state: State, caps_db: Sequence[float | None]) -> None:
        driver, device, code = self._driver, self._driver.routing.device, dict(self._copies.digests)
        programs = {name: p.config.model_dump(mode="json") for name, p in state.programs.items()}
        config = self._portable(programs.pop(MAIN) | {"programs": programs})
        write_text(self.folder / CONFIG, to_yaml(validated(Config, config)))
        for name, sha256 in code.items():
            self._store_code(name, sha256)
        if driver.sample:
            self._write_events(_state_events(state, caps_db))
        self._details = {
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
            "first_sample": driver.sample,
            "code": code,
        }
        self._write_details()

    def _portable(self, data: Any) -> Any:
        """The data, naming the recording's own copies of code and of start paths."""

        def stored(key: str, text: str) -> str:
            if key == "start_path" and text not in self._start_paths:
                place = f"{START}/{len(self._start_paths) + 1}"
                (self.folder / place).mkdir(parents=True)
                shutil.copy(path_file(text), self.folder / place)
                self._start_paths[text] = f"{place}/{Path(text).name}"
            return self._start_paths[text] if key == "start_path" else self._copies.name(text)

        return map_strings(data, stored)

    def _store_code(self, name: str, sha256: str) -> None:
        file = self.folder / name
        file = file.with_stem(f"{file.stem}.{sha256[:8]}") if file.exists() else file
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(self._copies.sources[sha256])

    def _write_details(self, **more: Any) -> None:
        self._details |= more
        write_text(self.folder / DETAILS, to_json(self._details) + "\n")

    def _run(self) -> None:
        try:
            with self._files:
                while not self._done.wait(WRITE_EVERY_S):
                    self._write()
                self._write()
            if not self.fault:
                self._write_details(end={"frames": self.frames, "events": self._event_count})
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
        first = self._first or 0
        if first != self._details["first_sample"]:
            self._write_details(first_sample=first)
        events = (event for stretch in stretches for event in stretch.events)
        self._write_events([replace(e, sample=max(e.sample - first, 0)) for e in events])
        for name, sound in self._sounds.items():
            sound.append(np.concatenate([getattr(stretch, name) for stretch in stretches]))
        for sound in self._sounds.values():
            sound.commit()
        self.frames = stretches[-1].end - first

    def _write_events(self, events: list[Event]) -> None:
        for event in events:
            if event.name == "code":
                self._store_code(event.value["file"], event.value["sha256"])
        lines = "".join(to_json(self._portable(asdict(event))) + "\n" for event in events).encode()
        while lines:
            lines = lines[self._events.write(lines) :]
        self._event_count += len(events)

    def _fail(self, cause: str) -> None:
        if not self.fault:
            self.fault = f"The recording in {self.folder} ended early: {cause}."
            self._note(self.fault)


def _state_events(state: State, caps_db: Sequence[float | None]) -> list[Event]:
    """What brings a new engine to where a running one is, as far as changes can."""
    changes: list[tuple[str, Any, int | None]] = [
        *(("cap_db", cap_db, ear) for ear, cap_db in enumerate(caps_db)),
        *(("mute", True, ear) for ear in state.muted_ears),
        *(("freeze", True, ear) for ear in state.frozen_ears),
        ("program", state.program, None),
        *(("gain_db", gain_db, ear) for ear, gain_db in enumerate(state.gains_db)),
        ("canceller", state.cancellers[0].model_dump(mode="json"), None),
        ("round_trip", state.delays.round_trip, None),
    ]
    return [Event(*change, 0) for change in changes]


def describe(error: BaseException) -> str:
    if isinstance(error, OSError | OtoloopError):
        return str(getattr(error, "strerror", None) or error).rstrip(".")
    return f"{type(error).__name__}: {error}"
