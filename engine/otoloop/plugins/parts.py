"""A user's file as the engine sees it: a `Stage` class, or a canceller."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, create_model

from otoloop.config import Config
from otoloop.config.canceller import OWN_KEYS
from otoloop.config.steps import StageStep
from otoloop.core.chain import plan_slots
from otoloop.core.kernel import Pointer
from otoloop.core.stage import Declaration, Setup, Stage
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.plugins.building import build, describe, read_source
from otoloop.plugins.loading import Code
from otoloop.plugins.source import Source, Target
from otoloop.settings import Settings, validated


class FileStage(Stage):
    SOURCE: ClassVar[Source]

    def declare(self, setup: Setup) -> Declaration:
        code, values = self._code(setup)
        declared = code.declare(values)
        if not declared.peak_gain_db < np.inf:
            raise OtoloopError(f"{self.SOURCE.name} gives no peak_gain_db for {self}.")
        return Declaration(*declared)

    def create(self, setup: Setup) -> Pointer:
        code, values = self._code(setup)
        return code.stage(values)

    def _code(self, setup: Setup) -> tuple[Code, list[float]]:
        return _built(self.SOURCE, self, setup.config, setup.inputs)


def stage_type(path: PathLike) -> type[Stage]:
    """Of the file as it is now. The same content gives the same class."""
    return _model(read_source(path), "stage")  # type: ignore[return-value]


def create_canceller(config: Config, start: NDArray[np.float32] | None = None) -> Pointer:
    """An `oto_canceller` from the rule's file as it is now. `start` is a first filter."""
    settings, source = config.canceller, read_source(config.canceller.rule)
    options = validated(_model(source, "canceller"), settings.options, source.name)
    code, values = _built(source, options, config, config.microphones, settings.taps)
    return code.canceller(values, start)


def check_file(path: PathLike, config: Config, kind: str) -> None:
    """Compile and check `path` wherever `config` names a file of that name, or raise. The work is a
    child's, so any thread may wait for it; a change to that content then takes no time."""
    name = Path(path).name
    if kind == "canceller":
        create_canceller(config.updated({"canceller.rule": str(path)}))
        return
    steps = [
        step.model_copy(update={"stage": str(path)}) if Path(step.stage).name == name else step
        for step in config.stages
    ]
    plan_slots(config.model_copy(update={"stages": tuple(steps)}))


@cache
def _model(source: Source, kind: str) -> type[Settings]:
    """The file's parameters and settings as fields. Only those typed `float` are parameters."""
    description = describe(source)
    if description.kind != kind:
        raise OtoloopError(f"{source.name} is a {description.kind}, not a {kind}.")
    fields: dict[str, Any] = {
        name: (float, _field(p)) for name, p in description.parameters.items()
    }
    for name, setting in description.settings.items():
        of = type(setting["default"])
        fields[name] = (float | int if of is float else of, _field(setting))
    base, keys = (FileStage, StageStep.model_fields) if kind == "stage" else (Settings, OWN_KEYS)
    for name in fields:
        if name in keys or name in dir(base) or name.startswith(("_", "model_")):
            raise OtoloopError(f"{source.name}: the name '{name}' is taken. Choose another.")
        if not name.isidentifier():
            raise OtoloopError(f"{source.name}: '{name}' may have only letters, digits and _.")
    constants = {"SOURCE": source, "METERS": tuple(description.meters)}
    fields |= {name: (ClassVar, value) for name, value in constants.items()}
    return cast(type[Settings], create_model(Path(source.name).stem, __base__=base, **fields))


def _field(declared: Mapping[str, Any]) -> Any:
    return Field(
        declared["default"],
        ge=declared["low"],
        le=declared["high"],
        description=str(declared["help"]),
        json_schema_extra={"unit": str(declared["unit"])},
    )


def _built(
    source: Source, options: Settings, config: Config, inputs: int, taps: int = 0
) -> tuple[Code, list[float]]:
    """The code for these settings, and the parameters' values."""
    description = describe(source)
    settings = tuple(
        (name, type(setting["default"])(getattr(options, name)))
        for name, setting in description.settings.items()
    )
    code = build(source, Target(config.rate_hz, config.ears, inputs, taps, settings))
    return code, [float(getattr(options, name)) for name in description.parameters]
