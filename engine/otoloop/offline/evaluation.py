"""Score estimated sounds against their references, from files of any length."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.metrics.hasqi import AUDIBLE, hasqi
from otoloop.metrics.separation import BLOCK, stream_scores
from otoloop.offline.processor import Progress, no_progress
from otoloop.offline.signals import Signal, fitted, from_file
from otoloop.offline.stft import Array

LENGTH_SLACK_S = 0.25
STRETCH = 64 * BLOCK
HASQI_STRETCH_S, HASQI_STRETCHES = 10.0, 3


def evaluate(
    references: Sequence[PathLike],
    estimates: Sequence[PathLike],
    *,
    permute: bool = True,
    with_hasqi: bool = False,
    progress: Progress = no_progress,
) -> list[dict[str, Any]]:
    """One row of scores for each reference. Several channels are scored as a source's image."""
    if len(references) != len(estimates) or not references:
        raise OtoloopError(
            f"Give one estimate for each reference, not {len(estimates)} for {len(references)}."
        )
    wanted, got = [from_file(x) for x in references], [from_file(x) for x in estimates]
    first = wanted[0]
    for signal in wanted + got:
        if (
            signal.channels != first.channels
            or abs(signal.seconds - first.seconds) > LENGTH_SLACK_S
        ):
            raise OtoloopError(f"{_sizes(signal)}, but {_sizes(first)}. They must line up.")
    rate_hz = min(signal.rate_hz for signal in wanted)
    scores = stream_scores(_stretches(wanted, got, rate_hz, progress), first.channels > 1, permute)
    rows = []
    for index, reference in enumerate(wanted):
        estimate = got[scores.order[index]]
        rows.append(
            {
                "reference": reference.name,
                "estimate": estimate.name,
                "sdr_db": float(scores.sdr[index]),
                "sir_db": float(scores.sir[index]) if len(wanted) > 1 else None,
                "sar_db": float(scores.sar[index]),
                "si_sdr_db": float(scores.si_sdr[index]),
                "hasqi": _hasqi(reference, estimate) if with_hasqi else None,
            }
        )
    return rows


def _sizes(signal: Signal) -> str:
    return f"{signal.name} has {signal.channels} channel(s) and {signal.seconds:.2f} s"


def _stretches(
    wanted: list[Signal], got: list[Signal], rate_hz: int, progress: Progress
) -> Iterator[tuple[Array, Array]]:
    frames = min(round(signal.seconds * rate_hz) for signal in wanted + got) or 1
    for start in range(0, frames, STRETCH):
        stop = min(start + STRETCH, frames)
        both = np.array([_aligned(signal, start, stop, rate_hz) for signal in wanted + got])
        yield both[: len(wanted)], both[len(wanted) :]
        progress(stop / frames)


def _aligned(signal: Signal, start: int, stop: int, rate_hz: int) -> Array:
    """Frames counted at `rate_hz`. Reading from a whole second keeps two rates exactly in step."""
    first_s, last_s = max(0, start // rate_hz - 1), stop // rate_hz + 2
    samples = signal.read(first_s * signal.rate_hz, last_s * signal.rate_hz, rate_hz)
    return fitted(samples[start - first_s * rate_hz :], stop - start)


def _hasqi(reference: Signal, estimate: Signal) -> float | None:
    """The mean over channels and a few stretches, since its ear model is slow."""
    rate_hz = reference.rate_hz
    length = min(reference.frames, round(HASQI_STRETCH_S * rate_hz))
    count = min(HASQI_STRETCHES, -(-reference.frames // length))
    pairs: list[tuple[Array, Array]] = []
    for start in np.linspace(0, reference.frames - length, count).astype(int):
        wanted, got = (_aligned(x, start, start + length, rate_hz).T for x in (reference, estimate))
        pairs += zip(wanted, got, strict=True)
    loudest = max(a.std() for a, _ in pairs)
    scores = [hasqi(a, b, rate_hz) for a, b in pairs if a.std()]
    intrusions = [0.0 for a, b in pairs if not a.std() and b.std() > AUDIBLE * loudest]
    return float(np.mean(scores + intrusions)) if scores else None
