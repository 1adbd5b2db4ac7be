"""Spots a howl as it begins, where no probe has found a path and so no canceller is placed.

A howl swells trip by trip, lies in the treble, and is an echo of what was played. Few sounds do all
three, and those go on when the receiver falls silent.
"""

from itertools import product

import numpy as np

from otoloop.live.driver import Driver, Stretch
from otoloop.sound import Samples
from otoloop.units import from_db

# For a fast howl and a slow one: the frames' length in ms, and how many must each have risen.
SCALES = (8, 2), (24, 3)
FRAMES = 12
SWELL_DB, STEP_DB = 12, 3  # over the background, and from frame to frame
TREBLE_HZ = 2000
COHERENT = 0.6  # squared correlation with what was played
UNCLAIMED_MS = 40  # by which the round trip may be longer than the host says
SILENCE_MS = 20  # for the hold to fade the sound out, and a frame to show it
FALL_DB = 12


def echo_lag(mic: Samples, played: Samples, rate_hz: int, frame: int, steps: int) -> int | None:
    """The round trip, if these signals end in what looks like the start of a howl."""
    treble = np.diff(mic[-FRAMES * frame - 1 :]).astype(float)
    powers = (treble.reshape(FRAMES, frame) ** 2).sum(1)
    least_share = (2 * np.sin(np.pi * TREBLE_HZ / rate_hz)) ** 2
    if (
        (powers[-steps:] <= from_db(2 * STEP_DB) * powers[-steps - 1 : -1]).any()
        or powers[-1] < from_db(2 * SWELL_DB) * np.median(powers[: FRAMES // 2])
        or powers[-1] < least_share * (mic[-frame:] ** 2).sum()
    ):
        return None
    source, latest = np.diff(played).astype(float), treble[-steps * frame :]
    energies = np.convolve(source**2, np.ones(len(latest)), "valid")
    fits = np.correlate(source, latest) ** 2 / (energies * (latest**2).sum() + 1e-40)
    return len(fits) - 1 - int(fits.argmax()) if fits.max() > COHERENT else None


class OnsetDetector:
    """For the control thread."""

    def __init__(self, driver: Driver) -> None:
        self._driver, config = driver, driver.config
        self._scales = [(config.samples(ms), steps) for ms, steps in SCALES]
        self._mic = np.zeros((FRAMES * self._scales[-1][0] + 1, config.channels), np.float32)
        self._played = np.zeros((driver.engine.max_round_trip // 2, config.ears), np.float32)
        driver.listeners.append(self._listen)

    def suspect(self, ear: int) -> tuple[int, int] | None:
        """The channel and the round trip of what may be a howl."""
        driver, config = self._driver, self._driver.config
        reach = config.samples(1000 * driver.buffered_s + UNCLAIMED_MS)
        for channel, (frame, steps) in product(driver.channels_of(ear), self._scales):
            played = self._played[-reach - steps * frame :, ear]
            lag = echo_lag(self._mic[:, channel], played, config.rate_hz, frame, steps)
            if lag is not None:
                return channel, lag
        return None

    def confirm(self, channel: int, lag: int) -> bool:
        """Silence that ear for a moment. If the sound goes too, the ear stays held."""
        driver, config = self._driver, self._driver.config
        ear, loudest = channel // config.microphones, 0.0
        driver.change("brake", "hold", ear)
        end = driver.sample + driver.engine.delays.forward + lag + config.samples(SILENCE_MS)
        while driver.sample < end:
            loudest = max(self._power(channel), loudest)
            driver.poll()
            if self._power(channel) < loudest / from_db(2 * FALL_DB):
                return True
        driver.change("brake", "resume", ear)
        driver.catch_up()
        return False

    def _power(self, channel: int) -> float:
        return float((np.diff(self._mic[-self._scales[0][0] :, channel]) ** 2).sum())

    def _listen(self, stretch: Stretch) -> None:
        self._mic = np.concatenate([self._mic, stretch.microphone])[-len(self._mic) :]
        self._played = np.concatenate([self._played, stretch.receiver])[-len(self._played) :]
