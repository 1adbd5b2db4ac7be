"""What the live benchmarks share: a scene for the software earpiece, a busy Python, and scores."""

import resource
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otoloop import load_config
from otoloop.demo import speech
from otoloop.live import SoftwareEarpiece
from otoloop.live.earpiece import at_level
from otoloop.metrics.feedback import howl_threshold_db, levels_db
from otoloop.paths import modelled_path, read_path, stable_gain_db
from otoloop.sound import read_sound, resample

OVER_DB = 15
OUTPUT_DBFS = -45  # as far under the ceiling as speech needs for its peaks
KINDS = ("free", "phone")


@dataclass
class Scene:
    rate_hz: int
    paths: list[np.ndarray]
    sound: np.ndarray
    gain_db: float

    @classmethod
    def load(cls, data: Path | None, rate_hz: int = 48_000, ear: int = 1) -> Scene:
        """A measured ear and two talkers; without data, the modelled path and synthetic speech."""
        if data:
            paths = [read_path(data / f"paths/bte{ear}_{kind}.wav", rate_hz) for kind in KINDS]
            files = sorted((data / "speech").glob("*.flac"))[::-1][2 * ear - 2 : 2 * ear]
            talkers = [read_sound(file, rate_hz)[0][:, 0] for file in files]
            sound = np.concatenate([talker / talker.std() for talker in talkers])
        else:
            paths = [modelled_path(kind, rate_hz) for kind in KINDS]
            sound = resample(speech(), 16_000, rate_hz)
        gain_db = stable_gain_db(paths[0]) + OVER_DB
        return cls(rate_hz, paths, at_level(sound, OUTPUT_DBFS - gain_db), gain_db)

    def config(self, preset: str = "default"):
        return load_config(preset, {"forward.gain_db": self.gain_db})

    def earpiece(self, block_frames: int, listen_s: float = 0) -> SoftwareEarpiece:
        how = {"rate_hz": self.rate_hz, "block_frames": block_frames, "listen_s": listen_s}
        return SoftwareEarpiece(self.paths, self.sound, **how)

    def howl_ms(self, heard: np.ndarray, first_frame: int, delay_ms: float = 8) -> int:
        """By loopback's rule, on what reached the earpiece. Probes count too."""
        ideal = np.roll(np.resize(self.sound, len(heard)), round(delay_ms * self.rate_hz / 1000))
        frame = self.rate_hz // 100
        end = len(heard) - (len(heard) - first_frame) % frame
        heard_db, ideal_db = (levels_db(s[first_frame:end], frame) for s in (heard, ideal[:, None]))
        return 10 * int((heard_db > howl_threshold_db(ideal_db + self.gain_db)).sum())


@contextmanager
def busy_python():
    done = threading.Event()

    def spin():
        while not done.is_set():
            pass

    threading.Thread(target=spin, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def memory_mb() -> float:
    """The resident size now, on Linux; elsewhere, the most that it has been."""
    if sys.platform == "linux":
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def print_markdown(rows: list[dict]) -> None:
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
