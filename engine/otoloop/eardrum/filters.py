"""Short filters of minimum phase, from their gains."""

from collections.abc import Callable

import numpy as np

from otoloop.eardrum.ear import Floats
from otoloop.units import from_db

LENGTH_MS = 8
FINER = 16  # frequencies for each tap


def grid_hz(rate_hz: int) -> Floats:
    return np.asarray(np.fft.rfftfreq(FINER * _taps(rate_hz), 1 / rate_hz), float)


def minimum_phase(gain_db: Callable[[Floats], Floats], rate_hz: int) -> Floats:
    """Taps, whose second half fades out."""
    taps = _taps(rate_hz)
    cepstrum = np.fft.irfft(np.log(from_db(gain_db(grid_hz(rate_hz)))))[: FINER * taps // 2]
    cepstrum[1:] *= 2
    response = np.fft.irfft(np.exp(np.fft.rfft(cepstrum, FINER * taps)))[:taps]
    fade = np.sin(np.pi / 2 * np.minimum(2 - 2 * np.arange(taps) / taps, 1)) ** 2
    return np.asarray(response * fade)


def spectrum(taps: Floats, rate_hz: int) -> Floats:
    """The magnitude at `grid_hz`."""
    return np.abs(np.fft.rfft(taps, FINER * _taps(rate_hz)))


def _taps(rate_hz: int) -> int:
    return round(LENGTH_MS * rate_hz / 1000)
