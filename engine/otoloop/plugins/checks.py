"""What a user's compiled code must pass before it may reach an ear. This runs in the child."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray

from otoloop.core.kernel import HOP, Pointer, lib
from otoloop.plugins.loading import Code, Declared
from otoloop.plugins.measuring import GAIN_TOLERANCE_DB, measure
from otoloop.plugins.source import Description, RefusalError, Target
from otoloop.plugins.trials import (
    CancellerTrial,
    Counts,
    FailedError,
    Signal,
    StageTrial,
    uneven_blocks,
    whole_hops,
)

MAX_LOAD = 0.5  # of one core
MAX_HOP_S = 0.002
MAX_LATENCY_S = 0.1
Replay = Callable[[Pointer, Signal, Signal], None]


def check(
    code: Code,
    description: Description,
    target: Target,
    before_each_run: Callable[[], None],
    replay: Replay | None,
) -> None:
    kind = _check_stage if description.kind == "stage" else _check_canceller
    defaults = {name: float(p["default"]) for name, p in description.parameters.items()}
    for values in [defaults, *_other_values(description, defaults)]:
        changed = ", ".join(f"{k} = {v:g}" for k, v in values.items() if v != defaults[k])
        before_each_run()
        with _explained(target, replay, f"with {changed}, " if changed else ""):
            kind(code, target, list(values.values()), list(defaults.values()), before_each_run)


def _other_values(description: Description, defaults: dict[str, float]) -> list[dict[str, float]]:
    """Each parameter at its ends and its middle; then all at their ends, and a few at random."""
    ranges = {name: (p["low"], p["high"]) for name, p in description.parameters.items()}
    random = np.random.default_rng(0)
    shares = [{name: share} for name in ranges for share in (1.0, 0.0, 0.5)]
    shares += [dict.fromkeys(ranges, share) for share in (1.0, 0.0)]
    shares += [{name: random.random() for name in ranges} for _ in range(4)]
    points = [
        defaults | {k: float(np.interp(share, (0, 1), ranges[k])) for k, share in some.items()}
        for some in shares
    ]
    return [p for i, p in enumerate(points) if p != defaults and p not in points[:i]]


@contextmanager
def _explained(target: Target, replay: Replay | None, values: str) -> Iterator[None]:
    try:
        try:
            yield
        except FailedError as failure:
            when = f"after {failure.at / target.rate_hz:.3f} s of test sound, "
            values += when
            if replay is None:
                raise RefusalError("it fails, gives NaN, or leaves output unwritten.") from None
            replay(*failure.again())
            raise RefusalError("it gives NaN or infinity.") from None
    except RefusalError as refusal:
        raise RefusalError(values + refusal.reason, refusal.line) from None


def _test_sound(channels: int, rate_hz: int, seconds: float) -> Signal:
    """Silence, then noise that is moderate, at full scale and faint, then silence again."""
    steps = np.repeat([0, 0.03, 0.03, 1, 1, 1e-4, 0.03, 0], int(seconds * rate_hz / 8) // HOP * HOP)
    noise = np.random.default_rng(2).uniform(-1, 1, (channels, len(steps)))
    return np.asarray(steps * noise, np.float32)


def _check_speed(hop_times_s: Callable[[], NDArray[np.float64]], rate_hz: int, copies: int) -> None:
    """The least of up to three tries counts, which leaves out what other programs cause."""
    times = np.array(np.inf)
    for _ in range(3):
        times = np.minimum(times, copies * hop_times_s())
        load = times.mean() * rate_hz / HOP
        if load <= MAX_LOAD and times.max() <= MAX_HOP_S:
            return
    if load > MAX_LOAD:
        raise RefusalError(f"it is too slow: it takes {load:.0%} of a core, over {MAX_LOAD:.0%}.")
    raise RefusalError(
        f"it is too slow: one call takes {1000 * times.max():.1f} ms, over {1000 * MAX_HOP_S:g}."
        " Spread that work over several calls."
    )


def _check_blocks(run: Callable[[Counts], Signal], frames: int) -> None:
    whole = run(whole_hops(frames))
    if not np.array_equal(whole, run(whole_hops(frames))):
        raise RefusalError("two runs on one sound differ. Keep all that changes in the state.")
    difference = np.abs(whole - run(uneven_blocks(frames))).max(axis=0)
    if difference.any():
        raise RefusalError(
            "its output depends on the block size: with other blocks it differs from sample"
            f" {np.flatnonzero(difference)[0]} on, by up to {difference.max():.2g}."
        )


def _check_stage(
    code: Code, target: Target, values: list[float], defaults: list[float], tick: Callable[[], None]
) -> None:
    declared = code.declare(values)

    def create() -> Pointer:
        """By way of `set`, as live mode gets to these values."""
        tick()
        stage = code.stage(values)
        if not (stage.process and stage.set and stage.reset):
            raise RefusalError("start_stage must fill in process, set and reset.")
        for index, value in enumerate(values):
            stage.set(stage, index, value)
        stage.reset(stage)
        return stage

    _check_channels_and_latency(declared, code.declare(defaults), target)
    rate_hz, ears = target.rate_hz, target.ears
    trial = StageTrial(create, rate_hz, ears * declared.inputs, ears * declared.outputs)
    glimpse = _test_sound(trial.inputs, rate_hz, 0.02)
    _check_speed(lambda: trial.hop_times_s(glimpse), rate_hz, 1)
    sound = _test_sound(trial.inputs, rate_hz, 1 if values == defaults else 0.25)
    _check_blocks(lambda counts: trial.run(sound, counts), sound.shape[1])
    _check_speed(lambda: trial.hop_times_s(sound), rate_hz, 1)
    _check_set(create(), values, rate_hz)
    if not declared.peak_gain_db < np.inf:
        raise RefusalError(f"its peak_gain_db is {declared.peak_gain_db}, or raises.")
    measured = measure(trial, 2 if values == defaults else 0.5)
    if measured.latency > declared.latency:
        raise RefusalError(
            f"its latency in samples is {measured.latency}, but it declares {declared.latency}."
        )
    if measured.peak_gain_db > declared.peak_gain_db + GAIN_TOLERANCE_DB:
        raise RefusalError(
            f"its gain reaches {measured.peak_gain_db:.1f} dB, at {measured.peak_hz:.0f} Hz and"
            f" {measured.peak_dbfs:g} dBFS, but its peak_gain_db is {declared.peak_gain_db:.1f}."
        )


def _check_set(stage: Pointer, values: list[float], rate_hz: int) -> None:
    """While a parameter glides, the engine sets it before every sample."""
    for index, value in enumerate(values):
        times = []
        for _ in range(5):
            began = time.thread_time()
            for _ in range(HOP):
                stage.set(stage, index, value)
            times.append((time.thread_time() - began) / HOP)
        if min(times) > MAX_LOAD / rate_hz:
            raise RefusalError(
                f"it is too slow: a change of a parameter takes {1e6 * min(times):.0f} µs, over"
                f" {1e6 * MAX_LOAD / rate_hz:.0f}. A glide makes one before every sample."
            )


def _check_channels_and_latency(declared: Declared, by_default: Declared, target: Target) -> None:
    if declared[:3] != by_default[:3]:
        raise RefusalError("its channels or latency change. They may not follow a parameter.")
    if not 1 <= declared.inputs <= target.inputs:
        raise RefusalError(f"it takes {declared.inputs} channels an ear, but gets {target.inputs}.")
    if not 1 <= declared.outputs <= lib.OTO_MAX_MICROPHONES:
        raise RefusalError(f"its outputs must be 1 to {lib.OTO_MAX_MICROPHONES} channels an ear.")
    if not 0 <= declared.latency <= (most := int(MAX_LATENCY_S * target.rate_hz)):
        raise RefusalError(f"its latency must be 0 to {most} samples, not {declared.latency}.")


def _check_canceller(
    code: Code, target: Target, values: list[float], defaults: list[float], tick: Callable[[], None]
) -> None:
    def create() -> Pointer:
        tick()
        made = code.canceller(values)
        if not (made.cancel and made.filter and 0 < made.length <= lib.OTO_MAX_FILTER):
            raise RefusalError(
                f"it needs `cancel`, and a filter of 1 to {lib.OTO_MAX_FILTER} taps."
            )
        if made.lead != 0 or made.attenuation != 1:
            raise RefusalError("start_canceller must leave lead at 0, and set attenuation to 1.")
        return made

    rate_hz, copies = target.rate_hz, target.ears * target.inputs
    glimpse = CancellerTrial(create, _test_sound(1, rate_hz, 0.02)[0])
    _check_speed(glimpse.hop_times_s, rate_hz, copies)
    trial = CancellerTrial(create, _test_sound(1, rate_hz, 1 if values == defaults else 0.25)[0])
    # A range may reach to where the filter diverges, which the engine survives.
    with suppress(*([] if values == defaults else [FailedError])):
        _check_blocks(trial.run, trial.frames)
        trial.run(whole_hops(trial.frames), adapting=False)
    _check_speed(trial.hop_times_s, rate_hz, copies)
