"""Nonlinear frequency compression."""

from pydantic import Field

from otoloop.core.stage import Declaration, Setup, Stage

LATENCY = 64  # the filter bank's


class FrequencyLowering(Stage):
    """Moves a frequency f above start_hz to start_hz * (f / start_hz) ** (1 / ratio)."""

    start_hz: float = Field(
        2000, ge=500, le=10_000, description="What lies below this is left alone, in Hz."
    )
    ratio: float = Field(
        2, ge=1, le=10, description="Octaves above the start that go into one; 1 for no change."
    )

    def declare(self, setup: Setup) -> Declaration:
        return Declaration(1, 1, LATENCY)
