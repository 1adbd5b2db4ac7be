"""The picture that any post-processor gets: its input and outputs on one scale."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from otoloop.files import PathLike
from otoloop.offline.signals import Signal, fitted, from_file
from otoloop.offline.stft import Stft
from otoloop.pictures import literal, new_figure
from otoloop.sound import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RANGE_DB = 70
STRETCHES, COLUMNS_A_STRETCH = 40, 25


def draw_spectrograms(sounds: Sequence[PathLike]) -> Figure:
    signals = [from_file(sound) for sound in sounds]
    levels_db = [_levels_db(signal) for signal in signals]
    top_db = max(level.max() for level in levels_db)
    figure = new_figure(10, 0.6 + 1.7 * len(signals))
    rows = figure.subplots(len(signals), sharex=True, squeeze=False)[:, 0]
    for axes, signal, level_db in zip(rows, signals, levels_db, strict=True):
        image = axes.imshow(
            level_db,
            origin="lower",
            aspect="auto",
            extent=(0, signal.seconds, 0, signal.rate_hz / 2000),
            cmap="magma",
            clim=(top_db - RANGE_DB, top_db),
        )
        axes.set_title(literal(Path(signal.name).name), loc="left", fontsize="medium")
        axes.set_ylabel("kHz")
    rows[-1].set_xlabel("Time (s)")
    figure.colorbar(image, ax=list(rows), label="Level (dBFS)", aspect=40)
    return figure


def _levels_db(signal: Signal) -> Samples:
    """A fixed number of columns, read a stretch at a time, however long the sound is."""
    stft = Stft(2 * round(0.016 * signal.rate_hz), round(0.016 * signal.rate_hz))
    size, columns = len(stft.window), []
    centres = np.linspace(0, signal.frames, STRETCHES * COLUMNS_A_STRETCH, dtype=int)
    for starts in np.maximum(centres - size // 2, 0).reshape(STRETCHES, -1):
        span = starts[-1] - starts[0] + size
        samples = fitted(signal.read(starts[0], starts[0] + span), span)
        frames = samples[starts[:, None] - starts[0] + np.arange(size)] * stft.window[:, None]
        columns.append((np.abs(np.fft.rfft(frames, axis=1)) ** 2).mean(axis=2))
    power = np.concatenate(columns).T * (2 / stft.window.sum()) ** 2
    return np.asarray(10 * np.log10(power + 1e-15), dtype=np.float32)
