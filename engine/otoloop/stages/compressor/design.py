"""The compressor's filters and time constants, from an ear's settings. All in closed form."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otoloop.config.fitting import Bands
from otoloop.config.real_ear import between as between
from otoloop.core.kernel import HOP, lib

Floats = NDArray[np.float64]

FILTER_MS = 8  # at 16 kHz, its bins then fall on the audiometric frequencies
SHARPNESS = 0.625  # of the filter's length; sharper corners would add to the group delay
OVERLAP = 0.65  # a detector is 3 dB down this far towards the next band's centre
LIMIT_MARGIN_DB = 1  # a band aims this far under its maximum, as it reads low towards its edges
DEEPEST_EXPANSION_DB = 20
ANSI_LOW_DB_SPL, ANSI_HIGH_DB_SPL = 55, 90
ATTACK_WITHIN_DB, RELEASE_WITHIN_DB = 3, 4
MOST_LEFT = 0.75  # of an ANSI step; with more left as the gain settles, its time means little


def column(bands: Bands, key: str) -> Floats:
    return np.array(bands.each(key), float)


def filter_bins(rate_hz: int) -> int:
    return HOP * int(np.ceil(FILTER_MS * rate_hz / 2000 / HOP))


def period_hops(rate_hz: int) -> int:
    """Gains are updated about every millisecond."""
    return max(1, round(rate_hz / 1000 / HOP))


@lru_cache(maxsize=8)
def band_shapes(frequencies_hz: tuple[float, ...], rate_hz: int) -> NDArray[np.complex128]:
    """[band, bin]: the logarithm of the minimum-phase response to one neper in that band alone.

    Each is a triangle over log frequency, smoothed as far as the filter's length requires, then
    mixed with the others so as to be exactly 1 at its own centre and 0 at theirs.
    """
    taps = 2 * filter_bins(rate_hz)
    grid_hz = np.fft.rfftfreq(8 * taps, 1 / rate_hz)
    triangles = [between(grid_hz, frequencies_hz, row) for row in np.eye(len(frequencies_hz))]
    lags = np.arange(round(SHARPNESS * taps))
    cepstra = np.fft.irfft(triangles)[:, lags] * np.cos(np.pi / 2 * lags / len(lags))
    cepstra[:, 1:] *= 2
    at_centres = cepstra @ np.cos(2 * np.pi * np.outer(lags, frequencies_hz) / rate_hz)
    return np.fft.rfft(np.linalg.solve(at_centres, cepstra), taps)


def passbands_hz(bands: Bands, rate_hz: int) -> tuple[Floats, Floats]:
    """The middle and the half-width of each band's detector."""
    centres = column(bands, "frequencies_hz")
    reach = OVERLAP * np.diff(centres)
    low = np.r_[0.2 * centres[0], centres[1:] - reach]
    high = np.r_[centres[:-1] + reach, min(1.4 * centres[-1], rate_hz / 2)]
    return (low + high) / 2, (high - low) / 2


def detectors(bands: Bands, rate_hz: int) -> tuple[NDArray[np.complex128], Floats]:
    """Poles [pole, band] of a Butterworth low-pass moved up to each band, and the input gains
    that make a period's energy equal the power of a tone at the centre."""
    order = lib.OTO_DETECTOR_POLES
    middle, half_width = passbands_hz(bands, rate_hz)
    prototype = 1j * np.exp(1j * np.pi * (np.arange(order) + 0.5) / order)
    poles = np.exp(2 * np.pi * (np.outer(prototype, half_width) + 1j * middle) / rate_hz)
    turn = np.exp(2j * np.pi * column(bands, "frequencies_hz") / rate_hz)
    power = sum(np.abs(np.prod(1 - poles * z, axis=0)) ** -2 for z in (turn, turn.conj())) / 2
    return poles, np.asarray(power * HOP * period_hops(rate_hz)) ** -0.5


def slopes(bands: Bands) -> tuple[Floats, Floats, Floats]:
    """dB of gain lost for each dB: below the expansion knee, above the knee, and further above the
    loud knee."""
    slope, loud_slope = 1 / column(bands, "ratio"), 1 / column(bands, "loud_ratio")
    return column(bands, "expansion_ratio") - 1, 1 - slope, slope - loud_slope


def static_gain_db(bands: Bands, level_db_spl: ArrayLike, *, limited: bool = True) -> Floats:
    """[..., band]: the gain at which each band settles for a level [..., band] in it."""
    level = np.asarray(level_db_spl, float)
    expansion, compression, loud_compression = slopes(bands)
    below = np.maximum(column(bands, "expansion_knee_db_spl") - level, 0)
    gain: Floats = (
        column(bands, "gain_db")
        - np.minimum(expansion * below, DEEPEST_EXPANSION_DB)
        - compression * np.maximum(level - column(bands, "knee_db_spl"), 0)
        - loud_compression * np.maximum(level - column(bands, "loud_knee_db_spl"), 0)
    )
    most = column(bands, "max_output_db_spl") - LIMIT_MARGIN_DB - level
    return np.minimum(gain, most) if limited else gain


def ansi_steps_left(bands: Bands) -> tuple[Floats, Floats]:
    """How much of the ANSI S3.22 step up, and down, a band's level has still to go when its gain
    counts as settled. It is 1 if the gain never strays that far."""
    levels = np.linspace(ANSI_LOW_DB_SPL, ANSI_HIGH_DB_SPL, 351)[:, None]

    def left(gains_db: Floats, within_db: float) -> Floats:
        """`gains_db` runs from the level at the end of the step back to that at its start."""
        outside = np.abs(gains_db - gains_db[0]) > within_db
        return np.where(outside.any(axis=0), outside.argmax(axis=0) / len(levels), 1)

    return (
        left(static_gain_db(bands, levels[::-1], limited=False), ATTACK_WITHIN_DB),
        left(static_gain_db(bands, levels), RELEASE_WITHIN_DB),
    )


@lru_cache(maxsize=8)
def smoothing(bands: Bands, rate_hz: int) -> tuple[Floats, Floats]:
    """The share of the way that a level rises, and falls, in one update.

    A level moves exponentially in dB, after its detector's lag. ANSI S3.22 times the gain instead,
    so the time constant depends on how far the level must go for the gain to have settled.
    """
    period_ms = 1000 * HOP * period_hops(rate_hz) / rate_hz
    ring_ms = 1000 / passbands_hz(bands, rate_hz)[1]

    def share(key: str, lag_ms: Floats, left: Floats) -> Floats:
        constants = -np.log(np.where(left <= MOST_LEFT, left, 0.2))  # 0.2: as for a ratio of 2
        return 1 - np.exp(-period_ms * constants / np.maximum(column(bands, key) - lag_ms, 1e-3))

    up, down = ansi_steps_left(bands)
    return (
        share("attack_ms", 0.33 * ring_ms + 0.5 * period_ms, up),
        share("release_ms", 0.85 * ring_ms + period_ms, down),
    )
