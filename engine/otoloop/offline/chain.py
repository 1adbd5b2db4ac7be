"""Post-processors one after another. They hand on files, so that memory stays bounded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from otoloop.config.steps import PostStep
from otoloop.errors import OtoloopError, nearest
from otoloop.files import PathLike, existing_file
from otoloop.offline.pieces import part_of
from otoloop.offline.processor import PostProcessor, Progress, no_progress
from otoloop.offline.registry import create, label
from otoloop.offline.runner import Written, write_signals
from otoloop.outputs import Output
from otoloop.pictures import check_picture, save_figure
from otoloop.settings import validated


@dataclass(frozen=True)
class Link:
    processor: PostProcessor[Any]
    sound: Path
    guides: list[Path]
    files: dict[str, Path]


def run_chain(
    steps: Sequence[PostStep | Mapping[str, Any] | str],
    sound: PathLike,
    out: PathLike,
    progress: Progress = no_progress,
    *,
    picture: PathLike | None = None,
    overwrite: bool = False,
) -> list[Written]:
    """Apply steps, written as in a `post:` list, to a file. The steps know it as `input`."""
    typed = [
        step
        if isinstance(step, PostStep)
        else validated(PostStep, step if isinstance(step, Mapping) else {"method": step})
        for step in steps
    ]
    links = link(typed, {"input": Path(sound)}, Path(out))
    picture = check_picture(None if picture is None else Path(picture))
    return run_links(links, Path(out), progress, picture, overwrite)


def link(steps: Sequence[PostStep], sounds: Mapping[str, Path], out: Path) -> list[Link]:
    """Work out what each step reads and writes, and refuse now whatever would fail later."""
    known, links = dict(sounds), []
    latest = next(iter(sounds.values()))
    for number, step in enumerate(steps, 1):
        try:
            processor = create(step.method, step.options, len(step.guides))
            name = (step.input or "").strip().lower().removesuffix(".wav")
            if name and name not in known:
                raise OtoloopError(f"no signal is called '{step.input}'. {nearest(name, known)}")
            guides = [known.get(guide) or existing_file(guide) for guide in step.guides]
        except OtoloopError as error:
            raise OtoloopError(f"post step {number}: {error}") from None
        prefix = f"{number}-{label(step.method)}-"
        paths = {signal: out / f"{prefix}{signal}.wav" for signal in processor.names()}
        links.append(Link(processor, known.get(name, latest), guides, paths))
        known = known | paths | {path.stem: path for path in paths.values()} | dict(sounds)
        latest = next(iter(paths.values()))
    return links


def run_links(
    links: Sequence[Link], out: Path, progress: Progress, picture: Path | None, overwrite: bool
) -> list[Written]:
    files: list[Path] = []
    inputs: list[Path] = []
    for step in links:
        read = (step.sound, *step.guides, *step.processor.options.files())
        inputs += [path for path in read if path not in files]
        files += step.files.values()
    with Output(
        "post", [*files, picture], folder=out, inputs=inputs, overwrite=overwrite
    ) as output:
        drafts: dict[Path, Path] = {}
        results = []
        for index, step in enumerate(links):
            for path in {step.sound, *step.guides} & set(files) - set(drafts):
                raise OtoloopError(f"post step {index + 1}: the recording held no {path.stem}.")
            sound, *guides = (drafts.get(path, path) for path in (step.sound, *step.guides))
            targets = {name: output.draft(file) for name, file in step.files.items()}
            part = part_of(progress, index, len(links))
            made = write_signals(step.processor, sound, guides, targets, part)
            drafts |= {step.files[name]: draft for name, draft in made.items()}
            results.append(Written({x: step.files[x] for x in made}, step.processor.report()))
        if picture:
            from otoloop.offline.spectrograms import draw_spectrograms

            figure = draw_spectrograms([links[0].sound, *drafts.values()])
            save_figure(figure, output.draft(picture))
    return results
