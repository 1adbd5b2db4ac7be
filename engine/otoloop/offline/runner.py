"""Run one post-processor, on arrays or on files."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, protect_inputs, replacing
from otoloop.offline.pieces import stream
from otoloop.offline.processor import PostProcessor, Progress, no_progress
from otoloop.offline.registry import Method, create
from otoloop.offline.signals import from_array, from_file
from otoloop.sound import Samples, create_sound

PICTURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")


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
) -> Written:
    """Apply a method to a file of any length, and write `out/PREFIXNAME.wav` for each signal."""
    processor = _processor(method, options or {}, len(guides))
    recording, aligned = from_file(sound), [from_file(guide) for guide in guides]
    files = {name: Path(out) / f"{prefix}{name}.wav" for name in processor.names()}
    check_picture(picture)
    protect_inputs(files.values(), [sound, *guides, *processor.options.files()])
    with ExitStack() as stack:
        partials = [stack.enter_context(replacing(path)) for path in files.values()]
        writers: list[Any] = []
        for stretch in stream(processor, recording, aligned, progress):
            for partial, samples in list(zip(partials, stretch, strict=True))[len(writers) :]:
                shape = recording.frames, samples.shape[1]
                writers.append(stack.enter_context(create_sound(partial, recording.rate_hz, shape)))
            for writer, samples in zip(writers, stretch, strict=True):
                writer.write(samples)
    if picture is not None:
        from otoloop.offline.spectrograms import draw_spectrograms
        from otoloop.pictures import save_figure

        save_figure(processor.draw() or draw_spectrograms([sound, *files.values()]), picture)
    return Written(files, processor.report())


def check_picture(picture: PathLike | None) -> None:
    """Refuse a picture's name before the work, not after it."""
    if picture is not None and Path(picture).suffix.lower() not in PICTURE_SUFFIXES:
        raise OtoloopError(f"{picture}: a picture's name ends in {', '.join(PICTURE_SUFFIXES)}.")


def _processor(
    method: Method | PostProcessor[Any], options: Mapping[str, Any], guide_count: int
) -> PostProcessor[Any]:
    if not isinstance(method, PostProcessor):
        return create(method, options, guide_count)
    if options or guide_count != method.guide_count:
        raise OtoloopError("A PostProcessor object already has its options and guide count.")
    return method
