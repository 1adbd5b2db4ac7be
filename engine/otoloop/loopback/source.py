"""The sound that reaches the microphone: at the engine's rate, at a sensible level, in blocks."""

import os
from collections.abc import Iterable, Iterator
from copy import copy
from math import ceil
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.channels import at_microphones, mono_note, mono_weights
from otoloop.config import Config
from otoloop.demo import SPEECH_FILE
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.loopback.scene import LONGEST_S, Scene
from otoloop.sound import Samples, open_sound, read_blocks, resample, resample_blocks
from otoloop.units import from_db, power_to_db, to_db

BUILT_IN = ("speech", "noise", "restaurant")
NOISE_S = 20
HELD_SAMPLES = 1 << 22  # a sound up to this size is read once; a longer one twice
HEADROOM_DB = 25  # from the RMS level of a lowered sound, as played, to the limiter's ceiling
LEAST_HEADROOM_DB = 15  # with less, a howl could not be told from the sound
TALKING_DB_SPL, SHOUTING_DB_SPL = 65, 81


class Source:
    def __init__(self, sound: PathLike | ArrayLike, config: Config, scene: Scene) -> None:
        self._config, self._scene = config, scene
        self._held: Samples | None = None
        self._weights: Samples | None = None  # that make one channel of the sound's
        self._level_notes: list[str] = []
        self.channel_notes: list[str] = []
        self.name = os.fspath(sound) if isinstance(sound, str | os.PathLike) else "The array"
        self.file = SPEECH_FILE if self.name == "speech" else Path(self.name)
        if not isinstance(sound, str | os.PathLike):
            self._held = _checked_array(sound)
        elif self.name == "noise":
            seconds = min(scene.seconds or NOISE_S, 60)
            self._held = speech_shaped_noise(seconds, config.rate_hz, scene.seed)[:, None]
        elif self.name == "restaurant":
            from otoloop.acoustics.head import RATE_HZ
            from otoloop.demo.restaurant import restaurant

            heard = restaurant(config.ears, config.microphones).heard
            self._held = resample(heard, RATE_HZ, config.rate_hz)
        self._wanted = round(scene.seconds * config.rate_hz) if scene.seconds else None
        self._choose_channels()
        self._own_length, powers, self._peak_dbfs = self._survey()
        if not powers.any():
            raise OtoloopError(f"{self.name} is silent, so there is nothing to measure.")
        self.level_dbfs = float(power_to_db(powers[powers > 0].mean()))
        dead = (powers == 0) & (scene.noise_db is None)
        self.silent_ears = np.broadcast_to(dead[:: max(1, len(dead) // config.ears)], config.ears)
        self.channel_notes += [
            f"Channel {channel + 1} of the sound is silent." for channel in np.flatnonzero(dead)
        ]
        self.length = self._wanted or self._own_length
        self.seconds = self.length / config.rate_hz
        self.scaled_db = 0.0

    @property
    def notes(self) -> list[str]:
        return self.channel_notes + self._level_notes

    def set_level(self, gain_db: float) -> None:
        """Apply the scene's `level`, for an aid whose flat gain reaches `gain_db`."""
        level, is_heard = self._scene.level, self._config.fitting or self._scene.scores
        if not isinstance(level, str):
            self.scaled_db = level - self.level_dbfs
        elif level == "auto":
            self.scaled_db, why = self._for_fitting() if is_heard else self._for(gain_db)
            if self.scaled_db:
                self._level_notes.append(
                    f"The sound was lowered by {-self.scaled_db:.1f} dB, to"
                    f" {self.level_dbfs + self.scaled_db:.1f} dBFS, {why}."
                    " Level 'keep' leaves it as it is."
                )
        self.level_dbfs += self.scaled_db
        if is_heard:
            level_db_spl = self.level_dbfs + self._config.calibration.mic_db_spl
            self._level_notes.append(f"The aid hears the sound at {level_db_spl:.0f} dB SPL.")

    def scaled(self, by_db: float) -> Self:
        other = copy(self)
        other.scaled_db, other.level_dbfs = self.scaled_db + by_db, self.level_dbfs + by_db
        return other

    def _for(self, gain_db: float) -> tuple[float, str]:
        room_db = self._config.limiter.ceiling_dbfs - gain_db
        rms_room_db, peak_room_db = room_db - self.level_dbfs, room_db - self._peak_dbfs
        if rms_room_db >= LEAST_HEADROOM_DB and peak_room_db >= 0:
            return 0, ""
        why = f"so that {gain_db:.3g} dB of gain stays clear of the limiter"
        return min(rms_room_db - HEADROOM_DB, peak_room_db - 1), why

    def _for_fitting(self) -> tuple[float, str]:
        level_db_spl = self.level_dbfs + self._config.calibration.mic_db_spl
        if level_db_spl < SHOUTING_DB_SPL:
            return 0, ""
        return TALKING_DB_SPL - level_db_spl, f"because it stood for {level_db_spl:.0f} dB SPL"

    def blocks(self, size: int) -> Iterator[tuple[Samples, Samples]]:
        """The whole run as [sample, channel], clean and with the microphones' noise, in blocks of
        `size` and a shorter last one."""
        scale = np.float32(from_db(self.scaled_db))
        random = np.random.default_rng([self._scene.seed, 1])
        passes = (b for _ in range(ceil(self.length / self._own_length)) for b in self._once())
        config = self._config
        heard = at_microphones(passes, self._copies, config.rate_hz)
        for block in _recut(heard, size, self.length):
            clean = block = np.tile(block, config.channels // block.shape[1]) * scale
            if self._scene.noise_db is not None:
                noise_rms = np.float32(from_db(self.level_dbfs + self._scene.noise_db))
                block = clean + noise_rms * random.standard_normal(block.shape, np.float32)
            yield clean, block

    def _once(self) -> Iterator[Samples]:
        if self._held is not None:
            yield self._held
            return
        with open_sound(self.file) as file:
            if file.frames > LONGEST_S * file.samplerate:
                raise OtoloopError(f"{self.name} lasts over {LONGEST_S // 3600} hours.")
            blocks = map(self._mixed, read_blocks(file))
            yield from resample_blocks(blocks, file.samplerate, self._config.rate_hz)

    def _survey(self) -> tuple[int, NDArray[np.float64], float]:
        """The length, each channel's power and the peak level of the part that is used."""
        length, energies, peak = 0, np.zeros(1), 0.0
        kept: list[Samples] = []
        for block in _recut(self._once(), 1 << 16, self._wanted):
            length += len(block)
            peak = max(peak, float(block.max()), -float(block.min()))
            if peak > 1e10:
                raise OtoloopError(f"{self.name} holds samples far beyond full scale.")
            energies = energies + np.einsum("sc,sc->c", block, block)
            kept = [*kept, block] if length <= HELD_SAMPLES else []
        if kept and self._held is None:
            self._held = np.concatenate(kept)
        return length, energies / length, float(to_db(peak))

    def _choose_channels(self) -> None:
        if self._held is None:
            with open_sound(self.file) as file:
                channels = file.channels
        else:
            channels = self._held.shape[1]
        config = self._config
        self._copies = 1 if channels == config.channels else config.microphones
        if channels == config.microphones == 2 and config.ears == 1 and self.name not in BUILT_IN:
            self.channel_notes.append(
                "The sound's 2 channels went to the front and rear microphones."
            )
        if channels not in (1, config.ears, config.channels):
            self._weights = mono_weights(_recut(self._once(), 1 << 16, self._wanted))
            self.channel_notes.append(mono_note(self._weights))
            self._held = None if self._held is None else self._mixed(self._held)

    def _mixed(self, samples: Samples) -> Samples:
        return samples if self._weights is None else samples @ self._weights


def speech_shaped_noise(seconds: float, rate_hz: int, seed: int) -> Samples:
    """Level from 100 to 500 Hz and falling 9 dB an octave above, as speech does; −20 dBFS."""
    length = round(seconds * rate_hz)
    hz = np.fft.rfftfreq(length, 1 / rate_hz)
    shape = np.minimum(hz / 100, 1) ** 2 * np.maximum(hz / 500, 1) ** -1.5
    white = np.random.default_rng([seed, 0]).standard_normal(length)
    noise = np.fft.irfft(np.fft.rfft(white) * shape, length)
    return np.asarray(0.1 * noise / noise.std(), np.float32)


def _checked_array(sound: ArrayLike) -> Samples:
    samples = np.asarray(sound)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2) or not samples.size:
        raise OtoloopError("A sound is a file, or floats as [sample] or [sample, channel].")
    if samples.ndim == 2 and samples.shape[1] > len(samples):
        raise OtoloopError(
            f"The sound's shape is {samples.shape}; samples go along the first axis."
        )
    if not np.isfinite(samples).all():
        raise OtoloopError("The sound holds samples that are NaN or infinite.")
    return samples.astype(np.float32, copy=False).reshape(len(samples), -1)


def _recut(blocks: Iterable[Samples], size: int, limit: int | None) -> Iterator[Samples]:
    rest, left = None, limit
    for block in blocks:
        rest = block[:left] if rest is None else np.concatenate([rest, block[:left]])
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[size:]
        if left is not None and (left := left - len(block)) <= 0:
            break
    if rest is not None and len(rest):
        yield rest
