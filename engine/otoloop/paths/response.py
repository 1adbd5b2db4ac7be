"""A path's taps: their gain and timing, their checks, and the same path at another rate."""

from math import ceil, gcd
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.errors import OtoloopError
from otoloop.sound import Samples
from otoloop.units import to_db

LONGEST_S, LOUDEST_DB = 2, 60
EARLIEST_MS = 2  # by which a path may start before its time zero
FLAT_SHARE = 0.9  # of the band that both rates can hold; the rest fades out
RINGING = 32  # samples at the lower rate, for which that fade rings
MOST_LOST = 1e-3  # share of a path's energy that may fall before time 0


def stable_gain_db(taps: ArrayLike) -> float:
    """The most flat gain that is stable with no canceller, whatever the loop's phase."""
    taps = np.asarray(taps, float)
    size = max(2048, 1 << (4 * len(taps)).bit_length())
    return float(-to_db(np.abs(np.fft.rfft(taps, size, axis=0)).max()))


def checked_path(taps: NDArray[Any], rate_hz: int, name: object) -> NDArray[Any]:
    if taps.dtype.kind not in "fiu":
        raise OtoloopError(f"{name} should be an impulse response of real numbers.")
    if not taps.size or not np.isfinite(taps).all():
        raise OtoloopError(f"{name} is empty, or holds taps that are NaN or infinite.")
    if len(taps) > LONGEST_S * rate_hz:
        raise OtoloopError(
            f"{name} lasts {len(taps) / rate_hz:.1f} s, but a feedback path may last {LONGEST_S} s."
            " Is it the sound?"
        )
    gain_db = -stable_gain_db(taps)
    if gain_db > LOUDEST_DB or (taps.dtype.kind != "f" and gain_db > 0):
        raise OtoloopError(
            f"{name} would amplify by {gain_db:.0f} dB. A path's taps are at true gain, with full"
            " scale at 1."
        )
    return taps


def from_time_zero(
    taps: NDArray[Any], zero: int, rate_hz: int, name: object
) -> tuple[NDArray[Any], int]:
    """taps[tap, path] from the tap `zero` on, or from an onset just before it; and that tap."""
    if zero <= 0:
        return np.pad(taps, [(min(-zero, LONGEST_S * rate_hz), 0), (0, 0)]), zero
    energy = np.cumsum((np.abs(taps) ** 2.0).sum(axis=1))
    first = min(max(0, zero - EARLIEST_MS * rate_hz // 1000), len(taps))
    lost = energy[first - 1] if first else 0
    if lost > 10 * MOST_LOST * energy[-1]:
        raise OtoloopError(
            f"{name} starts before its time zero. Say where that lies, as in #-5ms, or cut it."
        )
    zero = min(zero, int(np.searchsorted(energy, lost + MOST_LOST * energy[-1])))
    return taps[zero:], zero


def late_onset(taps: ArrayLike, rate_hz: int, canceller_taps: int) -> list[str]:
    """A warning, if most of any path in taps[tap, path] comes after what the canceller models."""
    energy = np.cumsum(np.square(taps), axis=0)
    middle = int((energy < energy[-1] / 2).sum(axis=0).max())
    warning = (
        f"Most of this path comes after {1000 * middle / rate_hz:.1f} ms, but the canceller's taps"
        f" span {1000 * canceller_taps / rate_hz:.1f} ms, so little will be cancelled. If the file"
        " holds a device's delay, say where time zero lies (FILE#5ms); or raise canceller.taps."
    )
    return [warning] if middle >= canceller_taps else []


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
