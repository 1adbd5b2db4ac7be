"""Every key of a configuration. The defaults are the `default` preset."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from otoloop.cancellers.settings import Canceller
from otoloop.offline.post import PostStep
from otoloop.settings import Settings, merged, validated

MAX_DELAY_MS = 100
MAX_GAIN_DB = 90


class Forward(Settings):
    gain_db: float = Field(
        10, ge=-60, le=MAX_GAIN_DB, description="Flat gain from microphone to receiver, in dB."
    )
    delay_ms: Literal["auto"] | Annotated[float, Field(ge=0.25, le=MAX_DELAY_MS)] = Field(
        "auto",
        description="The engine's whole input-to-output delay, in ms. With auto it is padded"
        " until the loop is loop_ms long.",
    )
    loop_ms: float = Field(
        8,
        ge=0,
        le=MAX_DELAY_MS,
        description="Delay plus round trip that auto aims for, in ms. A longer loop tells feedback"
        " from sound better.",
    )


class Limiter(Settings):
    ceiling_dbfs: float = Field(
        -1, ge=-100, le=0, description="No output sample passes this peak level, in dBFS."
    )
    sustained_dbfs: Annotated[float, Field(ge=-120, le=0)] | None = Field(
        None, description="Limit on the RMS level of any minute, in dBFS; null for none."
    )


class Guard(Settings):
    enabled: bool = Field(
        True,
        description="Lower the gain when the output howls or stays at the ceiling. Live mode"
        " always does.",
    )


class Config(Settings):
    format: int = Field(1, ge=1, le=1, description="Version of this file format.")
    rate_hz: int = Field(16_000, ge=8_000, le=96_000, description="Processing rate, in Hz.")
    ears: int = Field(1, ge=1, le=2, description="Number of ears. With two, left comes first.")
    vector: Literal["auto", "avx512", "avx2", "neon", "portable"] = Field(
        "auto", description="Vector instructions to use. With auto, the fastest that there are."
    )
    forward: Forward = Field(default_factory=Forward, description="Gain and delay.")
    canceller: Canceller = Field(default_factory=Canceller, description="The feedback canceller.")
    limiter: Limiter = Field(default_factory=Limiter, description="The last stage, always on.")
    guard: Guard = Field(default_factory=Guard, description="The howl guard.")
    post: tuple[PostStep, ...] = Field(
        (), description="Post-processors for what loopback and live mode record, in order."
    )

    def updated(self, overrides: Mapping[str, Any]) -> "Config":
        """A checked copy with dotted `overrides` laid over it."""
        return validated(Config, merged(self.model_dump(exclude_unset=True), overrides))

    def samples(self, duration_ms: float) -> int:
        return round(duration_ms * self.rate_hz / 1000)
