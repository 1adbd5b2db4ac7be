"""Runs any stage offline, and measures what it declares: its latency and its peak gain."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from otoloop.core.kernel import HOP, Pointer, ffi, lib

Signal = NDArray[np.float32]
Counts = NDArray[np.intc]
LEVELS_DBFS = (-80, -45, -10)
GAIN_TOLERANCE_DB = 0.5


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
class Trial:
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


@dataclass(frozen=True)
class Measured:
    latency: int
    peak_gain_db: float
    peak_hz: float
    peak_dbfs: float


def measure(trial: Trial) -> Measured:
    """Noise gives the response at each level. Tones then give the gain where that is highest."""
    period = 1 << (trial.rate_hz // 4 - 1).bit_length()
    unprompted = trial.run(np.zeros((trial.inputs, 2 * period)))  # a masker's own sound is no gain
    latencies, gains = [], []
    for level_dbfs in LEVELS_DBFS:
        amplitude = 10 ** (level_dbfs / 20)
        response, onset = _response(trial, unprompted, amplitude)
        latencies.append(_latency(response, onset))
        reach = np.abs(response).sum(axis=1)  # with all inputs in the worst phases
        for bin_ in {int(reach.max(axis=0).argmax()), round(1000 * period / trial.rate_hz)}:
            phases = -np.angle(response[reach[:, bin_].argmax(), :, bin_])
            gain_db = _tone_gain_db(trial, unprompted, amplitude, bin_ / period, phases)
            gains.append((gain_db, bin_ * trial.rate_hz / period, level_dbfs))
    return Measured(max(latencies), *max(gains))


def _response(
    trial: Trial, unprompted: Signal, amplitude: float
) -> tuple[NDArray[np.complex128], int]:
    """[output, input, bin] from a flat noise's second period, and the first sample to answer."""
    period = unprompted.shape[1] // 2
    spectrum = np.exp(2j * np.pi * np.random.default_rng(1).random(period // 2 + 1))
    spectrum[[0, -1]] = 1
    spectrum *= amplitude * np.sqrt(period) / 4  # its peaks are near `amplitude`
    noise = np.tile(np.fft.irfft(spectrum), 2)
    outs = [trial.run(np.outer(only, noise)) - unprompted for only in np.eye(trial.inputs)]
    answers = np.stack(outs, axis=1).astype(float)
    onset = int(answers.any(axis=(0, 1)).argmax())
    return np.fft.rfft(answers[..., period:]) / spectrum, onset


def _latency(response: NDArray[np.complex128], onset: int) -> int:
    """The strongest path's delay beyond that of its minimum-phase equivalent. So a recursive filter
    has none. Where the output does not resemble the input, only the onset counts."""
    paths = response.reshape(-1, response.shape[-1])
    path = paths[np.sum(np.abs(paths) ** 2, axis=1).argmax()]
    if not path.any():
        return onset
    cepstrum = np.fft.irfft(np.log(np.maximum(np.abs(path), 1e-7 * np.abs(path).max())))
    half = len(cepstrum) // 2
    cepstrum[1:half] *= 2
    cepstrum[half + 1 :] = 0
    likeness = np.abs(np.fft.irfft(path * np.exp(np.fft.rfft(cepstrum)).conj()))
    is_clear = likeness.max() > 0.5 * np.mean(np.abs(path) ** 2)
    lag = int(likeness.argmax())
    return lag if is_clear and lag < len(likeness) - HOP else onset


def _tone_gain_db(
    trial: Trial, unprompted: Signal, amplitude: float, cycles: float, phases: NDArray[np.float64]
) -> float:
    """The loudest stretch out over the loudest in, wherever in frequency the stage puts it."""
    n = np.arange(unprompted.shape[1])
    fade = np.sin(np.pi / 2 * np.minimum(4 * n / len(n), 1)) ** 2
    tone = amplitude * fade * np.cos(2 * np.pi * cycles * n + phases[:, None])
    out = trial.run(tone) - unprompted
    return float(10 * np.log10(_loudest(out) / _loudest(tone) + 1e-30))


def _loudest(sound: NDArray[np.floating]) -> float:
    stretches = sound.astype(float).reshape(len(sound), 16, -1) ** 2
    return float(np.max(stretches @ np.hanning(stretches.shape[-1])))
