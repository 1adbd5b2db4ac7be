"""Measures a configuration in the test box, and judges it against what it should do."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from otoloop.config import Config
from otoloop.config.fitting import FREQUENCIES_HZ, TARGET_LEVELS_DB_SPL, Bands
from otoloop.config.real_ear import Curve, RealEar
from otoloop.eardrum.ear import Ear
from otoloop.fitting.real_ear import RealEarGain, real_ear_gain
from otoloop.fitting.speech_map import SpeechMap, measure_maps
from otoloop.fitting.testbox import ROOM_DB_SPL, Box
from otoloop.stages.compressor import design
from otoloop.stages.compressor.design import Floats, between, column

GAIN_WITHIN_DB = 2
TIME_WITHIN, TIME_WITHIN_MS = 0.1, 1
MOST_DISTORTION_PERCENT = 3
MOST_FILTER_DELAY_MS = 1.5
HEADROOM_DB = 1.5  # that the output needs under the limit to be unlimited
RINGING_DB = 1  # by which a detector overshoots after a step, so that the limit acts early
CURVES_HZ = (500, 1000, 2000, 4000)
CURVE_LEVELS_DB_SPL = tuple(range(10, 105, 5))
DISTORTION_TONES = ((500, 70), (800, 70), (1600, 65))  # Hz and dB SPL, from ANSI S3.22
CREST_DB = 10 * np.log10(2)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str
    limited: bool = False  # it passes only as far as the output limit lets it

    @property
    def mark(self) -> str:
        return "FAIL" if not self.passed else "LIMITED" if self.limited else "pass"


@dataclass(frozen=True)
class EarResults:
    """Arrays over frequency follow `frequencies_hz`; those over bands follow `bands_hz`."""

    signal: str
    frequencies_hz: Floats
    bands_hz: Floats
    target_db: Floats  # [50, 65 and 80 dB SPL, frequency]
    gain_db: Floats
    limited: NDArray[np.bool_]  # true where the output limit keeps the gain from its target
    curves_db_spl: Floats  # [CURVES_HZ, CURVE_LEVELS_DB_SPL]
    max_output_db_spl: Floats
    ospl90_db_spl: Floats
    saturated_db_spl: Floats  # the most for a tone of any level
    loudest_db_spl: float
    loudest_peak_db_spl: float
    loudest_allowed_db_spl: float  # the ceiling alone lets a square wave be 3 dB over a tone
    distortion_percent: Floats  # for DISTORTION_TONES
    delay_ms: Floats
    compressor_delay_ms: Floats
    set_attack_ms: Floats  # NaN where compression does not decide it
    attack_ms: Floats
    set_release_ms: Floats
    release_ms: Floats
    speech_map: SpeechMap
    real_ear: RealEarGain | None  # None without targets

    @property
    def checks(self) -> list[Check]:
        return [
            self._gain_check(),
            self._output_check(),
            self._time_check("attack", self.attack_ms, self.set_attack_ms),
            self._time_check("release", self.release_ms, self.set_release_ms),
            self._distortion_check(),
            self._delay_check(),
            *([_eardrum_check(self.real_ear)] if self.real_ear else []),
        ]

    @property
    def gain_error_db(self) -> Floats:
        """[level, band]. The limit excuses too little gain, never too much."""
        error = self.gain_db - self.target_db
        error = np.where(self.limited, np.maximum(error, 0), error)
        return error[:, np.isin(self.frequencies_hz, self.bands_hz)]

    @property
    def over_limit_db(self) -> float:
        """How far the worst of the tones, sudden sounds and peaks passes its limit."""
        tones = (self.saturated_db_spl - self.max_output_db_spl).max()
        peaks = self.loudest_peak_db_spl - CREST_DB - self.max_output_db_spl.max()
        return float(max(tones, peaks, self.loudest_db_spl - self.loudest_allowed_db_spl))

    @property
    def speech_range(self) -> NDArray[np.bool_]:
        return (self.frequencies_hz >= 1000) & (self.frequencies_hz <= 4000)

    def _gain_check(self) -> Check:
        error = (self.gain_db - self.target_db)[:, np.isin(self.frequencies_hz, self.bands_hz)]
        unexcused = np.abs(self.gain_error_db)
        short = (error < -GAIN_WITHIN_DB) & (unexcused == 0)

        def worst(sizes: Floats) -> str:
            level, band = np.unravel_index(sizes.argmax(), sizes.shape)
            where = f"{self.bands_hz[band]:g} Hz and {TARGET_LEVELS_DB_SPL[level]} dB SPL"
            return f"at worst {error[level, band]:+z.1f} dB from target, at {where}"

        finding = worst(np.abs(error))
        if short.any():
            bands = ", ".join(f"{hz:g}" for hz in self.bands_hz[short.any(axis=0)])
            finding = (
                f"the output limit keeps {short.sum()} of {error.size} targets out of reach, at"
                f" {bands} Hz: {worst(-error * short)}. Elsewhere, {worst(np.abs(error) * ~short)}"
            )
        return Check("gain", bool(unexcused.max() <= GAIN_WITHIN_DB), finding, bool(short.any()))

    def _output_check(self) -> Check:
        most = self.max_output_db_spl.max()
        over = self.over_limit_db
        loudest = max(self.loudest_db_spl, self.saturated_db_spl.max())
        finding = f"at most {loudest:.1f} dB SPL, with peaks of {self.loudest_peak_db_spl:.1f}"
        finding += (
            f"; {over:.1f} dB over the limit"
            if over > 0.05
            else f"; the limit for tones is {most:.1f}"
        )
        return Check("maximum output", bool(over <= 0.05), finding)

    def _time_check(self, name: str, measured: Floats, wanted: Floats) -> Check:
        if np.isnan(wanted).all():
            return Check(name, True, "none to measure: no band compresses enough below its limit")
        excess = np.abs(measured - wanted) / np.maximum(TIME_WITHIN * wanted, TIME_WITHIN_MS)
        band = np.nanargmax(excess)
        finding = (
            f"at worst {measured[band]:.1f} ms for {wanted[band]:g} set, at"
            f" {self.bands_hz[band]:g} Hz"
        )
        return Check(name, bool(excess[band] <= 1), finding)

    def _distortion_check(self) -> Check:
        worst = self.distortion_percent.max()
        return Check("distortion", bool(worst <= MOST_DISTORTION_PERCENT), f"at most {worst:.2f}%")

    def _delay_check(self) -> Check:
        inside = self.speech_range
        delay, own = self.delay_ms[inside], self.compressor_delay_ms[inside].max()
        finding = (
            f"{delay.min():.2f} to {delay.max():.2f} ms from 1 to 4 kHz, of which the compressor"
            f" takes at most {own:.2f}"
        )
        return Check("delay", bool(own <= MOST_FILTER_DELAY_MS), finding)


def _eardrum_check(ear: RealEarGain) -> Check:
    error, unexplained = ear.gain_db - ear.target_db, ear.unexplained_db
    short = (error < -GAIN_WITHIN_DB) & (np.abs(unexplained) <= GAIN_WITHIN_DB)

    def worst(sizes: Floats) -> str:
        level, band = np.unravel_index(sizes.argmax(), sizes.shape)
        where = f"{ear.frequencies_hz[band]:g} Hz and {TARGET_LEVELS_DB_SPL[level]} dB SPL"
        return f"at worst {error[level, band]:+z.1f} dB from target, at {where}"

    finding = f"with {ear.signal}, {worst(np.abs(error) * ~short)}"
    for cause, loss_db in ear.losses_db.items():
        if (held := short & (loss_db > 0.5)).any():
            finding += (
                f"; {cause} keeps {held.sum()} of {held.size} out of reach, {worst(-error * held)}"
            )
    passed = bool(np.abs(unexplained).max() <= GAIN_WITHIN_DB)
    if ear.other_vent and not passed:
        finding += ". It was not fitted for this vent"
    return Check("eardrum", passed, finding, bool(short.any()))


def verify(config: Config, thresholds: Mapping[str, Curve] | None = None) -> dict[str, EarResults]:
    """Each ear's results by side. Flat gain is measured as one ear called "flat". `thresholds`, by
    side, take the place of those in the fitting."""
    if config.fitting is None:
        return {"flat": _measure(config.updated({"ears": 1, "programs": None}), None, thresholds)}
    return {
        side: _measure(_alone(config, side), bands, thresholds)
        for side, bands in config.fitting.ears.items()
    }


def _alone(config: Config, side: str) -> Config:
    other = "right" if side == "left" else "left"
    return config.updated({"ears": 1, f"fitting.{other}": None, "programs": None})


def _measure(
    config: Config, bands: Bands | None, thresholds: Mapping[str, Curve] | None
) -> EarResults:
    (speech_map,) = measure_maps(config, thresholds).values()
    real_ear = real_ear_gain(config)
    config = config.updated({"calibration.eardrum": None})
    box = Box(config)
    top_hz = 0.45 * config.rate_hz
    centres = np.array(bands.frequencies_hz if bands else FREQUENCIES_HZ, float)
    centres = centres[centres <= top_hz]
    hz = _with_points_between(centres)
    signal = bands.targets.signal if bands and bands.targets else "tone"
    levels = np.array(TARGET_LEVELS_DB_SPL, float)[:, None]
    loud = [*range(95, max(int(config.calibration.mic_db_spl), 100), 10)]
    tones = np.array([box.tone_outputs(f, [*TARGET_LEVELS_DB_SPL, 90, *loud])[:, 0] for f in hz]).T
    gain = tones[:3] - levels
    if signal == "speech":
        gain = np.array([box.speech_gains(hz, level)[:, 0] for level in TARGET_LEVELS_DB_SPL])

    ceiling = config.limiter.ceiling_dbfs + config.calibration.receiver_db_spl - CREST_DB
    limits = np.minimum(column(bands, "max_output_db_spl") if bands else [np.inf], ceiling)
    limits = np.broadcast_to(limits, centres.shape)
    target = np.array([between(hz, centres, row) for row in _targets(config, bands, len(centres))])
    limited = levels + target > between(hz, centres, limits) - HEADROOM_DB
    if signal == "speech":
        limited = _speech_is_limited(config, hz, gain)
    # The times are the compressor's: an overshoot that met the ceiling would time the limiter.
    roomy = Box(config.updated({"calibration.receiver_db_spl": ROOM_DB_SPL}) if bands else config)
    times = np.array([roomy.ansi_times_ms(f) for f in centres])[..., 0]
    set_attack, set_release = _set_times(config, bands, len(centres))
    loudest, loudest_peak = box.loudest()
    filter_delay = box.group_delays_ms(hz)[:, 0]
    return EarResults(
        signal=signal,
        frequencies_hz=hz,
        bands_hz=centres,
        target_db=target,
        gain_db=gain,
        limited=limited,
        curves_db_spl=np.array(
            [box.tone_outputs(f, CURVE_LEVELS_DB_SPL)[:, 0] for f in CURVES_HZ if f <= top_hz]
        ),
        max_output_db_spl=_higher_neighbour(hz, centres, limits),
        ospl90_db_spl=tones[3],
        saturated_db_spl=tones.max(axis=0),
        loudest_db_spl=float(loudest[0]),
        loudest_peak_db_spl=float(loudest_peak[0]),
        loudest_allowed_db_spl=min(
            ceiling + CREST_DB, max(bands.max_output_db_spl) if bands else np.inf
        ),
        distortion_percent=np.array([box.distortion_percent(*t)[0] for t in DISTORTION_TONES]),
        delay_ms=filter_delay + 1000 * box.delays.forward / config.rate_hz,
        compressor_delay_ms=filter_delay + 1000 * box.delays.stage / config.rate_hz,
        set_attack_ms=set_attack,
        attack_ms=times[:, 0],
        set_release_ms=set_release,
        release_ms=times[:, 1],
        speech_map=speech_map,
        real_ear=real_ear,
    )


def _with_points_between(centres: Floats) -> Floats:
    thirds = np.geomspace(centres[:-1], centres[1:], 4)[1:3]
    return np.sort(np.append(centres, thirds.round(-1)))


def _higher_neighbour(hz: Floats, centres: Floats, values: Floats) -> Floats:
    """A tone between two centres is in both bands."""
    below, above = np.searchsorted(centres, hz, "right") - 1, np.searchsorted(centres, hz)
    return np.asarray(np.maximum(values[below], values[above]))


def _targets(config: Config, bands: Bands | None, count: int) -> Floats:
    """[level, band]: what was prescribed for a sealed ear, or else what the settings ask for."""
    volume_db = config.forward.gain_db
    if bands is None:
        calibration = config.calibration
        return np.full((3, count), volume_db + calibration.receiver_db_spl - calibration.mic_db_spl)
    if bands.targets:
        fitted_for = Ear(RealEar(vent=bands.targets.vent))
        return fitted_for.sealed_gain_db(bands.targets.rows, bands.frequencies_hz)
    levels = np.array(TARGET_LEVELS_DB_SPL)[:, None] + volume_db
    return design.static_gain_db(bands, levels, limited=False) + volume_db


def _speech_is_limited(config: Config, hz: Floats, gain: Floats) -> NDArray[np.bool_]:
    """Where speech would get more gain if the limits were out of its way."""
    assert config.fitting
    (side,) = config.fitting.ears
    room = {f"fitting.{side}.max_output_db_spl": 132, "calibration.receiver_db_spl": ROOM_DB_SPL}
    box = Box(config.updated(room))
    free = np.array([box.speech_gains(hz, level)[:, 0] for level in TARGET_LEVELS_DB_SPL])
    return np.asarray(free - gain > 0.5)


def _set_times(config: Config, bands: Bands | None, count: int) -> tuple[Floats, Floats]:
    if bands is None:
        return np.full(count, np.nan), np.full(count, np.nan)
    attack_left, release_left = design.ansi_steps_left(bands)
    high = design.ANSI_HIGH_DB_SPL + config.forward.gain_db
    room = (
        column(bands, "max_output_db_spl")
        - high
        - design.static_gain_db(bands, high, limited=False)
    )
    unlimited = room > design.ATTACK_WITHIN_DB + HEADROOM_DB + RINGING_DB
    return (
        np.where((attack_left <= design.MOST_LEFT) & unlimited, bands.each("attack_ms"), np.nan),
        np.where(release_left <= design.MOST_LEFT, bands.each("release_ms"), np.nan),
    )
