"""The choice of a device, and the steps that need the aid to stand still."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from otoloop.config import Config
from otoloop.config.model import Limiter
from otoloop.console.aid import Aid, BusyError
from otoloop.console.folder import Folder
from otoloop.live.calibration import ChannelCalibration
from otoloop.live.doctor import Check, examine
from otoloop.live.portaudio import Device
from otoloop.live.profiles import store_calibration
from otoloop.live.rig import Rig, load_rig
from otoloop.settings import validated
from otoloop.sound import write_sound


class Hardware:
    """A request can choose among devices and channels. The limits are the profile's alone."""

    def __init__(
        self, aid: Aid, folder: Folder, config: Config, rig: Rig, scene_config: Config
    ) -> None:
        self._aid, self._folder = aid, folder
        self._config, self._scene_config = config, scene_config
        self.rig = rig
        self.on_scene = aid.rig is None
        self.profile: Path | None = None  # holds the calibrations made here
        self._limiter = Limiter(ceiling_dbfs=rig.uncalibrated_ceiling_dbfs)
        if aid.rig and aid.session.routing.calibrated:
            self._limiter = self._limiter.under(aid.session.routing.config.limiter)

    def choose(self, keys: Mapping[str, Any] | None) -> None:
        """Stop the aid, and take a device, or with None the scene. No gain is carried over."""
        rig = validated(Rig, self.rig.model_dump(exclude_unset=True) | dict(keys or {}))
        self._aid.stop()
        self.rig, self.on_scene = rig, keys is None
        self._aid.config = self._scene_config if self.on_scene else self._config
        self._aid.rig, self._aid.fault = None if self.on_scene else rig, None

    def start(self) -> None:
        if self._aid.running:
            raise BusyError("The aid is already running.")
        self._aid.stop()
        self._start(self._aid.config or self._config)

    def restart(self, config: Config) -> None:
        self._aid.check_restart(config)
        self._start(config)

    def check(self) -> list[Check]:
        with self.probing("checking") as (place, config, stopping):
            return examine(place, config, stopping)

    def measure(self, name: str | None) -> dict[str, Any]:
        from otoloop.live.measuring import measure

        file = self._folder.new(name, "path", ".wav")
        with self.probing("measuring") as (place, config, stopping):
            device, rig = (None, place) if isinstance(place, Rig) else (place, None)
            result = measure(device, config, rig=rig, stopping=stopping)
        write_sound(file, result.taps, result.rate_hz)
        figures = "round_trip_ms", "stable_gain_db", "snr_db"
        return {"name": file.name} | {key: getattr(result, key) for key in figures}

    def store(self, entries: Sequence[ChannelCalibration]) -> None:
        """In a profile of this console's own making. The one that it was given is never edited."""
        file = self.profile
        if not (file and file.is_file() and load_rig(file) == self.rig):
            file = self._folder.new(None, "rig", ".yaml")
        self.rig = store_calibration(file, self.rig, entries)
        self.profile = file

    def _start(self, config: Config) -> None:
        """A reading that came in a request could be false, so it may only lower the output."""
        if self.on_scene:
            self._aid.start(config, None)
        else:
            self._aid.start(config, self.rig, self._limiter if self.profile else None)

    @contextmanager
    def probing(self, activity: str) -> Iterator[tuple[Rig | Device, Config, Event]]:
        """The scene goes on by itself afterwards. A real earpiece waits to be started."""
        aid = self._aid
        resumes = self.on_scene and aid.running
        try:
            with aid.probing(activity) as stopping:
                assert aid.config
                yield (
                    aid.scene.device(aid.config) if self.on_scene else self.rig,
                    aid.config,
                    stopping,
                )
        finally:
            if resumes and not aid.running:
                self.start()
