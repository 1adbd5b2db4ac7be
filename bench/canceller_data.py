"""The measured ears and recorded sounds that the canceller's benchmarks share."""

from pathlib import Path

import numpy as np

from otoloop.paths import read_path
from otoloop.sound import read_sound

OUTPUT_DBFS = -26
NOISE_DB = -40


def ears(data: Path, rate_hz: int = 16_000) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each ear's free-field path, and its path with a telephone."""
    return [
        (read_path(free, rate_hz), read_path(str(free).replace("_free.", "_phone."), rate_hz))
        for free in sorted((data / "paths").glob("*_free.wav"))
    ]


def playlist(
    folder: Path,
    first: int,
    seconds: float,
    rate_hz: int = 16_000,
    *,
    name: str = "*",
    noise_db: float = NOISE_DB,
) -> np.ndarray:
    """The folder's sounds from number `first` on, at unit level, with microphone noise."""
    files, parts, length = sorted(folder.glob(f"{name}.flac")), [], round(seconds * rate_hz)
    while sum(map(len, parts)) < length:
        samples = read_sound(files[(first + len(parts)) % len(files)], rate_hz)[0][:, 0]
        parts.append(samples / samples.std())
    noise = np.random.default_rng(first).standard_normal(length) * 10 ** (noise_db / 20)
    return (np.concatenate(parts)[:length] + noise).astype(np.float32)
