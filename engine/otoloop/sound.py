"""Sound files in and out, and offline rate conversion."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import gcd

import numpy as np
import soundfile
from numpy.typing import NDArray

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file, replacing

Samples = NDArray[np.float32]

MAX_SAMPLES = 1 << 30  # 4 GB in memory: three hours of stereo at 48 kHz
RATES_HZ = range(1_000, 768_001)


@contextmanager
def open_sound(path: PathLike) -> Iterator[soundfile.SoundFile]:
    """Open a file for reading in pieces. A fault met while reading names the file too."""
    path = existing_file(path)
    try:
        with soundfile.SoundFile(path) as file:
            if file.frames == 0:
                raise OtoloopError(f"{path} holds no sound.")
            if file.samplerate not in RATES_HZ:
                raise OtoloopError(f"{path} has a rate of {file.samplerate} Hz: not audio.")
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise OtoloopError(f"{path} is damaged, cut off or not a sound file ({cause}).") from None


def read_sound(path: PathLike, rate_hz: int | None = None) -> tuple[Samples, int]:
    """Return samples[frame, channel] and their rate: the file's own, or `rate_hz`."""
    with open_sound(path) as file:
        own_rate_hz = int(file.samplerate)
        rate_hz = rate_hz or own_rate_hz
        if file.frames * file.channels * max(1, rate_hz / own_rate_hz) > MAX_SAMPLES:
            raise OtoloopError(f"{path} is cut off, or over the limit of {MAX_SAMPLES:,} samples.")
        samples = file.read(dtype="float32", always_2d=True)
    if len(samples) == 0:
        raise OtoloopError(f"{path} holds no sound.")
    if not np.isfinite(samples).all():
        raise OtoloopError(f"{path} holds samples that are NaN or infinite.")
    return resample(samples, own_rate_hz, rate_hz), rate_hz


def write_sound(path: PathLike, samples: NDArray[np.floating], rate_hz: int) -> None:
    """Write samples[frame] or samples[frame, channel] as 32-bit float WAV, which never clips."""
    with replacing(path) as partial, create_sound(partial, rate_hz, samples.shape) as file:
        file.write(samples)


def create_sound(path: PathLike, rate_hz: int, shape: tuple[int, ...]) -> soundfile.SoundFile:
    """Open a float WAV for writing in pieces: RF64 if `shape` would pass WAV's 4 GB."""
    channels = shape[1] if len(shape) > 1 else 1
    container = "WAV" if shape[0] * channels < 1_000_000_000 else "RF64"
    try:
        return soundfile.SoundFile(path, "w", rate_hz, channels, "FLOAT", format=container)
    except soundfile.LibsndfileError as error:
        raise OtoloopError(f"Cannot write {path}: {error.error_string}") from None


def resample(samples: Samples, from_hz: int, to_hz: int) -> Samples:
    """Convert along the first axis, keeping level and timing."""
    if from_hz == to_hz:
        return samples
    from scipy.signal import resample_poly

    common = gcd(from_hz, to_hz)
    converted = resample_poly(samples, to_hz // common, from_hz // common, window=("kaiser", 8.0))
    return np.asarray(converted, dtype=np.float32)
