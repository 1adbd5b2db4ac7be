"""The `post:` list of a configuration. Every load imports this, so the top stays light."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, model_validator

from otoloop.files import PathLike
from otoloop.settings import Settings

RECORDED = ("cancelled", "microphone", "receiver")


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


def check_post(steps: Sequence[PostStep]) -> None:
    """Refuse unknown methods, bad options and missing models, before anything is recorded."""
    if steps:
        from otoloop.offline.chain import link

        link(steps, _recorded(Path()), Path())


def run_post(
    steps: Sequence[PostStep], folder: PathLike, progress: Callable[[float], None] | None = None
) -> list[Path]:
    """Apply the steps to a recording's folder, from `cancelled.wav` on, and write beside it."""
    if not steps:
        return []
    from otoloop.offline.chain import link, run_links
    from otoloop.offline.processor import no_progress

    links = link(steps, _recorded(Path(folder)), Path(folder))
    results = run_links(links, progress or no_progress)
    return [path for result in results for path in result.files.values()]


def _recorded(folder: Path) -> dict[str, Path]:
    return {name: folder / f"{name}.wav" for name in RECORDED}
