"""Sound that is read a stretch at a time, from an array or from a file of any length."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.sound import RATES_HZ, Samples, open_sound, resample

MAX_CHANNELS = 64
MAX_AMPLITUDE = 1e10  # above any integer format read as it is, and its square fits float32


@dataclass(frozen=True)
class Signal:
    name: str
    frames: int
    channels: int
    rate_hz: int
    _read: Callable[[int, int], Samples]

    def __post_init__(self) -> None:
        if self.frames == 0 or self.channels == 0:
            raise OtoloopError(f"{self.name} holds no sound.")
        if self.channels > MAX_CHANNELS:
            raise OtoloopError(
                f"{self.name} has {self.channels:,} channels, over the limit of {MAX_CHANNELS}. "
                "Arrays are [frame] or [frame, channel]."
            )
        if self.rate_hz not in RATES_HZ:
            raise OtoloopError(f"{self.name} has a rate of {self.rate_hz} Hz: not audio.")

    @property
    def seconds(self) -> float:
        return self.frames / self.rate_hz

    def read(self, start: int = 0, stop: int | None = None, rate_hz: int | None = None) -> Samples:
        """Frames `start` to `stop` as [frame, channel], converted to `rate_hz` if one is given."""
        stop = self.frames if stop is None else min(stop, self.frames)
        start = min(start, stop)
        samples = self._read(start, stop)
        if len(samples) < stop - start:
            raise OtoloopError(f"{self.name} is cut off: it ends before its header says.")
        if not np.abs(samples).max(initial=0) <= MAX_AMPLITUDE:
            raise OtoloopError(f"{self.name} holds samples that are NaN, infinite or huge.")
        return resample(samples, self.rate_hz, rate_hz or self.rate_hz)


def from_array(samples: ArrayLike, rate_hz: float, name: str = "The array") -> Signal:
    array = np.asarray(samples)
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise OtoloopError(f"{name} should hold real samples as [frame] or [frame, channel].")
    if rate_hz != int(rate_hz):
        raise OtoloopError(f"The rate should be a whole number of Hz, not {rate_hz}.")
    columns = array[:, None] if array.ndim == 1 else array
    frames, channels = columns.shape
    return Signal(
        name, frames, channels, int(rate_hz), lambda a, b: columns[a:b].astype(np.float32)
    )


def from_file(path: PathLike) -> Signal:
    def read(start: int, stop: int) -> Samples:
        with open_sound(path) as file:
            if start:
                file.seek(start)
            return np.asarray(file.read(stop - start, dtype="float32", always_2d=True))

    with open_sound(path) as file:
        return Signal(str(path), file.frames, file.channels, file.samplerate, read)


def fitted(samples: Samples, frames: int) -> Samples:
    """Cut, or padded with silence, to a length."""
    if len(samples) >= frames:
        return samples[:frames]
    return np.pad(samples, [(0, frames - len(samples))] + [(0, 0)] * (samples.ndim - 1))
