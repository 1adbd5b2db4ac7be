"""A simulated ear in real time, with no sound server: what it hears, and a telephone."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import numpy as np

from otoloop import demo
from otoloop.config import Config, load_config
from otoloop.config.model import MAIN
from otoloop.core.engine import Engine
from otoloop.core.kernel import HOP
from otoloop.errors import OtoloopError, nearest
from otoloop.live.driver import POLL_S
from otoloop.live.earpiece import FULL_SCALE_DB_SPL, Acoustics, at_level
from otoloop.live.portaudio import Device
from otoloop.live.rig import Rig
from otoloop.live.routing import Port
from otoloop.live.simulated import SimulatedHost
from otoloop.paths import modelled_path
from otoloop.sound import Samples, resample
from otoloop.units import from_db

SOUNDS = ("talker", "music", "restaurant")
SOUND_RATE_HZ = 16_000
SOFTEST_DB_SPL, LOUDEST_DB_SPL = 40, 85
ROUND_TRIP_MS = 3
PROGRAMS = ("directional", "speech-in-noise")


def default_aid(overrides: Mapping[str, Any]) -> Config:
    """Two ears of two microphones, with each of PROGRAMS that the overrides allow."""
    ears = {} if load_config("default", overrides).fitting else {"ears": 2}
    config = load_config("default", {**ears, "microphones": 2, **overrides})
    for name in PROGRAMS:
        with suppress(OtoloopError):
            wider = config.updated({"programs": {name: {"like": MAIN, "stages": [name]}}})
            Engine(wider, config.samples(ROUND_TRIP_MS))
            config = wider
    return config


@dataclass(frozen=True)
class Setting:
    sound: str = SOUNDS[0]
    level_db_spl: float = 55
    telephone: bool = False


class _Host(SimulatedHost):
    """Its callbacks have a thread of their own, as a sound card's do."""

    name = "scene"
    threaded = True

    def start(self) -> None:
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="otoloop scene", daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def close(self) -> None:
        if hasattr(self, "_thread"):
            self._closed.set()
            self._thread.join()

    def _run(self) -> None:
        while not self._closed.is_set():
            super().wait(POLL_S)


class Scene:
    """Its setting outlasts each device that it makes."""

    def __init__(self) -> None:
        self.setting = Setting()

    def device(self, config: Config) -> Device:
        """A calibrated device at the configuration's rate, with its ears and microphones."""
        self._config = config
        self._block = HOP * max(round(config.samples(ROUND_TRIP_MS) / HOP), 1)
        self._acoustics = acoustics = Acoustics(
            sound=self._sound(self.setting),
            rate_hz=config.rate_hz,
            block_frames=self._block,
            ears=config.ears,
            microphones=config.microphones,
        )
        acoustics.use_path(self.setting.telephone)
        rig = Rig(calibration=acoustics.calibration(_Host.name, config.fitted))
        return cast(Device, _Host(acoustics, rig, (self._block,), paced=True))

    def change(self, setting: Setting) -> None:
        if setting.sound not in SOUNDS:
            hint = nearest(setting.sound, SOUNDS)
            raise OtoloopError(f"The scene has no sound '{setting.sound}'. {hint}")
        if replace(setting, telephone=self.setting.telephone) != self.setting:
            self._acoustics.use_sound(self._sound(setting))
        self._acoustics.use_path(setting.telephone)
        self.setting = setting

    def true_path(self, receiver: Port) -> Samples:
        """A front microphone's, as a canceller meets it: through the receiver's equaliser."""
        path = _path("phone" if self.setting.telephone else "free", self._config.rate_hz)
        path = np.convolve(path, receiver.taps) * from_db(receiver.trim_db)
        return np.pad(path, (self._block, 0)).astype(np.float32)

    def _sound(self, setting: Setting) -> Samples:
        config = self._config
        sound = _sound(setting.sound, config.ears, config.microphones, config.rate_hz)
        return at_level(sound, setting.level_db_spl - FULL_SCALE_DB_SPL)


_path = cache(modelled_path)


@cache
def _sound(name: str, ears: int, microphones: int, rate_hz: int) -> Samples:
    """All are as long as the talker's, so that one can take the place of another."""
    sound = demo.speech()
    if name == "music":
        from otoloop.demo.music import music

        sound = music(len(sound))
    elif name == "restaurant":
        from otoloop.demo.restaurant import restaurant

        sound = restaurant(ears, microphones).heard[: len(sound)]
    return resample(sound, SOUND_RATE_HZ, rate_hz)
