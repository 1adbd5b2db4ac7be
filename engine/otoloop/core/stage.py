"""What a stage is to Python: its settings, what it declares, and how the kernel's part is made."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config import Config
from otoloop.core.kernel import Pointer, ffi, lib, owned, vector_target
from otoloop.settings import Settings

UNITS = {"_db_spl": "dB SPL", "_dbfs": "dBFS", "_db": "dB", "_hz": "Hz", "_ms": "ms", "_deg": "°"}


@dataclass(frozen=True)
class Setup:
    """A stage's place in an aid."""

    config: Config
    inputs: int  # the channels of one ear that reach it

    @property
    def rate_hz(self) -> int:
        return self.config.rate_hz

    @property
    def ears(self) -> int:
        return self.config.ears


@dataclass(frozen=True)
class Declaration:
    inputs: int  # it takes this many of an ear's channels, from the front one on
    outputs: int
    latency: int = 0  # in samples
    peak_gain_db: float | tuple[float, ...] = 0  # at any frequency and level; for all ears or each

    def peak_db(self, ear: int) -> float:
        return self.peak_gain_db[ear] if isinstance(self.peak_gain_db, tuple) else self.peak_gain_db


@dataclass(frozen=True)
class Parameter:
    """All that it takes to make a slider."""

    value: float
    low: float | None
    high: float | None
    unit: str
    help: str


class Stage(Settings):
    """Its float fields are its parameters, whose ids count from 0 in the order written."""

    METERS: ClassVar[tuple[str, ...]] = ()

    def declare(self, setup: Setup) -> Declaration:
        raise NotImplementedError

    def table(self, setup: Setup) -> ArrayLike:
        """Whatever numbers the kernel's part needs besides the parameters."""
        return ()

    def response_db(self, setup: Setup, ear: int, frequencies_hz: ArrayLike) -> NDArray[np.float64]:
        """The most that it gives at each frequency."""
        return np.full(np.shape(frequencies_hz), self.declare(setup).peak_db(ear), float)

    def band_shapes(self, setup: Setup, ear: int, frequencies_hz: ArrayLike) -> NDArray[np.float64]:
        """Only the compressor has these: [band, frequency], what 1 dB in each band gives."""
        return np.zeros(0)

    def notes(self, meters: Mapping[str, float]) -> list[str]:
        """What the meters say that a user should be told."""
        return []

    def create(self, setup: Setup) -> Pointer:
        """An `oto_stage`. For stages/NAME.py it comes from `oto_NAME_create` in NAME.c."""
        create = getattr(lib, f"oto_{type(self).__module__.split('.')[2]}_create")
        fields, table = self.kernel_setup(setup)
        return owned(create(fields), needs=(fields, table))

    def kernel_setup(self, setup: Setup) -> tuple[Pointer, Pointer]:
        """An `oto_stage_setup`, and its table, which must be kept for as long as the stage."""
        declared = self.declare(setup)
        table = ffi.from_buffer("float[]", np.ascontiguousarray(self.table(setup), np.float32))
        fields = {
            "vector": vector_target(setup.config.vector),
            "rate_hz": setup.rate_hz,
            "ears": setup.ears,
            "inputs": declared.inputs,
            "outputs": declared.outputs,
            "latency": declared.latency,
            "parameters": [parameter.value for parameter in self.parameters().values()],
            "table": table,
            "table_length": len(table),
        }
        return ffi.new("oto_stage_setup *", fields), table

    def parameters(self) -> dict[str, Parameter]:
        found = {}
        for name, field in type(self).model_fields.items():
            if field.annotation is float:
                low, high = (
                    next(
                        (getattr(m, b) for m in field.metadata for b in pair if hasattr(m, b)), None
                    )
                    for pair in (("ge", "gt"), ("le", "lt"))
                )
                extra = field.json_schema_extra if isinstance(field.json_schema_extra, dict) else {}
                unit = extra.get("unit") or next((UNITS[e] for e in UNITS if name.endswith(e)), "")
                value = float(getattr(self, name))
                found[name] = Parameter(value, low, high, str(unit), field.description or "")
        return found
