"""Ties one ear's microphone and receiver to dB SPL. All of it is done out of the ear."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from otoloop.core.probes import Probe
from otoloop.errors import OtoloopError
from otoloop.live import probing
from otoloop.live.driver import Driver
from otoloop.live.response import Response
from otoloop.live.routing import Routing
from otoloop.units import power_to_db

TONE_HZ = 1000
TONE_BELOW_CEILING_DB = 10
LONGEST_TONE_S = 100
LISTEN_S = 1.5
LEAST_TONE_SHARE = 0.9
STEADY_DB = 0.5
TURNED_KNOB_DB = 8  # a telephone at the ear adds up to 5


def calibrator_dbfs(driver: Driver) -> float:
    """The RMS level of the steady tone that a calibrator is playing into the microphone."""
    clipped = driver.counts.clipped
    mic = driver.play(None, LISTEN_S)[1][:, 0].astype(float)
    if driver.silent:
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


def tone_dbfs(driver: Driver) -> float:
    """It depends only on the rig, so a reading taken in one run holds in the next."""
    return driver.routing.ceiling_dbfs - TONE_BELOW_CEILING_DB


def start_tone(driver: Driver) -> None:
    probe = Probe(duration_ms=1000 * LONGEST_TONE_S, level_dbfs=tone_dbfs(driver), tone_hz=TONE_HZ)
    driver.change("probe", probe.model_dump(exclude_none=True))


def probe_return_db(driver: Driver) -> float:
    """What a later start-up probe is compared with."""
    (response,) = probing.probe_loop(driver, long=True)
    if response.silent:
        raise OtoloopError(probing.SILENCE)
    return response.return_db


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
    for ear, response in zip(routing.ears, responses, strict=True):
        stored_db = ear.calibration.probe_return_db if ear.calibration else None
        if stored_db is None or not response.heard:
            continue
        louder_db = response.return_db - ear.input_trim_db - ear.output_trim_db - stored_db
        if louder_db > TURNED_KNOB_DB:
            return (
                f"The probe came back {louder_db:.0f} dB louder than when the rig was calibrated. A"
                " turned volume knob voids a calibration: turn it back, or run `otoloop calibrate`."
            )
    return None
