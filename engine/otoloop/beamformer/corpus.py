"""Sound files, read into memory for training."""

from pathlib import Path

import numpy as np

from otoloop.acoustics.head import RATE_HZ
from otoloop.errors import OtoloopError
from otoloop.sound import Samples, read_sound

STRETCH = RATE_HZ // 20
PAUSE = 3  # stretches of quiet that are kept on either side of sound


def read_corpus(files: list[Path]) -> list[Samples]:
    """The first channel of each file, without its long pauses."""
    sounds = (_sounding(read_sound(file, RATE_HZ)[0][:, 0]) for file in files)
    found = [sound for sound in sounds if len(sound) >= RATE_HZ // 2]
    if not found:
        raise OtoloopError(f"Neither {files[0]} nor any file beside it has half a second of sound.")
    return found


def _sounding(sound: Samples) -> Samples:
    stretches = sound[: len(sound) // STRETCH * STRETCH].reshape(-1, STRETCH)
    if len(stretches) <= 2 * PAUSE:
        return sound[:0]
    levels = stretches.std(1)
    near = np.convolve(levels > 0.04 * levels.max(), np.ones(2 * PAUSE + 1), "same") > 0
    return stretches[near].ravel().astype(np.float32)
