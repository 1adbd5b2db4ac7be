"""Training sound: a bounded sample of any number of files or arrays, at one rate and level."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from otoloop.errors import OtoloopError
from otoloop.offline.signals import Signal, from_array, from_file
from otoloop.sound import Samples

SOUND_SUFFIXES = {".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff"}
STRETCH_S = 2.0

Source = Any  # a file, a folder of files, or an array of samples


def sound_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in SOUND_SUFFIXES and not file.name.startswith(".")
    )
    if not found:
        raise OtoloopError(f"{path} holds no sound files.")
    return found


def open_sources(sources: Sequence[Source], rate_hz: int | None) -> list[list[Signal]]:
    """The signals of each source. Arrays are taken to be at `rate_hz`."""
    if isinstance(sources, str | PathLike) or getattr(sources, "ndim", 2) < 2:
        sources = [sources]
    if len(sources) == 0:
        raise OtoloopError("Give at least one sound to learn from.")
    opened = []
    for number, source in enumerate(sources, 1):
        if isinstance(source, str | PathLike):
            opened.append([from_file(file) for file in sound_files(Path(source))])
        elif rate_hz is None:
            raise OtoloopError("Give rate_hz, the rate of the arrays.")
        else:
            opened.append([from_array(source, rate_hz, f"Source {number}")])
    return opened


def sample(signals: Sequence[Signal], rate_hz: int, most_s: float, least_frames: int) -> Samples:
    """The signals end to end, each at unit RMS; or evenly spread stretches, if over `most_s`."""
    share = most_s / sum(signal.seconds * signal.channels for signal in signals)
    parts, owed = [], 0.5
    for signal in signals:
        spans = [(0, signal.frames)]
        if share < 1:
            length = min(signal.frames, round(STRETCH_S * signal.rate_hz))
            count, owed = divmod(owed + share * signal.frames / length, 1)
            centres = (np.arange(count) + 0.5) / max(count, 1) * (signal.frames - length)
            spans = [(start, start + length) for start in map(int, centres)]
        if spans:
            part = np.concatenate([signal.read(*span, rate_hz).T.ravel() for span in spans])
            if part.any():
                parts.append(part / np.sqrt(np.mean(np.square(part, dtype=np.float64))))
    if not parts:
        raise OtoloopError(f"{signals[0].name} is silent, so there is nothing to learn from it.")
    if sum(map(len, parts)) < least_frames:
        raise OtoloopError(
            f"{signals[0].name} is too short: learning takes {least_frames / rate_hz:.2f} s."
        )
    return np.concatenate(parts, dtype=np.float32)
