"""Ties one ear's microphone and receiver to dB SPL. All of it is done out of the ear."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from otoloop.core.probes import Probe
from otoloop.errors import OtoloopError
from otoloop.live import probing
from otoloop.live.link import Link
from otoloop.units import power_to_db

TONE_HZ = 1000
TONE_BELOW_CEILING_DB = 10
LONGEST_TONE_S = 100
LISTEN_S = 1.5
LEAST_TONE_SHARE = 0.9
STEADY_DB = 0.5


def calibrator_dbfs(link: Link) -> float:
    """The RMS level of the steady tone that a calibrator is playing into the microphone."""
    clipped = link.counts.clipped
    mic = link.play(None, LISTEN_S)[1][:, 0].astype(float)
    if link.silent:
        raise OtoloopError(probing.SILENCE)
    if link.counts.clipped > clipped:
        raise OtoloopError("The calibrator clips the input. Turn its gain down, and start again.")
    parts = mic[: len(mic) // 10 * 10].reshape(10, -1)[1:]
    window = np.hanning(parts.shape[1])
    power = np.abs(np.fft.rfft((parts - parts.mean()) * window)) ** 2
    peak = int(power.sum(0).argmax())
    tone = power[:, max(peak - 3, 0) : peak + 4].sum(1)
    levels_dbfs = power_to_db(2 * tone / (len(window) * (window**2).sum()))
    # The quartiles, so that an xrun's click does not spoil it.
    low, level_dbfs, high = np.percentile(levels_dbfs, [25, 50, 75])
    is_hum = peak * link.config.rate_hz / len(window) < 200
    if is_hum or np.median(tone / power.sum(1)) < LEAST_TONE_SHARE or high - low > STEADY_DB:
        raise OtoloopError(
            "The microphone hears no steady tone. Switch the calibrator on, and seat it firmly."
        )
    return float(level_dbfs)


def tone_dbfs(link: Link) -> float:
    """It depends only on the rig, so a reading taken in one run holds in the next."""
    return link.wiring.ceiling_dbfs - TONE_BELOW_CEILING_DB


def start_tone(link: Link) -> None:
    probe = Probe(duration_ms=1000 * LONGEST_TONE_S, level_dbfs=tone_dbfs(link), tone_hz=TONE_HZ)
    link.change("probe", probe.model_dump(exclude_none=True))


def probe_return_db(link: Link) -> float:
    """What a later start-up probe is compared with."""
    (response,) = probing.probe_loop(link, long=True)
    if response.silent:
        raise OtoloopError(probing.SILENCE)
    return response.return_db


def while_running(link: Link, question: Callable[[], float]) -> float:
    """Keep the link polled while a person takes their time over an answer."""
    answer: Future[float] = Future()

    def ask() -> None:
        try:
            answer.set_result(question())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    while not answer.done():
        link.poll()
    return answer.result()
