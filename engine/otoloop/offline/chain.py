"""Post-processors one after another. They hand on files, so that memory stays bounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otoloop.config.steps import PostStep
from otoloop.errors import OtoloopError, nearest
from otoloop.files import PathLike, existing_file, protect_inputs
from otoloop.offline.pieces import part_of
from otoloop.offline.processor import PostProcessor, Progress, no_progress
from otoloop.offline.registry import create
from otoloop.offline.runner import Written, run_file
from otoloop.settings import validated


@dataclass(frozen=True)
class Link:
    processor: PostProcessor[Any]
    sound: Path
    guides: list[Path]
    out: Path
    prefix: str


def run_chain(
    steps: Sequence[PostStep | Mapping[str, Any] | str],
    sound: PathLike,
    out: PathLike,
    progress: Progress = no_progress,
) -> list[Written]:
    """Apply steps, written as in a `post:` list, to a file. The steps know it as `input`."""
    typed = [
        step
        if isinstance(step, PostStep)
        else validated(PostStep, step if isinstance(step, Mapping) else {"method": step})
        for step in steps
    ]
    return run_links(link(typed, {"input": Path(sound)}, Path(out)), progress)


def link(steps: Sequence[PostStep], sounds: Mapping[str, Path], out: Path) -> list[Link]:
    """Work out what each step reads and writes, and refuse now whatever would fail later."""
    known, links = dict(sounds), []
    latest, given = next(iter(sounds.values())), list(sounds.values())
    written: list[Path] = []
    for number, step in enumerate(steps, 1):
        try:
            processor = create(step.method, step.options, len(step.guides))
            name = (step.input or "").strip().lower().removesuffix(".wav")
            if name and name not in known:
                raise OtoloopError(f"no signal is called '{step.input}'. {nearest(name, known)}")
            guides = [known.get(guide) or existing_file(guide) for guide in step.guides]
        except OtoloopError as error:
            raise OtoloopError(f"post step {number}: {error}") from None
        prefix = f"{number}-{step.method.strip().lower()}-"
        links.append(Link(processor, known.get(name, latest), guides, out, prefix))
        given += [path for path in guides if path not in written]
        paths = {signal: out / f"{prefix}{signal}.wav" for signal in processor.names()}
        written += paths.values()
        known = known | paths | {path.stem: path for path in paths.values()} | dict(sounds)
        latest = next(iter(paths.values()))
    protect_inputs(written, given)
    return links


def run_links(links: Sequence[Link], progress: Progress) -> list[Written]:
    return [
        run_file(
            step.processor,
            step.sound,
            step.out,
            guides=step.guides,
            prefix=step.prefix,
            progress=part_of(progress, index, len(links)),
        )
        for index, step in enumerate(links)
    ]
