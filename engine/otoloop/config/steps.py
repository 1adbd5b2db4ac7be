"""The steps of a configuration's two lists, `stages` and `post`."""

from pathlib import PurePath
from typing import Any, ClassVar

from pydantic import Field, field_validator, model_validator

from otoloop.settings import Settings

CODE_SUFFIXES = (".py", ".c")
COMPRESSOR = "compressor"


def names_code(value: object) -> bool:
    """Whether it is the name of a user's stage or canceller, whose file will run."""
    return isinstance(value, str) and value.strip().lower().endswith(CODE_SUFFIXES)


class _Step(Settings):
    """Written as a name alone, or as that name under `NAMED_BY` with its options beside it."""

    NAMED_BY: ClassVar[str]

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, step: Any) -> Any:
        if isinstance(step, str | PurePath):
            return {cls.NAMED_BY: str(step)}
        if not isinstance(step, dict) or not isinstance(step.get("options", {}), dict):
            return step
        own = {key: value for key, value in step.items() if key in cls.model_fields}
        others = {key: value for key, value in step.items() if key not in own}
        return own | {"options": step.get("options", {}) | others}


class PostStep(_Step):
    NAMED_BY = "method"

    method: str = Field(description="The post-processor's name.")
    input: str | None = Field(
        None, description="The signal that it takes; by default, the previous step's first."
    )
    guides: tuple[str, ...] = Field((), description="Files or earlier signals, one a source.")
    options: dict[str, Any] = Field({}, description="The method's own settings.")


class StageStep(_Step):
    NAMED_BY = "stage"

    stage: str = Field(description="A built-in stage, an entry point, or a .py or .c file.")
    name: str | None = Field(
        None, min_length=1, description="What changes and meters call it; by default, the stage."
    )
    options: dict[str, Any] = Field({}, description="The stage's own settings.")

    @field_validator("stage", mode="before")
    @classmethod
    def _as_registered(cls, stage: Any) -> Any:
        if not isinstance(stage, str | PurePath):
            return stage
        stage = str(stage).strip()
        return stage if names_code(stage) else stage.lower().replace("_", "-")

    @property
    def is_file(self) -> bool:
        return names_code(self.stage)

    @property
    def label(self) -> str:
        return self.name or (PurePath(self.stage).stem if self.is_file else self.stage)
