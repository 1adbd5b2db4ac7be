"""What the feedback plots show, a frame at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from otoloop.console.aid import Aid
from otoloop.console.tap import Tap
from otoloop.sound import Samples
from otoloop.units import from_db, power_to_db, to_db

BINS = 129  # from 0 Hz to half the rate
PATH_MS = 6
MOST_EARS = 2
WINDOW_MS, STEP_MS = 16, 12.5


class Plots:
    """One thread at a time may ask for frames."""

    def __init__(self, aid: Aid) -> None:
        self._aid = aid
        self._tap: Tap | None = None
        self._sample: int | None = None
        self._learned: dict[int, tuple[object, Samples]] = {}  # by ear, with when it holds
        self._held = np.zeros((0, 0), np.float32)

    def frame(self) -> list[dict[str, Any]]:
        """By ear. docs/control.md describes the keys."""
        session, tap = self._aid.live(), self._aid.tap
        status, state = session.status(), session.state
        config = state.config
        hz = np.linspace(0, config.rate_hz / 2, BINS)
        spectra = self._spectra(tap, config.rate_hz, config.microphones)
        first, count = state.delays.round_trip, config.samples(PATH_MS)
        ears = []
        for ear, levels in enumerate(status.ears):
            receiver = session.routing.receivers[ear]
            true = None if self._aid.rig else self._aid.scene.true_path(receiver)
            estimate = session.feedback_estimate(ear)
            probed = session.probed_path(ear)
            # At low gain the canceller subtracts little or nothing, whatever the path.
            if np.linalg.norm(estimate) > np.linalg.norm(probed) / 2:
                source, path = "canceller", estimate
                self._learned[ear] = (tap, status.realignments), estimate
            elif (last := self._learned.get(ear)) and last[0] == (tap, status.realignments):
                source, path = "earlier", last[1]
            else:
                source, path = "probe", probed
            forward_db = state.gain_db(ear, hz) + levels.gain_db - state.gains_db[ear]
            loop = {"estimated": path}
            if true is not None:
                size = max(len(true), len(estimate))
                loop["remaining"] = _fit(true, size) - _fit(estimate, size)
            ears.append(
                {
                    "source": source,
                    "path": _rounded(_fit(path[first:], count), 5),
                    "true_path": None if true is None else _rounded(_fit(true[first:], count), 5),
                    "loop_gain_db": {
                        name: _rounded(forward_db + _response_db(taps[first:]), 1)
                        for name, taps in loop.items()
                    },
                    "microphone_dbfs": spectra[ear],
                    "receiver_dbfs": spectra[config.ears + ear],
                }
            )
        return ears

    def _spectra(self, tap: Tap, rate_hz: int, microphones: int) -> list[list[list[int]]]:
        """[signal][step][bin] since the last frame: each front microphone, then each receiver."""
        if tap is not self._tap:
            self._tap, self._sample = tap, None
        stretches = tap.since(self._sample)
        parts = [np.hstack([s.microphone[:, ::microphones], s.receiver]) for s in stretches]
        if not parts:
            return [[] for _ in range(2 * MOST_EARS)]
        sound = np.concatenate(parts if self._sample is None else [self._held, *parts])
        self._sample = stretches[-1].end
        size, step = (round(ms * rate_hz / 1000) for ms in (WINDOW_MS, STEP_MS))
        starts = np.arange(0, len(sound) - size + 1, step)
        self._held = sound[len(starts) * step :]
        window = np.hanning(size)
        pieces = sound.T[:, starts[:, None] + np.arange(size)] * window
        power = 2 * np.abs(np.fft.rfft(pieces) / window.sum()) ** 2
        bins = np.linspace(0, size // 2, BINS).astype(int)
        levels = power_to_db(np.maximum.reduceat(power, bins, axis=-1))
        return list(levels.round().astype(int).tolist())


def _fit(taps: Samples, count: int) -> Samples:
    return np.pad(taps[:count], (0, max(count - len(taps), 0)))


def _response_db(taps: Samples) -> Samples:
    """Folding the taps gives the exact response at these few frequencies."""
    size = 2 * (BINS - 1)
    folded = np.pad(taps, (0, size - len(taps) % size)).reshape(-1, size).sum(0)
    return np.asarray(to_db(np.maximum(np.abs(np.fft.rfft(folded)), from_db(-120))))


def _rounded(values: NDArray[np.floating], digits: int) -> list[float]:
    return list(values.astype(float).round(digits).tolist())
