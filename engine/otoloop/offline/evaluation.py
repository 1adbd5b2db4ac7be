"""Score estimated sounds against their references, from files of any length."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from otoloop.config.fitting import SIDES
from otoloop.errors import OtoloopError
from otoloop.files import PathLike
from otoloop.metrics.listener import Audiogram
from otoloop.metrics.scores import (
    AUDIBLE,
    NORMAL,
    SCORES,
    TALKING_DB_SPL,
    Scores,
    Thresholds,
    named,
    require,
    score,
)
from otoloop.metrics.separation import BLOCK, stream_scores
from otoloop.offline.processor import Progress, no_progress
from otoloop.offline.signals import Signal, fitted, from_file
from otoloop.offline.stft import Array
from otoloop.sound import Samples
from otoloop.units import from_db, power_to_db

LENGTH_SLACK_S = 0.25
STRETCH = 64 * BLOCK
SCORED_STRETCH_S, SCORED_STRETCHES = 10.0, 3  # the ear model is slow


def evaluate(
    references: Sequence[PathLike],
    estimates: Sequence[PathLike],
    *,
    permute: bool = True,
    with_hasqi: bool = False,
    scores: str | Sequence[str] = (),
    audiogram: Audiogram | None = None,
    db_spl: float | None = None,
    full_scale_db_spl: float | None = None,
    progress: Progress = no_progress,
) -> list[dict[str, Any]]:
    """One row of scores for each reference. Several channels are scored as a source's image,
    and a mono reference stands for each of them.

    `scores` are for `audiogram`, as in {"left": {500: 30, ...}}, with the reference at `db_spl`.
    The estimate is on the reference's scale, unless its RMS of 1 is `full_scale_db_spl`.
    """
    names = named([*named(scores), *["hasqi"] * with_hasqi])
    require(names)
    for level in (db_spl, full_scale_db_spl):
        if level is not None and not 0 <= level <= 180:
            raise OtoloopError(f"A level is from 0 to 180 dB SPL, not {level:g}.")
    if len(references) != len(estimates) or not references:
        raise OtoloopError(
            f"Give one estimate for each reference, not {len(estimates)} for {len(references)}."
        )
    wanted, got = [from_file(x) for x in references], [from_file(x) for x in estimates]
    first = got[0]
    wanted = [_widened(x, first.channels) for x in wanted]
    for signal in wanted + got:
        if (
            signal.channels != first.channels
            or abs(signal.seconds - first.seconds) > LENGTH_SLACK_S
        ):
            raise OtoloopError(f"{_sizes(signal)}, but {_sizes(first)}. They must line up.")
    rate_hz = min(signal.rate_hz for signal in wanted)
    found = stream_scores(_stretches(wanted, got, rate_hz, progress), first.channels > 1, permute)
    rows = []
    for index, reference in enumerate(wanted):
        estimate = got[found.order[index]]
        rows.append(
            {
                "reference": reference.name,
                "estimate": estimate.name,
                "sdr_db": float(found.sdr[index]),
                "sir_db": float(found.sir[index]) if len(wanted) > 1 else None,
                "sar_db": float(found.sar[index]),
                "si_sdr_db": float(found.si_sdr[index]),
                **dict.fromkeys(SCORES),
                **_scores(names, reference, estimate, audiogram, db_spl, full_scale_db_spl),
            }
        )
    return rows


def _widened(signal: Signal, channels: int) -> Signal:
    def read(start: int, stop: int) -> Samples:
        return signal.read(start, stop).repeat(channels, axis=1)

    is_narrow = signal.channels == 1 < channels
    return (
        Signal(signal.name, signal.frames, channels, signal.rate_hz, read) if is_narrow else signal
    )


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


def _scores(
    names: Sequence[str],
    reference: Signal,
    estimate: Signal,
    audiogram: Audiogram | None,
    db_spl: float | None,
    estimate_db_spl: float | None,
) -> dict[str, Any]:
    """The mean over channels or, with an audiogram, the better ear's; and `ears`, with each."""
    if not names:
        return {}
    pairs = scored_stretches(reference, estimate)
    if audiogram and estimate.channels > 2:
        raise OtoloopError(f"{_sizes(estimate)}, but a listener has two ears.")
    ears = (
        [
            (SIDES.index(side) % estimate.channels, audiogram[side])
            for side in SIDES
            if side in audiogram
        ]
        if audiogram
        else [(channel, NORMAL) for channel in range(estimate.channels)]
    )
    full_scale_db_spl = None
    if audiogram or db_spl is not None or estimate_db_spl is not None:
        level_dbfs = float(power_to_db(np.mean([clean**2 for clean, _ in pairs])))
        full_scale_db_spl = (TALKING_DB_SPL if db_spl is None else db_spl) - level_dbfs
        gain = 1 if estimate_db_spl is None else from_db(estimate_db_spl - full_scale_db_spl)
        pairs = [(clean, gain * heard) for clean, heard in pairs]
    by_ear = ear_scores(names, pairs, reference.rate_hz, ears, full_scale_db_spl)
    return {**pooled(by_ear, max if audiogram else fmean), "ears": by_ear}


def scored_stretches(reference: Signal, estimate: Signal) -> list[tuple[Array, Array]]:
    """Pairs of [frame, channel] at the reference's rate, spread over the whole."""
    rate_hz = reference.rate_hz
    length = min(reference.frames, round(SCORED_STRETCH_S * rate_hz))
    count = min(SCORED_STRETCHES, -(-reference.frames // length))
    return [
        (_aligned(reference, x, x + length, rate_hz), _aligned(estimate, x, x + length, rate_hz))
        for x in np.linspace(0, reference.frames - length, count).astype(int)
    ]


def ear_scores(
    names: Sequence[str],
    pairs: list[tuple[Array, Array]],
    rate_hz: int,
    ears: Sequence[tuple[int, Thresholds]],
    full_scale_db_spl: float | None,
) -> list[Scores]:
    """For each ear's channel, the mean over the stretches. Sound where there is none scores 0."""
    audible = AUDIBLE * max(clean.std(axis=0).max() for clean, _ in pairs)

    def scored(clean: Array, heard: Array, thresholds: Thresholds) -> Scores:
        if not clean.std() and heard.std() > audible > 0:
            return dict.fromkeys(names, 0.0)
        return score(names, clean, heard, rate_hz, thresholds, full_scale_db_spl)

    return [
        pooled([scored(a[:, channel], b[:, channel], thresholds) for a, b in pairs], fmean)
        for channel, thresholds in ears
    ]


def pooled(scores: list[Scores], pool: Callable[[list[float]], float]) -> Scores:
    known = {name: [x for each in scores if (x := each[name]) is not None] for name in scores[0]}
    return {name: pool(values) if values else None for name, values in known.items()}
