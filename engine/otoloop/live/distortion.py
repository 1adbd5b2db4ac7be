"""Measures a receiver's distortion against level, by the harmonics that its feedback path returns.

The path's gain at each harmonic is known, so the figures are the receiver's own, whatever the path.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from otoloop.core.probes import Probe
from otoloop.live.driver import Driver
from otoloop.paths import stable_gain_db
from otoloop.sound import Samples
from otoloop.units import SILENCE, from_db, to_db

TONES_HZ = (500, 800, 1600)  # those of ANSI S3.22
HARMONICS = np.arange(2, 8)
LEVELS, STEP_DB, UNDER_CEILING_DB = 4, 6, 6
SETTLING_S, FRAME_S, FRAMES = 0.03, 0.02, 15
BESIDE_HZ = 0, -200, -150, -100, 100, 150, 200
SIGNIFICANT = 20  # a harmonic's power over its variance
HEARD_DB = -35  # under the path's peak; where it is weaker, its gain is not known well enough
SQUEEZE = 3  # a curve that adds a third harmonic takes this many times as much off the tone
LEAST_PERCENT, ENOUGH_PERCENT = 0.02, 10


@dataclass(frozen=True)
class Distortion:
    """Of one ear's receiver, at one level."""

    level_dbfs: float  # the tones' RMS
    level_db_spl: float | None
    thd_percent: dict[int, float | None]  # by tone; None if no harmonic stood out of the noise
    allowed_gain_db: float | None  # above which a perfect linear canceller would howl

    @property
    def worst_percent(self) -> float:
        return max(percent or 0 for percent in self.thd_percent.values())


def measure_distortion(
    driver: Driver, taps: Samples, rate_hz: int, round_trip_s: float
) -> list[list[Distortion]]:
    """For each ear, by rising level. It stops when a microphone clips, or the answer is plain."""
    config, routing = driver.config, driver.routing
    top = Probe(
        duration_ms=1,
        tone_hz=TONES_HZ[-1],
        level_dbfs=config.limiter.ceiling_dbfs - UNDER_CEILING_DB,
    )
    top_dbfs = top.within(config).level_dbfs
    fronts = taps[:, :: config.microphones]
    stable_db = [stable_gain_db(paths) for paths in np.hsplit(taps, config.ears)]
    start = round((round_trip_s + SETTLING_S) * config.rate_hz)
    seconds = 2 * SETTLING_S + FRAMES * FRAME_S

    def listen(probe: Probe | None) -> Samples:
        mic = driver.play(probe, round_trip_s + seconds * (not probe))[1]
        return mic[start:, :: config.microphones]

    background, ears = listen(None), [list[Distortion]() for _ in stable_db]
    for level_dbfs in (top_dbfs - STEP_DB * np.arange(LEVELS)[::-1]).tolist():
        clipped, percents = driver.counts.clipped, {}
        for tone_hz in TONES_HZ:
            mic = listen(Probe(duration_ms=1000 * seconds, level_dbfs=level_dbfs, tone_hz=tone_hz))
            hz = tone_hz * HARMONICS[tone_hz * HARMONICS < 0.45 * min(rate_hz, config.rate_hz)]
            returned = _steady(mic, hz, config.rate_hz) * (
                _steady(background, hz, config.rate_hz) == 0
            )
            emitted = np.linalg.norm(returned / _gains(fronts, hz, rate_hz), axis=0)
            percents[tone_hz] = 100 * emitted / from_db(level_dbfs)
        if driver.counts.clipped > clipped:
            break
        spl = level_dbfs + routing.calibration.receiver_db_spl if routing.calibration else None
        for ear, rows in enumerate(ears):
            thd = {
                hz: float(x[ear]) if x[ear] > LEAST_PERCENT else None for hz, x in percents.items()
            }
            worst = max(x or 0 for x in thd.values())
            allowed_db = stable_db[ear] - float(to_db(SQUEEZE * worst / 100)) if worst else None
            rows.append(Distortion(level_dbfs, spl, thd, allowed_db))
        if max(rows[-1].worst_percent for rows in ears) > ENOUGH_PERCENT:
            break
    return ears


def _steady(mic: Samples, hz: NDArray[np.int_], rate_hz: int) -> NDArray[np.float64]:
    """[harmonic, ear]: the RMS of what keeps its phase from frame to frame, as no talker does. A
    frame counts for less the louder it is just beside the harmonic."""
    frame = round(FRAME_S * rate_hz)
    time = np.arange(FRAMES * frame).reshape(FRAMES, frame)
    window = np.sin(np.pi * np.arange(frame) / frame) ** 2
    turns = np.exp(-2j * np.pi * np.add.outer(BESIDE_HZ, hz)[..., None, None] * time / rate_hz)
    own, *beside = np.einsum("bhfs,fse->bfhe", turns * window / window.sum(), mic[time])
    weights = 1 / (np.mean(np.abs(beside) ** 2, axis=0) + SILENCE**2)
    mean = np.average(own, axis=0, weights=weights)
    variance = np.average(np.abs(own - mean) ** 2, axis=0, weights=weights) / (FRAMES - 1)
    variance = np.maximum(variance, 1 / weights.sum(axis=0))
    return np.where(np.abs(mean) ** 2 > SIGNIFICANT * variance, np.sqrt(2) * np.abs(mean), 0)


def _gains(taps: Samples, hz: NDArray[np.int_], rate_hz: int) -> NDArray[np.float64]:
    """[harmonic, ear]; infinite where the path is too weak to judge by."""
    gains = np.abs(np.exp(-2j * np.pi * np.outer(hz, np.arange(len(taps))) / rate_hz) @ taps)
    weakest = from_db([HEARD_DB - stable_gain_db(path) for path in taps.T])
    return np.where(gains > weakest, gains, np.inf)
