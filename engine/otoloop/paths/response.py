"""What a path does at each frequency, and the same path at another rate."""

from math import ceil, gcd

import numpy as np
from numpy.typing import ArrayLike

from otoloop.sound import Samples
from otoloop.units import to_db

FLAT_SHARE = 0.9  # of the band that both rates can hold; the rest fades out
RINGING = 32  # samples at the lower rate, for which that fade rings
MOST_LOST = 1e-3  # share of a path's energy that may fall before time 0


def stable_gain_db(taps: ArrayLike) -> float:
    """The most flat gain that is stable with no canceller, whatever the loop's phase."""
    taps = np.asarray(taps, float)
    size = max(2048, 1 << (4 * len(taps)).bit_length())
    return float(-to_db(np.abs(np.fft.rfft(taps, size, axis=0)).max()))


def resample_path(taps: ArrayLike, from_hz: int, to_hz: int) -> Samples:
    """Keep the frequency response, so both gain and timing, of taps[tap] or taps[tap, path].

    A path that starts at once would ring before time 0, so it is delayed to keep its gain.
    """
    taps = np.asarray(taps, float)
    if from_hz == to_hz:
        return taps.astype(np.float32)
    lower_hz, common = min(from_hz, to_hz), gcd(from_hz, to_hz)
    ringing = ceil(RINGING * to_hz / lower_hz)
    length = ceil(len(taps) * to_hz / from_hz) + ringing
    periods = ceil((length + 4 * ringing) * common / to_hz)
    size = periods * to_hz // common
    spectrum = np.fft.rfft(taps.T, periods * from_hz // common)
    shares = np.arange(spectrum.shape[-1]) * common / periods / (lower_hz / 2)
    fade = np.sin(np.pi / 2 * np.clip((1 - shares) / (1 - FLAT_SHARE), 0, 1)) ** 2
    converted = np.fft.irfft(spectrum * fade, size).T
    early = np.cumsum(converted[-ringing:] ** 2, axis=0)
    delay = int((early > MOST_LOST * (converted**2).sum(axis=0)).sum(axis=0).max())
    return np.roll(converted, delay, axis=0)[: length + delay].astype(np.float32)
