"""A software test box: sounds of known level in dB SPL through the real engine, with no feedback.

Every result has the ears as its last axis.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from otoloop.config import Config
from otoloop.core.engine import Engine
from otoloop.fitting.speech import speech_noise
from otoloop.stages.compressor import design
from otoloop.stages.compressor.design import Floats
from otoloop.units import from_db, power_to_db, to_db

FADE_IN_S = 0.5
WINDOW_S = 0.1  # over which a level is measured
ROUND_TRIP_MS = 2
ROOM_DB_SPL = 160  # a full scale that puts the ceiling out of reach
# As in an aid's test mode: these would take the box's steady tones for feedback or for too long.
TEST_MODE = {"canceller.rule": "off", "limiter.sustained_dbfs": None, "programs": None}
UNTESTED_STAGES = "frequency-lowering", "speech-in-noise", "directional"


class Box:
    def __init__(self, config: Config) -> None:
        steps = [step for step in config.stages if step.stage not in UNTESTED_STAGES]
        self.config = config.updated(TEST_MODE | {"stages": steps})
        self.rate_hz = config.rate_hz
        self.window = self._frames(WINDOW_S)
        ears = config.fitting.ears.values() if config.fitting else ()
        self._attack_s = max((max(ear.attack_ms) for ear in ears), default=0) / 1000
        self._release_s = max((max(ear.release_ms) for ear in ears), default=0) / 1000
        self.delays = self._engine().delays

    def play(self, sound: Floats) -> Floats:
        """A fresh engine's output, in step with `sound`. In both, an RMS of 1 is 0 dB SPL."""
        calibration, lead = self.config.calibration, self._frames(FADE_IN_S)
        mic = np.zeros((lead + len(sound) + self.delays.forward, self.config.channels), np.float32)
        mic[lead : lead + len(sound)] = (sound * from_db(-calibration.mic_db_spl))[:, None]
        receiver = self._engine().process(mic).reshape(len(mic), -1)[lead + self.delays.forward :]
        margin_db = calibration.eardrum.margin_db if calibration.eardrum else 0
        return np.asarray(receiver * from_db(calibration.receiver_db_spl - margin_db), float)

    def tone_outputs(self, hz: float, levels_db_spl: Sequence[float]) -> Floats:
        """[level, ear]: the settled output in dB SPL, for rising input levels."""
        weights = np.hanning(self.window)
        settled = self._settled_tones(hz, levels_db_spl)
        return np.asarray(power_to_db(np.average(settled**2, axis=1, weights=weights)))

    def distortion_percent(self, hz: float, level_db_spl: float) -> Floats:
        """Everything but the tone itself, as a share of the tone."""
        output = self._settled_tones(hz, [level_db_spl], 6 * self._release_s)[0]
        phase = self._phase(hz, self.window)
        tones = np.column_stack([np.sin(phase), np.cos(phase)])
        tone = tones @ np.linalg.lstsq(tones, output, rcond=None)[0]
        return np.asarray(100 * (output - tone).std(axis=0) / tone.std(axis=0))

    def speech_gains(self, frequencies_hz: ArrayLike, level_db_spl: float, seed: int = 0) -> Floats:
        """[frequency, ear]: long-term gain for synthetic speech, in sixths of an octave."""
        return band_gains_db(*self.speech(level_db_spl, seed), frequencies_hz, self.rate_hz)

    def speech(self, level_db_spl: float, seed: int = 0) -> tuple[Floats, Floats]:
        """Synthetic speech, and the settled output for it."""
        sound = speech_noise(self.rate_hz, seed) * from_db(level_db_spl)
        lead = self._frames(0.5 + 2 * (self._attack_s + self._release_s))
        return sound, self.play(np.pad(sound, (lead, 0), mode="wrap"))[lead:]

    def ansi_times_ms(self, hz: float) -> tuple[Floats, Floats]:
        """Attack and release: how long the output takes to settle after a step up, and down."""
        up = self._frames(0.3 + 6 * self._attack_s) + 7  # off the engine's grid, as sounds are
        down = self._frames(0.3 + 12 * self._release_s)
        levels = design.ANSI_LOW_DB_SPL, design.ANSI_HIGH_DB_SPL, design.ANSI_LOW_DB_SPL
        peak = np.sqrt(2) * np.repeat(from_db(levels), [up, up, down])
        phase = self._phase(hz, len(peak))
        # The powers of a sine and a cosine add up to a level that needs hardly any smoothing.
        power = self.play(peak * np.sin(phase)) ** 2 + self.play(peak * np.cos(phase)) ** 2
        span = self._frames(np.ceil(hz / 1000) / (2 * hz))  # whole half periods, from 0.5 ms
        envelope = power_to_db(np.roll(_running_mean(power, span), (span + 1) // 2, axis=0))
        guard = self._frames(0.005)  # the limiters see the next step coming
        return (
            self._settling_ms(envelope[up : 2 * up - guard], design.ATTACK_WITHIN_DB),
            self._settling_ms(envelope[2 * up : -guard], design.RELEASE_WITHIN_DB),
        )

    def group_delays_ms(self, frequencies_hz: ArrayLike) -> Floats:
        """[frequency, ear]: what the filter adds to `delays`, for a click too soft to compress."""
        response = self.play(np.eye(1, self.window)[0])
        lags = np.arange(self.window)
        turns = np.exp(-2j * np.pi * np.outer(np.asarray(frequencies_hz), lags) / self.rate_hz)
        return np.asarray(
            ((turns * lags) @ response / (turns @ response)).real / self.rate_hz * 1e3
        )

    def loudest(self) -> tuple[Floats, Floats]:
        """The highest level over any 100 ms, and the highest peak, in dB SPL, for sudden sounds at
        the microphone's full scale: noise, a square wave, clicks, a sweep and speech."""
        frames = self._frames(0.5)
        square = np.sign(np.sin(self._phase(330, frames)))
        sweep = np.sin(np.cumsum(np.geomspace(0.01, 3, frames)))
        noise = np.random.default_rng(0).uniform(-1, 1, frames)
        speech = speech_noise(self.rate_hz, 0)[:frames] / 8
        sounds = noise, square, np.arange(frames) % 100 == 0, sweep, speech
        full_scale = from_db(self.config.calibration.mic_db_spl)
        output = np.concatenate([self.play(full_scale * sound) for sound in sounds])
        power = _running_mean(output**2, self.window)
        return power_to_db(power.max(axis=0)), to_db(np.abs(output).max(axis=0))

    def _engine(self) -> Engine:
        return Engine(self.config, self.config.samples(ROUND_TRIP_MS))

    def _frames(self, seconds: float) -> int:
        return round(seconds * self.rate_hz)

    def _phase(self, hz: float, frames: int) -> Floats:
        return 2 * np.pi * hz / self.rate_hz * np.arange(frames, dtype=float)

    def _settled_tones(
        self, hz: float, levels_db_spl: Sequence[float], wait_s: float = 0
    ) -> Floats:
        """[level, frame, ear]: the end of each step of a staircase."""
        step = self._frames(0.15 + wait_s + 12 * self._attack_s) + self.window
        peak = np.sqrt(2) * np.repeat(from_db(levels_db_spl), step)
        output = self.play(peak * np.sin(self._phase(hz, len(peak))))
        guard = self._frames(0.005)
        return output.reshape(len(levels_db_spl), step, -1)[:, -self.window - guard : -guard]

    def _settling_ms(self, envelope_db: Floats, within_db: float) -> Floats:
        outside = np.abs(envelope_db - envelope_db[-self.window :].mean(axis=0)) > within_db
        frames = np.arange(1, len(outside) + 1)[:, None]
        return np.asarray((outside * frames).max(axis=0) * 1000 / self.rate_hz)


def _running_mean(values: Floats, span: int) -> Floats:
    sums = np.cumsum(values, axis=0)
    return (sums[span:] - sums[:-span]) / span


def band_gains_db(sound: Floats, output: Floats, frequencies_hz: ArrayLike, rate_hz: int) -> Floats:
    """[frequency, ear]: the ratio of powers in the sixth of an octave around each frequency."""
    power = np.abs(np.fft.rfft(np.column_stack([sound, output]), axis=0)) ** 2
    edges = (
        np.outer(np.asarray(frequencies_hz), 2 ** (np.array([-1, 1]) / 12)) * len(sound) / rate_hz
    )
    bands = np.array([power[low:high].sum(axis=0) for low, high in edges.astype(int)])
    return np.asarray(power_to_db(bands[:, 1:] / bands[:, :1]))
