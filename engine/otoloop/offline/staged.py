"""Any live stage as a post-processor: by itself, with no gain, limiter or delay."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
from pydantic import Field

from otoloop.config import Config, load_config
from otoloop.config.steps import COMPRESSOR, StageStep
from otoloop.core.chain import Slot
from otoloop.core.kernel import floats, lib
from otoloop.core.registry import stage_type
from otoloop.core.stage import Setup, Stage
from otoloop.errors import OtoloopError
from otoloop.offline.processor import Options, Piece, Plan, PostProcessor
from otoloop.offline.signals import Signal
from otoloop.sound import Samples

PIECE_S, OVERLAP_S = 60.0, 3.0  # each piece starts the stage afresh, and it settles in the overlap
USUAL_MICROPHONES = {3: 3, 4: 2, 6: 3}  # an ear, by the number of channels


class StageOptions(Options):
    microphones: int | None = Field(
        None, ge=1, le=3, description="Channels of each ear. Default: 2 of 4, 3 of 3 or 6, else 1."
    )
    config: Path | None = Field(
        None, description="A configuration that gives the stage its rate, fitting and calibration."
    )


def run_stage(slot: Slot, samples: Samples) -> Samples:
    """samples[frame, channel], an ear after the other, to the stage's outputs, with no delay."""
    ears, hop, (inputs, outputs, latency) = slot.setup.ears, lib.OTO_HOP, slot.shape
    frames, hops = len(samples), -(-(len(samples) + latency) // hop)
    heard = np.zeros((hops * hop, ears, inputs), np.float32)
    heard[:frames] = samples.reshape(frames, ears, -1)[..., :inputs]
    heard = heard.reshape(hops, hop, -1).swapaxes(1, 2).copy()
    played = np.full((hops, ears * outputs, hop), np.nan, np.float32)
    part, source, target = slot.stage.create(slot.setup), *map(floats, (heard, played))
    process, source_step, target_step = part.process, heard[0].size, played[0].size
    for index in range(hops):
        process(part, source + index * source_step, target + index * target_step, 0, hop)
    if part.failed or not np.isfinite(played).all():
        raise OtoloopError(f"The stage '{slot.name}' raised an error or gave NaN.")
    return played.swapaxes(1, 2).reshape(hops * hop, -1)[latency : latency + frames]


def processor_for(step: StageStep) -> type[Staged]:
    """It takes the stage's own settings beside those of `StageOptions`."""
    stage = stage_type(step.stage)
    options_type = type("Options", (stage, StageOptions), {})
    return type(step.label, (Staged,), {"stage_type": stage, "options_type": options_type})


class Staged(PostProcessor[StageOptions]):
    stage_type: ClassVar[type[Stage]]

    def __init__(self, options: StageOptions, guide_count: int = 0) -> None:
        super().__init__(options, guide_count)
        own = {key: getattr(options, key) for key in self.stage_type.model_fields}
        self._stage = self.stage_type.model_validate(own)
        self._config = load_config(options.config) if options.config else None
        if type(self).__name__ == COMPRESSOR and not (self._config and self._config.fitting):
            raise OtoloopError("The compressor needs a fitting: give its file as `config`.")

    def names(self) -> list[str]:
        return ["processed"]

    def plan(self, recording: Signal) -> Plan:
        microphones = self.options.microphones or USUAL_MICROPHONES.get(recording.channels, 1)
        ears = 2 if recording.channels == 2 * microphones else 1
        ears = self._config.ears if self._config and self._config.fitting else ears
        if recording.channels % (ears * microphones):
            raise OtoloopError(
                f"{recording.name} has {recording.channels} channel(s), but the stage takes"
                f" {ears} ear(s) of {microphones} microphone(s)."
            )
        layout = {"ears": ears, "microphones": microphones}
        try:
            rate = {} if self._config else {"rate_hz": recording.rate_hz}
            self._slot = self._placed(layout | rate)
        except OtoloopError:  # such as a stage that works at the engine's usual rate alone
            self._slot = self._placed(layout)
        return Plan(self._slot.setup.rate_hz, PIECE_S, OVERLAP_S, high_band="dropped")

    def _placed(self, layout: dict[str, int]) -> Slot:
        config = (self._config or Config()).updated(layout)
        return Slot.of(type(self).__name__, self._stage, Setup(config, config.microphones))

    def process(self, piece: Piece) -> Sequence[Samples]:
        aids = np.hsplit(piece.samples, piece.samples.shape[1] // self._slot.setup.config.channels)
        return [np.hstack([run_stage(self._slot, samples) for samples in aids])]
