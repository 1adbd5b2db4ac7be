"""Ties one ear's microphones and receiver to dB SPL. All of it is done out of the ear."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

from otoloop.config.real_ear import Curve
from otoloop.core.probes import Probe
from otoloop.errors import OtoloopError
from otoloop.live import probing
from otoloop.live.calibration import (
    AGREEING_DB,
    CALIBRATOR_DB_SPL,
    LEVELS_APART_DB,
    ChannelCalibration,
    Reading,
)
from otoloop.live.driver import Driver
from otoloop.live.response import Response
from otoloop.live.rig import Rig
from otoloop.live.routing import Routing
from otoloop.units import power_to_db

TONE_HZ = 1000
TONE_BELOW_CEILING_DB = 10
SECOND_TONE_DB = -13  # not a round step, so that the second reading has to be read
LONGEST_TONE_S = 100
LISTEN_S = 1.5
LEAST_TONE_SHARE = 0.9
STEADY_DB = 0.5
SECOND_LEVEL = (
    f"a level other than {CALIBRATOR_DB_SPL} dB SPL needs a second, {LEVELS_APART_DB} dB or more"
    " away, that agrees"
)
TURNED_KNOB_DB = 8  # a telephone at the ear adds up to 5


def calibrator_dbfs(driver: Driver, microphone: int) -> float:
    """The RMS level of the steady tone that a calibrator is playing into the microphone."""
    clipped = driver.counts.clipped
    mic = driver.play(None, LISTEN_S)[1][:, microphone].astype(float)
    if not mic.any():
        raise OtoloopError(probing.SILENCE)
    if driver.counts.clipped > clipped:
        raise OtoloopError("The calibrator clips the input. Turn its gain down, and start again.")
    parts = mic[: len(mic) // 10 * 10].reshape(10, -1)[1:]
    window = np.hanning(parts.shape[1])
    power = np.abs(np.fft.rfft((parts - parts.mean()) * window)) ** 2
    peak = int(power.sum(0).argmax())
    tone = power[:, max(peak - 3, 0) : peak + 4].sum(1)
    levels_dbfs = power_to_db(2 * tone / (len(window) * (window**2).sum()))
    # The quartiles, so that an xrun's click does not spoil it.
    low, level_dbfs, high = np.percentile(levels_dbfs, [25, 50, 75])
    is_hum = peak * driver.config.rate_hz / len(window) < 200
    if is_hum or np.median(tone / power.sum(1)) < LEAST_TONE_SHARE or high - low > STEADY_DB:
        raise OtoloopError(
            "The microphone hears no steady tone. Switch the calibrator on, and seat it firmly."
        )
    return float(level_dbfs)


def tone_dbfs(rig: Rig, second: bool) -> float:
    """It depends only on the profile, so a reading taken in one run holds in the next."""
    return rig.uncalibrated_ceiling_dbfs - TONE_BELOW_CEILING_DB + second * SECOND_TONE_DB


def start_tone(driver: Driver, second: bool) -> None:
    level_dbfs = tone_dbfs(driver.routing.device.rig, second)
    probe = Probe(duration_ms=1000 * LONGEST_TONE_S, level_dbfs=level_dbfs, tone_hz=TONE_HZ)
    if probe.within(*driver.engine.state.configs) != probe:  # the reading would be too low
        raise OtoloopError("The limits in force do not allow the calibration tone at its level.")
    driver.change("probe", probe.model_dump(exclude_none=True))


class EarCalibration:
    """The entries of the driver's one ear, front first, as readings come in."""

    def __init__(self, driver: Driver, profile: Rig) -> None:
        self._driver, self._profile = driver, profile
        routing = driver.routing
        stored = {entry.place: entry for entry in profile.calibration}
        blank = [
            ChannelCalibration(
                device=routing.device.name,
                input_channel=port.channel,
                output_channel=routing.receivers[0].channel,
            )
            for port in routing.microphones
        ]
        self.entries = [stored.get(entry.place, entry) for entry in blank]

    def read_calibrator(self, microphone: int, db_spl: float) -> None:
        reading = Reading(dbfs=round(calibrator_dbfs(self._driver, microphone), 2), db_spl=db_spl)
        self.entries[microphone] = self.entries[microphone].with_mic_reading(reading)

    def name_coupler(self, coupler: str) -> None:
        """Before the meter's readings and the response, which another coupler voids."""
        self.entries = [entry.with_coupler(coupler) for entry in self.entries]

    def take_response(self, response: Curve) -> None:
        self.entries[0] = self.entries[0].with_response(response)

    def take_meter_readings(self, levels_db_spl: Sequence[float]) -> None:
        """Of the first tone, and perhaps of the second."""
        profile = self._profile
        readings = [
            Reading(dbfs=tone_dbfs(profile, second), db_spl=db_spl)
            for second, db_spl in zip((False, True), levels_db_spl, strict=False)
        ]
        earlier_db_spl = self.entries[0].receiver_db_spl or 0
        unlifted_db_spl = max(
            profile.peak_db_spl - profile.uncalibrated_ceiling_dbfs, earlier_db_spl - AGREEING_DB
        )
        self.entries = [e.with_receiver_readings(readings, unlifted_db_spl) for e in self.entries]

    def probe(self) -> None:
        """Store what a later start-up probe is compared with."""
        responses = probing.probe_loop(self._driver, long=True)
        if any(response.silent for response in responses):
            raise OtoloopError(probing.SILENCE)
        pairs = zip(self.entries, responses, strict=True)
        self.entries = [entry.with_probe_return(response.return_db) for entry, response in pairs]

    def missing(self) -> list[str]:
        """The options of the steps that are left."""
        steps = []
        for number, entry in enumerate(self.entries, 1):
            if entry.mic_db_spl is None or entry.mic_in_doubt:
                which = f" --microphone {number}" * (len(self.entries) > 1)
                why = f" ({SECOND_LEVEL})" * entry.mic_in_doubt
                steps.append(f"--calibrator-db-spl{which}{why}")
        return steps + ["--meter-db-spl"] * (self.entries[0].receiver_db_spl is None)


def while_running(driver: Driver, question: Callable[[], float]) -> float:
    """Keep the driver polled while a person takes their time over an answer."""
    answer: Future[float] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    while not answer.done():
        driver.poll()
    return answer.result()


def turned_knob(routing: Routing, responses: list[Response]) -> str | None:
    """Why the calibration no longer holds, if the probe shows that."""
    for channel, (mic, response) in enumerate(zip(routing.microphones, responses, strict=True)):
        stored_db = mic.calibration.probe_return_db if mic.calibration else None
        if stored_db is None or not response.heard:
            continue
        receiver = routing.receivers[channel // routing.config.microphones]
        louder_db = (
            response.return_without_db(receiver.taps) - mic.trim_db - receiver.trim_db - stored_db
        )
        if louder_db > TURNED_KNOB_DB:
            return (
                f"The probe came back {louder_db:.0f} dB louder than when the rig was calibrated. A"
                " turned volume knob voids a calibration: turn it back, or run `otoloop calibrate`."
            )
    return None
