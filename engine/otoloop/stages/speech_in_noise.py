"""A beam toward the talker ahead, steered by a small network."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

from numpy.typing import ArrayLike
from pydantic import Field

from otoloop.beamformer import design, weights
from otoloop.core.stage import Declaration, Setup, Stage
from otoloop.errors import OtoloopError
from otoloop.stages import _microphones

PEAK_GAIN_DB = 3.0  # the kernel holds each bin to this, over the ear's front microphone


class SpeechInNoise(Stage):
    """Keeps the talker ahead and turns the rest down, with all the microphones that there are."""

    METERS = (*_microphones.METERS, "engaged", "reduction_db")

    strength: float = Field(
        1, ge=0, le=1, description="How far noise is turned down: from 0, not at all, to 1."
    )
    width_deg: float = Field(
        design.USUAL_DEG,
        ge=design.NARROWEST_DEG,
        le=design.WIDEST_DEG,
        description="The beam's whole width, in degrees. A talker inside it is kept.",
    )
    weights: Path | None = Field(
        None, description="A file from `otoloop train`; null for the weights that ship."
    )

    def declare(self, setup: Setup) -> Declaration:
        if setup.rate_hz != design.RATE_HZ:
            raise OtoloopError(
                f"The stage 'speech-in-noise' needs a rate_hz of {design.RATE_HZ}, not"
                f" {setup.rate_hz}. Files and sound cards at other rates are converted."
            )
        return Declaration(setup.inputs, 1, 2 * design.HOP, PEAK_GAIN_DB)

    def table(self, setup: Setup) -> ArrayLike:
        """The rig's own layout, and the smaller ones that it falls back to."""
        microphones = range(1, min(setup.inputs, 2) + 1)
        layouts = [f"{ears}x{m}" for ears in range(1, setup.ears + 1) for m in microphones]
        if self.weights:
            return weights.kernel_table(weights.load(self.weights), layouts)
        return _shipped_table(*layouts)

    def notes(self, meters: Mapping[str, float]) -> list[str]:
        return _microphones.notes(meters)


@cache
def _shipped_table(*layouts: str) -> ArrayLike:
    """Each change of program or parameter asks for it, and would wait for the file."""
    return weights.kernel_table(weights.load(weights.SHIPPED), layouts)
