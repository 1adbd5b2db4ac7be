"""The filters that convert between the device's rate and the engine's.

They have minimum phase, for the least delay, and a band edge as smooth as a Gaussian, so that they
ring only briefly: their ringing is part of the feedback path that the canceller must model.
"""

from functools import cache
from math import ceil, erfc, gcd

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Frequencies are in cycles, and times in samples, of the lower rate.
EDGE, EDGE_WIDTH, STOPBAND = 0.465, 0.032, 3e-5
LENGTH = 56
OVERSAMPLING, DESIGN_LENGTH = 64, 256
SPEECH_BAND_HZ = np.arange(1000, 4001, 500)


def ticks(rate_hz: int, device_rate_hz: int) -> tuple[int, int]:
    """How long an engine sample and a device frame last, on the coarsest grid that holds both."""
    common = gcd(rate_hz, device_rate_hz)
    return device_rate_hz // common, rate_hz // common


def conversion_delay_ms(rate_hz: int, device_rate_hz: int) -> float:
    """The group delay of converting in and out again, as a mean from 1 to 4 kHz."""
    if rate_hz == device_rate_hz:
        return 0.0
    lower_hz, response = min(rate_hz, device_rate_hz), _prototype()
    time_s = np.arange(len(response)) / (OVERSAMPLING * lower_hz)
    hz = SPEECH_BAND_HZ[0.4 * lower_hz >= SPEECH_BAND_HZ]
    terms = response * np.exp(-2j * np.pi * np.outer(hz, time_s))
    return float(2000 * np.mean(((terms * time_s).sum(1) / terms.sum(1)).real))


def phase_table(
    from_hz: int, to_hz: int, multiple: int, equaliser: ArrayLike = (1,)
) -> NDArray[np.float32]:
    """taps[tick of the input's period, tap], last tap first, in a length that is a `multiple`.
    `equaliser` holds the taps of a further filter, at `from_hz`."""
    table = np.array(
        [np.convolve(row, np.asarray(equaliser)) for row in _phases(from_hz, to_hz)], np.float32
    )
    return np.ascontiguousarray(np.pad(table, [(0, 0), (0, -table.shape[1] % multiple)])[:, ::-1])


def _phases(from_hz: int, to_hz: int) -> NDArray[np.float64]:
    if from_hz == to_hz:
        return np.ones((1, 1))
    period = min(from_hz, to_hz) / from_hz
    phases = ticks(from_hz, to_hz)[0]
    times = (np.arange(phases)[:, None] / phases + np.arange(ceil(LENGTH / period))) * period
    response = _prototype()
    table = np.interp(times * OVERSAMPLING, np.arange(len(response)), response, right=0)
    return np.asarray(table * OVERSAMPLING * period)


@cache
def _prototype() -> NDArray[np.float64]:
    size = OVERSAMPLING * DESIGN_LENGTH
    cycles = np.fft.rfftfreq(size, 1 / OVERSAMPLING)
    magnitude = STOPBAND / (1 + cycles**2)
    magnitude[:DESIGN_LENGTH] += [erfc((f - EDGE) / EDGE_WIDTH) / 2 for f in cycles[:DESIGN_LENGTH]]
    cepstrum = np.fft.irfft(np.log(magnitude))[: size // 2]
    cepstrum[1:] *= 2
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum, size)))[: LENGTH * OVERSAMPLING]
