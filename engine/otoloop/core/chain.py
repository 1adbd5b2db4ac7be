"""A configuration's stages: what they declare together, and their chain in the kernel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from otoloop.config import Config
from otoloop.config.model import MAX_DELAY_MS
from otoloop.core.gains import StageGains
from otoloop.core.kernel import Pointer, ffi, lib, owned
from otoloop.core.registry import stage_type
from otoloop.core.stage import Declaration, Parameter, Setup, Stage
from otoloop.errors import OtoloopError
from otoloop.settings import validated
from otoloop.units import from_db


@dataclass(frozen=True)
class Slot:
    """A stage in its place."""

    name: str
    stage: Stage
    setup: Setup
    declared: Declaration

    @classmethod
    def of(cls, name: str, stage: Stage, setup: Setup) -> Slot:
        declared = stage.declare(setup)
        if not 1 <= declared.inputs <= setup.inputs:
            fix = (
                f"Set microphones to {declared.inputs}."
                if setup.inputs == setup.config.microphones
                else "Put it ahead of the stage that joins them."
            )
            raise OtoloopError(
                f"The stage '{name}' takes {declared.inputs} channels an ear, but gets"
                f" {setup.inputs}. {fix}"
            )
        if not (1 <= declared.outputs <= lib.OTO_MAX_MICROPHONES and declared.latency >= 0):
            raise OtoloopError(f"The stage '{name}' declares what cannot be: {declared}.")
        return cls(name, stage, setup, declared)

    @property
    def shape(self) -> tuple[int, int, int]:
        """What cannot change while it runs."""
        return self.declared.inputs, self.declared.outputs, self.declared.latency

    def peak_gain(self, ear: int) -> float:
        return float(from_db(self.declared.peak_db(ear)))


def plan_slots(config: Config) -> tuple[Slot, ...]:
    slots, inputs = [], config.microphones
    for name, step in config.chain.items():
        stage = validated(stage_type(step.stage), step.options, f"The stage '{name}'")
        slots.append(Slot.of(name, stage, Setup(config, inputs)))
        inputs = slots[-1].declared.outputs
    if latency(slots) > config.samples(MAX_DELAY_MS):
        raise OtoloopError(f"The stages together delay the sound by over {MAX_DELAY_MS} ms.")
    return tuple(slots)


def latency(slots: Sequence[Slot]) -> int:
    return sum(slot.declared.latency for slot in slots)


@dataclass(frozen=True)
class Chain:
    slots: tuple[Slot, ...]
    parts: tuple[Pointer, ...]  # each slot's `oto_stage`
    kernel: Pointer

    @classmethod
    def build(
        cls, config: Config, slots: tuple[Slot, ...], gains_db: Sequence[float], delay: int
    ) -> Chain:
        """It delays the sound by `delay` samples, however little of that its stages need."""
        parts = tuple(slot.stage.create(slot.setup) for slot in slots)
        settings = {
            "rate_hz": config.rate_hz,
            "ears": config.ears,
            "microphones": config.microphones,
            "latency": delay,
            "gain": from_db(gains_db).tolist(),
            "stages": len(slots),
            "slots": [
                (
                    part,
                    *slot.shape,
                    [slot.peak_gain(ear) for ear in range(config.ears)],
                    [parameter.value for parameter in slot.stage.parameters().values()],
                )
                for slot, part in zip(slots, parts, strict=True)
            ],
        }
        kernel = lib.oto_chain_create(ffi.new("oto_chain_settings *", settings))
        return cls(slots, parts, owned(kernel, needs=parts))

    @cached_property
    def gains(self) -> StageGains:
        return StageGains(self.slots, self.parts)

    def index(self, name: str) -> int:
        return [slot.name for slot in self.slots].index(name)

    def parameters(self) -> dict[str, Parameter]:
        return {
            f"{slot.name}.{key}": parameter
            for slot in self.slots
            for key, parameter in slot.stage.parameters().items()
        }

    def meters(self) -> dict[str, float]:
        return {
            f"{slot.name}.{key}": value
            for slot, part in zip(self.slots, self.parts, strict=True)
            for key, value in _meters(slot, part).items()
        }

    def failed(self) -> list[str]:
        return [slot.name for slot, part in zip(self.slots, self.parts, strict=True) if part.failed]

    def notes(self) -> list[str]:
        notes = [
            f"The stage '{name}' raised an error or gave NaN, and has been faded out."
            for name in self.failed()
        ]
        for slot, part in zip(self.slots, self.parts, strict=True):
            notes += slot.stage.notes(_meters(slot, part))
        return notes


def _meters(slot: Slot, part: Pointer) -> dict[str, float]:
    """Each is one float, which may be read while the audio thread writes it."""
    return dict(zip(slot.stage.METERS, part.meters, strict=False))
