"""Runs the `post:` list of a configuration. An empty list loads none of the methods."""

from collections.abc import Callable, Sequence
from pathlib import Path

from otoloop.config.steps import PostStep
from otoloop.files import PathLike

RECORDED = ("cancelled", "microphone", "receiver")


def check_post(steps: Sequence[PostStep]) -> list[str]:
    """Refuse unknown methods, bad options and missing models, before anything is recorded.

    Returns the names of the files that the steps may write.
    """
    if not steps:
        return []
    from otoloop.offline.chain import link

    links = link(steps, _recorded(Path()), Path())
    return [file.name for step in links for file in step.files.values()]


def run_post(
    steps: Sequence[PostStep], folder: PathLike, progress: Callable[[float], None] | None = None
) -> list[Path]:
    """Apply the steps to a recording's folder, from `cancelled.wav` on, and write beside it."""
    if not steps:
        return []
    from otoloop.offline.chain import link, run_links
    from otoloop.offline.processor import no_progress

    links = link(steps, _recorded(Path(folder)), Path(folder))
    results = run_links(links, Path(folder), progress or no_progress, None, overwrite=False)
    return [path for result in results for path in result.files.values()]


def _recorded(folder: Path) -> dict[str, Path]:
    return {name: folder / f"{name}.wav" for name in RECORDED}
