"""Run a post-processor over a recording in overlapping pieces, so that memory stays bounded."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import Any

import numpy as np

from otoloop.errors import OtoloopError
from otoloop.offline.processor import Piece, Plan, PostProcessor, Progress, no_progress
from otoloop.offline.signals import Signal, fitted
from otoloop.offline.threads import in_threads, threads_for
from otoloop.sound import Samples, resample

GUIDE_SLACK_S = 0.25
SHARE_BLOCK_S = 0.016


def stream(
    processor: PostProcessor[Any],
    recording: Signal,
    guides: Sequence[Signal],
    progress: Progress,
    plan: Plan | None = None,
) -> Iterator[list[Samples]]:
    """Yield the output signals, a finished stretch at a time, at the recording's rate."""
    for guide in guides:
        if abs(guide.seconds - recording.seconds) > GUIDE_SLACK_S:
            raise OtoloopError(
                f"{guide.name} lasts {guide.seconds:.2f} s but {recording.name} lasts "
                f"{recording.seconds:.2f} s. A guide must line up with the recording."
            )
    plan = plan or processor.plan(recording)
    rate_hz = plan.rate_hz or recording.rate_hz
    to_working = rate_hz / recording.rate_hz
    spans, overlap = spans_of(recording, plan)
    at_once = plan.independent and threads_for(len(spans)) > 1

    def processed(index: int) -> list[Samples]:
        start, stop = spans[index]
        original = recording.read(start, stop)
        samples = resample(original, recording.rate_hz, rate_hz)
        times_s = start / recording.rate_hz, stop / recording.rate_hz
        piece = Piece(
            samples,
            rate_hz,
            [fitted(_between(guide, *times_s, rate_hz), len(samples)) for guide in guides],
            start=round(start * to_working),
            overlap=round(overlap * to_working) if index else 0,
            progress=no_progress if at_once else part_of(progress, index, len(spans)),
        )
        outputs = _checked(processor, piece)
        restored = [
            fitted(resample(output, rate_hz, recording.rate_hz), len(original))
            for output in outputs
        ]
        has_high_band = rate_hz != recording.rate_hz and plan.high_band != "dropped"
        if has_high_band and all(x.shape == samples.shape for x in outputs):
            kept = fitted(resample(samples, rate_hz, recording.rate_hz), len(original))
            first = -1 if plan.high_band == "last" else 0
            _share_high_band(original - kept, outputs[first:], restored[first:], rate_hz)
        return restored

    pieces = (
        in_threads(processed, range(len(spans))) if at_once else map(processed, range(len(spans)))
    )
    for done, outputs in enumerate(cross_faded(spans, overlap, pieces), 1):
        progress(done / len(spans))
        yield outputs


def cross_faded(
    spans: Sequence[tuple[int, int]],
    overlap: int,
    pieces: Iterable[list[Samples]],
) -> Iterator[list[Samples]]:
    """Yield the finished part of each span's signals."""
    fade_in = _fade_in(overlap)
    tails: list[Samples] = []
    for index, ((start, stop), outputs) in enumerate(zip(spans, pieces, strict=True)):
        for output, tail in zip(outputs, tails, strict=False):
            output[:overlap] = tail + fade_in * (output[:overlap] - tail)
        done = stop - start - (overlap if index + 1 < len(spans) else 0)
        tails = [output[done:] for output in outputs]
        yield [output[:done] for output in outputs]


def part_of(progress: Progress, index: int, count: int) -> Progress:
    """The progress of one of `count` equal parts of a job."""
    return lambda fraction: progress((index + fraction) / count)


def spans_of(recording: Signal, plan: Plan) -> tuple[list[tuple[int, int]], int]:
    """Equal pieces, so that the last is never too short to learn from."""
    longest = max(3, round(min(plan.piece_s, recording.seconds + 1) * recording.rate_hz))
    if recording.frames <= longest:
        return [(0, recording.frames)], 0
    overlap = min(round(plan.overlap_s * recording.rate_hz), longest // 3)
    count = ceil((recording.frames - overlap) / (longest - overlap))
    starts = [index * (recording.frames - overlap) // count for index in range(count + 1)]
    return [(starts[index], starts[index + 1] + overlap) for index in range(count)], overlap


def _fade_in(frames: int) -> Samples:
    angles = (np.arange(frames, dtype=np.float32)[:, None] + 0.5) * (np.pi / 2 / max(frames, 1))
    return np.asarray(np.sin(angles) ** 2, dtype=np.float32)


def _between(signal: Signal, start_s: float, stop_s: float, rate_hz: int) -> Samples:
    return signal.read(round(start_s * signal.rate_hz), round(stop_s * signal.rate_hz), rate_hz)


def _checked(processor: PostProcessor[Any], piece: Piece) -> list[Samples]:
    outputs = [np.array(output, dtype=np.float32) for output in processor.process(piece)]
    label, frames = type(processor).__name__, len(piece.samples)
    if len(outputs) != len(processor.names()) or any(x.shape[:1] != (frames,) for x in outputs):
        raise OtoloopError(f"{label} must return one signal a name, as long as its input.")
    if not all(np.isfinite(output).all() for output in outputs):
        raise OtoloopError(f"{label} gave samples that are NaN or infinite.")
    return [output.reshape(frames, -1) for output in outputs]


def _share_high_band(
    high_band: Samples, outputs: list[Samples], restored: list[Samples], rate_hz: int
) -> None:
    """Deal out the band that the method never saw, as it dealt out the top of the band it saw."""
    frames, block = len(outputs[0]), max(1, round(SHARE_BLOCK_S * rate_hz))
    starts = np.arange(0, frames, block)
    treble = [np.diff(np.pad(output, [(2, 2), (0, 0)]), 4, axis=0) for output in outputs]
    levels = np.sqrt([np.add.reduceat((x * x).sum(axis=1), starts) for x in treble]) + 1e-20
    positions = np.linspace(0, frames, len(high_band))
    for output, share in zip(restored, levels / levels.sum(axis=0), strict=True):
        output += np.interp(positions, starts + block / 2, share)[:, None] * high_band
