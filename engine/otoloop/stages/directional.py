"""The classic adaptive differential microphone."""

from collections.abc import Mapping

from pydantic import Field

from otoloop.core.stage import Declaration, Setup, Stage
from otoloop.stages import _microphones

LATENCY = 3
PEAK_GAIN_DB = 3.0  # past this the front microphone takes over


class Directional(Stage):
    """Turns down sound from behind and from the sides, with each ear's own two microphones."""

    METERS = _microphones.METERS

    spacing_mm: float = Field(
        15,
        ge=5,
        le=30,
        description="From an ear's first microphone to its last, in mm.",
        json_schema_extra={"unit": "mm"},
    )

    def declare(self, setup: Setup) -> Declaration:
        return Declaration(max(setup.inputs, 2), 1, LATENCY, PEAK_GAIN_DB)

    def notes(self, meters: Mapping[str, float]) -> list[str]:
        return _microphones.notes(meters)
