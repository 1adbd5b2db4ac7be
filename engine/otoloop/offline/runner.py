"""Run one post-processor, on arrays or on files."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.offline.pieces import stream
from otoloop.offline.processor import Plan, PostProcessor, Progress, no_progress
from otoloop.offline.registry import Method, create
from otoloop.offline.signals import from_array, from_file
from otoloop.outputs import Output
from otoloop.pictures import check_picture, save_figure
from otoloop.sound import Samples, create_sound


@dataclass(frozen=True)
class Written:
    files: dict[str, Path]
    report: dict[str, Any]


def run(
    method: Method | PostProcessor[Any],
    samples: ArrayLike,
    rate_hz: int,
    *,
    guides: Sequence[ArrayLike] = (),
    progress: Progress = no_progress,
    **options: Any,
) -> dict[str, Samples]:
    """Apply a method to samples[frame] or samples[frame, channel]; return its signals by name."""
    processor = _processor(method, options, len(guides))
    recording = from_array(samples, rate_hz)
    aligned = [from_array(x, rate_hz, f"Guide {i}") for i, x in enumerate(guides, 1)]
    stretches = zip(*stream(processor, recording, aligned, progress), strict=True)
    signals = [np.concatenate(parts) for parts in stretches]
    if np.ndim(samples) == 1:
        signals = [signal[:, 0] if signal.shape[1] == 1 else signal for signal in signals]
    return dict(zip(processor.names(), signals, strict=True))


def run_file(
    method: Method | PostProcessor[Any],
    sound: PathLike,
    out: PathLike,
    options: Mapping[str, Any] | None = None,
    *,
    guides: Sequence[PathLike] = (),
    prefix: str = "",
    picture: PathLike | None = None,
    progress: Progress = no_progress,
    overwrite: bool = False,
) -> Written:
    """Apply a method to a file of any length, and write `out/PREFIXNAME.wav` for each signal."""
    processor = _processor(method, options or {}, len(guides))
    plan = processor.plan(from_file(sound))  # first, because it settles which files there are
    files = {name: Path(out) / f"{prefix}{name}.wav" for name in processor.names()}
    picture = check_picture(None if picture is None else Path(picture))
    inputs = [sound, *guides, *processor.options.files()]
    kind = next(iter(files.values())).stem  # so every method that separates is of one kind
    with Output(
        kind, [*files.values(), picture], folder=out, inputs=inputs, overwrite=overwrite
    ) as output:
        drafts = {name: output.draft(file) for name, file in files.items()}
        write_signals(processor, sound, guides, drafts, progress, plan)
        if picture:
            from otoloop.offline.spectrograms import draw_spectrograms

            figure = processor.draw() or draw_spectrograms([sound, *drafts.values()])
            save_figure(figure, output.draft(picture))
    return Written(files, processor.report())


def write_signals(
    processor: PostProcessor[Any],
    sound: PathLike,
    guides: Sequence[PathLike],
    files: Mapping[str, Path],
    progress: Progress,
    plan: Plan | None = None,
) -> dict[str, Path]:
    """Returns those of the files whose signals the recording turned out to hold."""
    recording, aligned = from_file(sound), [from_file(guide) for guide in guides]
    with ExitStack() as stack:
        writers: list[Any] = []
        for stretch in stream(processor, recording, aligned, progress, plan):
            files = {name: files[name] for name in processor.names()}
            for file, samples in list(zip(files.values(), stretch, strict=True))[len(writers) :]:
                shape = recording.frames, samples.shape[1]
                writers.append(stack.enter_context(create_sound(file, recording.rate_hz, shape)))
            for writer, samples in zip(writers, stretch, strict=True):
                writer.write(samples)
    return dict(files)


def _processor(
    method: Method | PostProcessor[Any], options: Mapping[str, Any], guide_count: int
) -> PostProcessor[Any]:
    if not isinstance(method, PostProcessor):
        return create(method, options, guide_count)
    if options or guide_count != method.guide_count:
        raise OtoloopError("A PostProcessor object already has its options and guide count.")
    return method
