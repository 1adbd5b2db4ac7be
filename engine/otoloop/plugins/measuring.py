"""Measures what any stage declares: its latency and its peak gain."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from otoloop.core.kernel import HOP
from otoloop.plugins.trials import Signal, StageTrial

LEVELS_DBFS = (-80, -45, -10)
GAIN_TOLERANCE_DB = 0.5


@dataclass(frozen=True)
class Measured:
    latency: int
    peak_gain_db: float
    peak_hz: float
    peak_dbfs: float


def measure(trial: StageTrial, seconds: float = 0.5) -> Measured:
    """Noise gives the response at each level. Tones then give the gain where that is highest.
    Each sound lasts at least `seconds`."""
    period = 1 << (int(trial.rate_hz * seconds / 2) - 1).bit_length()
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
    trial: StageTrial, unprompted: Signal, amplitude: float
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
    """Where the strongest path's impulse response peaks. A minimum-phase filter's own rise is not
    latency, so a recursive filter has none. If output and input are unalike, the onset counts."""
    paths = response.reshape(-1, response.shape[-1])
    path = paths[np.sum(np.abs(paths) ** 2, axis=1).argmax()]
    if not path.any():
        return onset
    cepstrum = np.fft.irfft(np.log(np.maximum(np.abs(path), 1e-7 * np.abs(path).max())))
    half = len(cepstrum) // 2
    cepstrum[1:half] *= 2
    cepstrum[half + 1 :] = 0
    likeness = np.abs(np.fft.irfft(path * np.exp(np.fft.rfft(cepstrum)).conj()))
    is_clear = likeness.max() > 0.25 * np.mean(np.abs(path) ** 2)  # a part may be moved or made
    excess = int(likeness.argmax())
    if not is_clear or excess >= len(likeness) - HOP:
        return onset
    return excess if excess <= onset + 1 else int(np.abs(np.fft.irfft(path)).argmax())


def _tone_gain_db(
    trial: StageTrial,
    unprompted: Signal,
    amplitude: float,
    cycles: float,
    phases: NDArray[np.float64],
) -> float:
    """The loudest stretch out over the loudest in, wherever in frequency the stage puts it."""
    n = np.arange(unprompted.shape[1])
    fade = np.sin(np.pi / 2 * np.minimum(4 * n / len(n), 1)) ** 2
    tone = amplitude * fade * np.cos(2 * np.pi * cycles * n + phases[:, None])
    out = trial.run(tone) - unprompted
    stretch = 1 << (trial.rate_hz // 32).bit_length()
    return float(10 * np.log10(_loudest(out, stretch) / _loudest(tone, stretch) + 1e-30))


def _loudest(sound: NDArray[np.floating], stretch: int) -> float:
    return float(np.max(sound.astype(float).reshape(-1, stretch) ** 2 @ np.hanning(stretch)))
