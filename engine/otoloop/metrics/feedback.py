"""How well feedback is cancelled, and whether the aid howls.

Misalignment and added stable gain are equations 20 and 21 of Lee, Rao and Garudadri (2017).
Responses have their taps along the last axis; levels have their frames along the first.
"""

import numpy as np
from numpy.typing import NDArray

from otoloop.units import from_db, power_to_db

Values = NDArray[np.float32]

HOWL_ABOVE_DB = 6  # over what the aid should be playing
AUDIBLE_BELOW_DB = 20  # under the mean level of what it should be playing
QUIETEST_HOWL_DBFS = -90
FLOOR_BELOW_DB = 60  # levels further down than this count as silence


def peak_db(responses: Values, gains_db: Values | None = None) -> Values:
    """The highest gain at any frequency. Its negative is the maximum stable gain or, through
    gains_db[..., point] from 0 Hz to half the rate, the margin."""
    size = max(1024, 1 << (3 * responses.shape[-1]).bit_length())
    rows = responses.reshape(-1, responses.shape[-1])
    if gains_db is not None:
        points = gains_db.shape[-1]
        gains = np.broadcast_to(from_db(gains_db), (*responses.shape[:-1], points))
        gains, nearest = gains.reshape(-1, points), np.linspace(0.5, points - 0.5, size // 2 + 1)
    batch = max(1, (1 << 16) // size)  # small enough to stay in the cache
    padded = np.zeros((batch, size), np.float32)
    peaks = np.empty(len(rows), np.float32)
    for first in range(0, len(rows), batch):
        part = rows[first : first + batch]
        padded[: len(part), : rows.shape[1]] = part
        spectra = np.abs(np.fft.rfft(padded[: len(part)]))
        if gains_db is not None:
            spectra *= gains[first : first + batch, nearest.astype(int)]
        peaks[first : first + batch] = spectra.max(axis=1)
    return _decibels(peaks.reshape(responses.shape[:-1]) ** 2)


def energy_db(responses: Values) -> Values:
    """Misalignment is this of the residual, less this of the path."""
    return _decibels(np.einsum("...t,...t->...", responses, responses))


def levels_db(signal: Values, frame: int) -> Values:
    """The RMS level of each whole frame of signal[sample, ear], as [frame, ear]."""
    frames = signal.reshape(-1, frame, signal.shape[1])
    return _decibels(np.einsum("fse,fse->fe", frames, frames) / frame)


def distortion_percent(driven: Values, heard: Values, frame: int) -> Values:
    """For each whole frame, the RMS of what no gain explains, as a share of all that is heard."""
    x, y = (signal.reshape(-1, frame, signal.shape[1]).astype(float) for signal in (driven, heard))
    xx, xy, yy = (np.einsum("fse,fse->fe", a, b) for a, b in ((x, x), (x, y), (y, y)))
    explained = np.divide(xy**2, xx * yy, out=np.ones_like(xy), where=xx * yy > 0)
    return np.asarray(100 * np.sqrt(np.maximum(1 - explained, 0)), np.float32)


def mean_level_db(levels: Values) -> Values:
    return _decibels(np.mean(10 ** (levels / 10), axis=0, dtype=float))


def howl_threshold_db(ideal_db: Values) -> Values:
    """The level above which each frame counts as howling, given the levels with no feedback."""
    padded = np.concatenate([ideal_db[:1], ideal_db, ideal_db[-1:]])
    nearby = np.maximum(np.maximum(padded[:-2], padded[2:]), ideal_db)
    audible = np.maximum(mean_level_db(ideal_db) - AUDIBLE_BELOW_DB, QUIETEST_HOWL_DBFS)
    return np.asarray(np.maximum(nearby + HOWL_ABOVE_DB, audible))


def howling(played_db: Values, ideal_db: Values) -> Values:
    return (played_db > howl_threshold_db(ideal_db)).astype(np.float32)


def gain_error_db(heard_db: Values, ideal_db: Values) -> Values:
    floor = mean_level_db(ideal_db) - FLOOR_BELOW_DB
    return np.asarray(np.abs(np.maximum(heard_db, floor) - np.maximum(ideal_db, floor)))


def _decibels(power: Values) -> Values:
    return np.asarray(power_to_db(power), np.float32)
