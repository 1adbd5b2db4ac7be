"""Synthetic music. Its held notes are what a feedback canceller finds hardest."""

import numpy as np

from otoloop.sound import Samples

RATE_HZ = 16_000
BEATS = 16
CHORDS = ((48, 55, 64, 67), (45, 52, 60, 64), (41, 48, 57, 60), (43, 50, 59, 62))  # MIDI notes
TUNE = (76, 79, 84, 83, 81, 76, 77, 81, 84, 81, 79, 74)
TUNE_BEATS = (1, 1, 2, 1, 1, 2, 1, 1, 1, 1, 3, 1)


def music(frames: int) -> Samples:
    """Four bars that fill `frames` at 16 kHz and can be repeated: a pipe over plucked strings."""
    sound, beat = np.zeros(frames), frames // BEATS

    def add(start: float, note: np.ndarray) -> None:
        sound[(round(start * beat) + np.arange(len(note))) % frames] += note

    time = np.arange(4 * beat) / RATE_HZ
    for eighth in range(2 * BEATS):
        pitch = CHORDS[eighth // 8][(0, 1, 2, 3, 1, 2, 3, 2)[eighth % 8]]
        add(eighth / 2, _note(pitch, time[: 2 * beat], fall=1.1, decay=2.5, attack_s=0.004))
    start = 0
    for pitch, beats in zip(TUNE, TUNE_BEATS, strict=True):
        held = time[: beats * beat]
        vibrato = 0.003 * np.minimum(held, 1) * np.sin(2 * np.pi * 5 * held) / (2 * np.pi * 5)
        add(start, 0.8 * _note(pitch, held + vibrato, fall=1.5, decay=0, attack_s=0.05))
        start += beats
    return sound.astype(np.float32)


def _note(pitch: int, time: np.ndarray, fall: float, decay: float, attack_s: float) -> np.ndarray:
    """Harmonic n has the height n^-fall, and the higher ones die sooner."""
    hz = 440 * 2 ** ((pitch - 69) / 12)
    n = np.arange(1, min(int(7000 / hz), 16) + 1)[:, None]
    harmonics = n**-fall * np.exp(-decay * np.sqrt(n) * time) * np.sin(2 * np.pi * hz * n * time)
    edges = np.minimum(time / attack_s, 1) * np.minimum((time[-1] - time) / 0.06, 1)
    return np.asarray(harmonics.sum(0) * edges)
