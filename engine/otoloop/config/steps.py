"""The steps of a configuration's lists."""

from typing import Any

from pydantic import Field, model_validator

from otoloop.settings import Settings


class PostStep(Settings):
    """One step: a method's name alone, or `method:` with the method's options beside it."""

    method: str = Field(description="The post-processor's name.")
    input: str | None = Field(
        None, description="The signal that it takes; by default, the previous step's first."
    )
    guides: tuple[str, ...] = Field((), description="Files or earlier signals, one a source.")
    options: dict[str, Any] = Field({}, description="The method's own settings.")

    @model_validator(mode="before")
    @classmethod
    def _gather_options(cls, step: Any) -> Any:
        if isinstance(step, str):
            return {"method": step}
        if not isinstance(step, dict) or not isinstance(step.get("options", {}), dict):
            return step
        own = {key: value for key, value in step.items() if key in cls.model_fields}
        others = {key: value for key, value in step.items() if key not in own}
        return own | {"options": step.get("options", {}) | others}
