"""Sound files in and out, and offline rate conversion."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from math import ceil, gcd

import numpy as np
import soundfile
from numpy.typing import NDArray

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file, replacing

Samples = NDArray[np.float32]

MAX_SAMPLES = 1 << 30  # 4 GB in memory: three hours of stereo at 48 kHz
RATES_HZ = range(1_000, 768_001)
BLOCK_FRAMES = 1 << 18
RESAMPLER_REACH = 10  # samples at the lower rate, to each side
UNKNOWN_BYTES = 0x7F00_0000  # recorders that write to a pipe put a length above this in the header
UNKNOWN_FRAMES = 1 << 60


class _Stream(soundfile.SoundFile):  # type: ignore[misc]
    def seekable(self) -> bool:
        """soundfile seeks after each read, which fails at the end of a file of no stated length."""
        return False


class _Writer(soundfile.SoundFile):  # type: ignore[misc]
    def write(self, data: NDArray[np.floating]) -> None:
        try:
            super().write(data)
        except soundfile.LibsndfileError, AssertionError:  # a short write is an assertion there
            raise OtoloopError(
                f"Cannot write {self.name}: the disk is full or failing, or limits the size of a"
                " file."
            ) from None


@contextmanager
def open_sound(path: PathLike) -> Iterator[soundfile.SoundFile]:
    """Open a file for reading in pieces. A fault met while reading names the file too."""
    path = existing_file(path)
    try:
        with ExitStack() as stack:
            file = stack.enter_context(soundfile.SoundFile(path))
            if file.format == "FLAC" and file.frames > UNKNOWN_FRAMES:
                file = stack.enter_context(_with_length(path))
            if file.frames == 0:
                raise OtoloopError(f"{path} holds no sound.")
            if file.samplerate not in RATES_HZ:
                raise OtoloopError(f"{path} has a rate of {file.samplerate} Hz: not audio.")
            if _is_cut_off(file):
                raise OtoloopError(f"{path} is cut off: it ends before its header says.")
            yield file
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise OtoloopError(f"{path} is damaged, cut off or not a sound file ({cause}).") from None


@contextmanager
def _with_length(path: PathLike) -> Iterator[soundfile.SoundFile]:
    """A decoded copy of a file that was encoded to a pipe, and so states no length."""
    with tempfile.TemporaryDirectory() as folder, _Stream(path) as stream:
        copy = f"{folder}/decoded.wav"
        with create_sound(copy, stream.samplerate, (MAX_SAMPLES, stream.channels)) as file:
            while len(block := stream.read(BLOCK_FRAMES, "float32")):
                file.write(block)
                if file.frames * file.channels > MAX_SAMPLES:
                    raise OtoloopError(f"{path} is over the limit of {MAX_SAMPLES:,} samples.")
        with soundfile.SoundFile(copy) as file:
            yield file


def _is_cut_off(file: soundfile.SoundFile) -> bool:
    """libsndfile reads what is left of such a file, and mentions the loss only in its log."""
    log = file.extra_info
    sizes = re.search(r"(?:data|SSND|Data Size|riff) *: (\d+) \(should be (\d+)\)", log)
    if sizes and int(sizes[2]) + 1 < int(sizes[1]) < UNKNOWN_BYTES:
        return True
    stated = re.search(r"from 'ds64' chunk of (\d+)", log)  # RF64
    if stated and file.frames < int(stated[1]) < UNKNOWN_FRAMES:
        return True
    return bool(file.frames > UNKNOWN_FRAMES or "Junk after the last page" in log)


def read_sound(path: PathLike, rate_hz: int | None = None) -> tuple[Samples, int]:
    """Return samples[frame, channel] and their rate: the file's own, or `rate_hz`."""
    with open_sound(path) as file:
        own_rate_hz = int(file.samplerate)
        rate_hz = rate_hz or own_rate_hz
        if file.frames * file.channels * max(1, rate_hz / own_rate_hz) > MAX_SAMPLES:
            raise OtoloopError(f"{path} is over the limit of {MAX_SAMPLES:,} samples.")
        (samples,) = read_blocks(file, file.frames)
    return resample(samples, own_rate_hz, rate_hz), rate_hz


def read_blocks(file: soundfile.SoundFile, frames: int = BLOCK_FRAMES) -> Iterator[Samples]:
    """The checked samples[frame, channel] of a file from `open_sound`, a block at a time."""
    done = 0
    while done < file.frames and len(block := file.read(frames, "float32", always_2d=True)):
        if not np.isfinite(block).all():
            raise OtoloopError(f"{file.name} holds samples that are NaN or infinite.")
        done += len(block)
        yield block
    if done < 0.98 * file.frames:  # the length of an MP3 can be an estimate
        raise OtoloopError(f"{file.name} is cut off: it ends before its header says.")


def write_sound(path: PathLike, samples: NDArray[np.floating], rate_hz: int) -> None:
    """Write samples[frame] or samples[frame, channel] as 32-bit float WAV, which never clips."""
    with replacing(path) as partial, create_sound(partial, rate_hz, samples.shape) as file:
        file.write(samples)


def create_sound(path: PathLike, rate_hz: int, shape: tuple[int, ...]) -> soundfile.SoundFile:
    """Open a float WAV for writing in pieces: RF64 if `shape` would pass WAV's 4 GB."""
    channels = shape[1] if len(shape) > 1 else 1
    container = "WAV" if shape[0] * channels < 1_000_000_000 else "RF64"
    try:
        return _Writer(path, "w", rate_hz, channels, "FLOAT", format=container)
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


def resample_blocks(blocks: Iterable[Samples], from_hz: int, to_hz: int) -> Iterator[Samples]:
    """What `resample` gives for the blocks joined together, without holding them all."""
    if from_hz == to_hz:
        yield from blocks
        return
    period = from_hz // gcd(from_hz, to_hz)
    context = ceil(RESAMPLER_REACH * max(1, from_hz / to_hz) / period + 1) * period
    held, given = None, 0  # `given` counts the frames of `held` that are only context
    for block in blocks:
        held = block if held is None else np.concatenate([held, block])
        ready = (len(held) - context) // period * period
        if ready > max(given, context):
            converted = resample(held, from_hz, to_hz)
            yield converted[given * to_hz // from_hz : ready * to_hz // from_hz]
            held, given = held[ready - context :], context
    if held is not None:
        yield resample(held, from_hz, to_hz)[given * to_hz // from_hz :]
