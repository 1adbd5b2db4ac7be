"""Test signals that the engine can play. They are seeded, so that a recording replays exactly."""

from math import inf
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from otoloop.config import Config
from otoloop.settings import Settings
from otoloop.units import from_db, to_db

CREST = 3  # noise is clipped at this many times its RMS
FADE_MS = 5
UNDER_SUSTAINED_DB = 1.5  # the sustained limit itself aims 1.2 dB lower
UNDER_MAX_OUTPUT_DB = 3
NOISE_UNDER_CEILING_DB = 19  # its crest, and the limiter's margin for peaks between samples


class Probe(Settings):
    duration_ms: float = Field(gt=0, le=120_000, description="Length, in ms.")
    level_dbfs: float = Field(ge=-200, le=0, description="RMS level, in dBFS.")
    seed: int = Field(0, ge=0, description="Chooses the noise.")
    top_hz: float | None = Field(None, ge=100, description="Upper edge of the white noise, in Hz.")
    tone_hz: float | None = Field(None, gt=0, description="Play this tone instead, in Hz.")

    def within(self, *configs: Config) -> Self:
        """Lowered to what the engine plays under these configurations. A probe never gives way to a
        limit while it plays, or whatever it measures would read too low."""
        sustained_dbfs = [config.limiter.sustained_dbfs for config in configs]
        level_dbfs = min(
            self.level_dbfs,
            max_output_dbfs(*configs) - UNDER_MAX_OUTPUT_DB,
            *(dbfs - UNDER_SUSTAINED_DB for dbfs in sustained_dbfs if dbfs is not None),
            *(c.limiter.ceiling_dbfs - NOISE_UNDER_CEILING_DB for c in configs if not self.tone_hz),
        )
        return self.model_copy(update={"level_dbfs": level_dbfs})

    def ducking_db(self, *configs: Config) -> int:
        """How far the amplified sound must fall, for the sum to keep to the maximum output."""
        return round(-float(to_db(1 - from_db(self.level_dbfs - max_output_dbfs(*configs)))))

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


def max_output_dbfs(*configs: Config) -> float:
    """The lowest of any band, ear and fitting."""
    return min(
        (
            min(bands.max_output_db_spl) - config.calibration.receiver_db_spl
            for config in configs
            if config.fitting
            for bands in config.fitting.ears.values()
        ),
        default=inf,
    )
