"""Every key of a configuration. The defaults are the `default` preset."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from otoloop.config.canceller import Canceller
from otoloop.config.fitting import Calibration, Fitting
from otoloop.config.steps import PostStep
from otoloop.settings import Settings, merged, validated

MAX_DELAY_MS = 100
MAX_GAIN_DB = 90


class Forward(Settings):
    gain_db: float = Field(
        10,
        ge=-60,
        le=MAX_GAIN_DB,
        description="Flat gain from microphone to receiver, in dB. With a fitting it is a volume"
        " control ahead of the compressor, and defaults to 0.",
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
    fitting: Fitting | None = Field(
        None, description="Multiband compression, as `otoloop fit` writes it; null for flat gain."
    )
    calibration: Calibration = Field(
        default_factory=Calibration,
        description="Ties a fitting's dB SPL to digital levels. Live mode takes it from the rig.",
    )
    canceller: Canceller = Field(default_factory=Canceller, description="The feedback canceller.")
    limiter: Limiter = Field(default_factory=Limiter, description="The last stage, always on.")
    guard: Guard = Field(default_factory=Guard, description="The howl guard.")
    post: tuple[PostStep, ...] = Field(
        (), description="Post-processors for what loopback and live mode record, in order."
    )

    @model_validator(mode="after")
    def _follow_the_fitting(self) -> Self:
        """A fitting brings its own defaults. They stay unset, so that they follow it if changed."""
        if self.fitting is None:
            return self
        fitted = self.fitting.ears
        if "ears" in self.model_fields_set and self.ears != len(fitted):
            fix = (
                "To use one ear, set fitting.right or fitting.left to null."
                if self.ears == 1
                else "Fit both ears, or set ears to 1."
            )
            raise ValueError(f"ears is {self.ears}, but the fitting has {len(fitted)}. {fix}")
        highest_hz = max(bands.frequencies_hz[-1] for bands in fitted.values())
        if highest_hz > 0.45 * self.rate_hz:
            raise ValueError(
                f"The fitting's band at {highest_hz:g} Hz needs a rate_hz of at least"
                f" {highest_hz / 0.45:.0f}, not {self.rate_hz}."
            )
        vars(self)["ears"] = len(fitted)
        if "gain_db" not in self.forward.model_fields_set:
            vars(self)["forward"] = self.forward.model_copy(update={"gain_db": 0.0})
        return self

    def updated(self, overrides: Mapping[str, Any]) -> "Config":
        """A checked copy with dotted `overrides` laid over it."""
        return validated(Config, merged(self.model_dump(exclude_unset=True), overrides))

    def samples(self, duration_ms: float) -> int:
        return round(duration_ms * self.rate_hz / 1000)
