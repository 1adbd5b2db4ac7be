"""Test signals that the engine can play. They are seeded, so that a recording replays exactly."""

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from otoloop.settings import Settings
from otoloop.units import from_db

CREST = 3  # noise is clipped at this many times its RMS, so that the limiter stays idle
FADE_MS = 5


class Probe(Settings):
    duration_ms: float = Field(gt=0, le=120_000, description="Length, in ms.")
    level_dbfs: float = Field(ge=-200, le=0, description="RMS level, in dBFS.")
    seed: int = Field(0, ge=0, description="Chooses the noise.")
    top_hz: float | None = Field(None, ge=100, description="Upper edge of the white noise, in Hz.")
    tone_hz: float | None = Field(None, gt=0, description="Play this tone instead, in Hz.")

    def samples(self, rate_hz: int, ear: int) -> NDArray[np.float32]:
        """Each ear gets noise of its own, so that both can be measured at once."""
        time = np.arange(max(2, round(self.duration_ms * rate_hz / 1000)))
        if self.tone_hz:
            signal = np.sqrt(2) * np.sin(2 * np.pi * self.tone_hz / rate_hz * time)
        else:
            signal = np.random.default_rng([self.seed, ear]).standard_normal(len(time))
            if self.top_hz and 2 * self.top_hz < rate_hz:
                kept = np.fft.rfft(signal)[: 1 + round(self.top_hz / rate_hz * len(time))]
                signal = np.fft.irfft(kept, len(time)) * np.sqrt(rate_hz / 2 / self.top_hz)
        fade = np.minimum(np.minimum(time, time[::-1]) / (FADE_MS * rate_hz / 1000), 1)
        signal = from_db(self.level_dbfs) * fade * np.clip(signal, -CREST, CREST)
        return np.asarray(signal, np.float32)
