"""Folders of sound, read into memory for training."""

from pathlib import Path

import numpy as np

from otoloop.acoustics.head import RATE_HZ, Signal
from otoloop.errors import OtoloopError
from otoloop.sound import read_sound

SUFFIXES = {".wav", ".flac", ".ogg", ".mp3", ".aif", ".aiff"}
STRETCH = RATE_HZ // 20
PAUSE = 3  # stretches of quiet that are kept on either side of sound


def read_folders(folders: list[Path]) -> list[Signal]:
    """The first channel of each file, without its long pauses."""
    sounds = []
    for folder in folders:
        files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in SUFFIXES)
        found = [_sounding(read_sound(file, RATE_HZ)[0][:, 0]) for file in files]
        found = [sound for sound in found if len(sound) >= RATE_HZ // 2]
        if not found:
            raise OtoloopError(f"{folder} holds no sound file with half a second of sound in it.")
        sounds += found
    return sounds


def _sounding(sound: Signal) -> Signal:
    stretches = sound[: len(sound) // STRETCH * STRETCH].reshape(-1, STRETCH)
    if len(stretches) <= 2 * PAUSE:
        return sound[:0]
    levels = stretches.std(1)
    near = np.convolve(levels > 0.04 * levels.max(), np.ones(2 * PAUSE + 1), "same") > 0
    return stretches[near].ravel().astype(np.float32)
