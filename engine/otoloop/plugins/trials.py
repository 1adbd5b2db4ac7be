"""Runs any stage or canceller offline, as the engine would call it."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from otoloop.core.kernel import HOP, Pointer, ffi, lib

Signal = NDArray[np.float32]
Counts = NDArray[np.intc]


class FailedError(Exception):
    """The part failed, or gave NaN, in the call for samples [at, at + count). `again` runs a new
    one up to there, and returns it with the arguments of that call."""

    def __init__(self, at: int, again: Callable[[], tuple[Pointer, Signal, Signal]]) -> None:
        self.at, self.again = at, again


def whole_hops(frames: int) -> Counts:
    return np.full(frames // HOP, HOP, np.intc)


def uneven_blocks(frames: int) -> Counts:
    """Calls of every length from 1 to a hop."""
    cuts = np.cumsum(np.random.default_rng(0).integers(1, 2 * HOP, frames))
    cuts = np.union1d(cuts[cuts < frames], np.arange(0, frames + 1, HOP))
    return np.diff(cuts).astype(np.intc)


def floats(signal: Signal) -> Pointer:
    return ffi.from_buffer("float[]", signal)


@dataclass
class StageTrial:
    """A stage at fixed settings. `create` makes a new one for each run; channels count all ears."""

    create: Callable[[], Pointer]
    rate_hz: int
    inputs: int
    outputs: int

    def run(self, sound: NDArray[np.floating], counts: Counts | None = None) -> Signal:
        """`sound` is [channel, sample], in whole hops."""
        samples = np.ascontiguousarray(sound, np.float32)
        calls = whole_hops(samples.shape[1]) if counts is None else counts
        out, done = self._run(self.create(), samples, calls)
        if done == len(calls):
            return out
        at = int(calls[:done].sum())

        def again() -> tuple[Pointer, Signal, Signal]:
            self._run(stage := self.create(), samples, calls[:done])
            block = slice(at, at + calls[done])
            return stage, samples[:, block].copy(), np.zeros_like(out[:, block])

        raise FailedError(at, again)

    def hop_times_s(self, sound: Signal) -> NDArray[np.float64]:
        """The processor time of each hop."""
        stage, one, times = self.create(), whole_hops(HOP), []
        for hop in np.ascontiguousarray(sound.reshape(self.inputs, -1, HOP).swapaxes(0, 1)):
            began = time.thread_time()
            self._run(stage, hop, one)
            times.append(time.thread_time() - began)
        return np.array(times)

    def _run(self, stage: Pointer, sound: Signal, counts: Counts) -> tuple[Signal, int]:
        out = np.zeros((self.outputs, sound.shape[1]), np.float32)
        signals = floats(sound), self.inputs, floats(out), self.outputs, sound.shape[1]
        return out, lib.oto_try_stage(
            stage, *signals, ffi.from_buffer("int[]", counts), len(counts)
        )


@dataclass
class CancellerTrial:
    """An open loop: noise is played, and comes back through a short path."""

    create: Callable[[], Pointer]
    played: Signal

    def __post_init__(self) -> None:
        self.frames = len(self.played)
        self.played = np.pad(self.played, (lib.OTO_HISTORY, HOP))
        self.mic = 0.1 * np.roll(self.played, 2) + 0.03 * np.roll(self.played, 999)

    def run(self, counts: Counts, adapting: bool = True) -> Signal:
        out = np.zeros_like(self.mic)
        canceller = self.create()
        done = self._call(canceller, self._span(out, adapting), counts)
        if done == len(counts):
            return out[None, lib.OTO_HISTORY : lib.OTO_HISTORY + self.frames]
        at = int(counts[:done].sum())

        def again() -> tuple[Pointer, Signal, Signal]:
            self._call(fresh := self.create(), self._span(out, adapting), counts[:done])
            now = np.arange(counts[done]) + at + lib.OTO_HISTORY
            rows = sliding_window_view(self.played, fresh.length)[now - fresh.length + 1, ::-1]
            return fresh, rows.copy(), self.mic[now]

        raise FailedError(at, again)

    def hop_times_s(self) -> NDArray[np.float64]:
        out, one, times = np.zeros_like(self.mic), whole_hops(HOP), []
        canceller, span = self.create(), self._span(out, True)
        for _ in range(self.frames // HOP):
            began = time.thread_time()
            self._call(canceller, span, one)
            times.append(time.thread_time() - began)
        return np.array(times)

    def _span(self, out: Signal, adapting: bool) -> Pointer:
        signals = {"reference": self.played, "mic": self.mic, "cancelled": out}
        starts = {name: floats(signal) + lib.OTO_HISTORY for name, signal in signals.items()}
        return ffi.new("oto_span *", starts | {"loop": 128, "gain": 1, "adapting": adapting})

    def _call(self, canceller: Pointer, span: Pointer, counts: Counts) -> int:
        calls = ffi.from_buffer("int[]", counts)
        return int(lib.oto_try_canceller(canceller, span, calls, len(counts)))
