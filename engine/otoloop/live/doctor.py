"""Checks a rig, and names its faults. It plays probes, and never amplifies."""

from dataclasses import dataclass
from threading import Event

import numpy as np

from otoloop.config import Config
from otoloop.live import probing
from otoloop.live.calibrating import turned_knob
from otoloop.live.driver import Driver
from otoloop.live.opening import open_driver
from otoloop.live.portaudio import Device
from otoloop.live.rig import Rig
from otoloop.units import power_to_db

LISTEN_S = 1


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    finding: str


def examine(rig: Rig | Device, config: Config, stopping: Event | None = None) -> list[Check]:
    with open_driver(rig, config, stopping=stopping) as driver:
        driver.wait(0.2)  # connecting may itself cause an xrun
        xruns = driver.timing().xruns
        mic = driver.play(None, LISTEN_S)[1]
        about = driver.routing.describe(driver.counts.period_frames), *driver.routing.notes
        checks = [Check("device", True, " ".join(about))]
        if driver.silent:
            return [*checks, Check("silence", False, probing.SILENCE)]
        levels = ", ".join(f"{db:.0f}" for db in power_to_db(np.mean(mic**2, axis=0)))
        subject = "microphone is" if config.channels == 1 else "microphones are"
        checks.append(Check("silence", True, f"The {subject} at {levels} dBFS."))
        checks += _check_loop(driver)
        return [*checks, _check_clipping(driver), _check_xruns(driver, xruns)]


def _check_loop(driver: Driver) -> list[Check]:
    responses = probing.probe_loop(driver, long=True)
    heard = [channel for channel, response in enumerate(responses) if response.heard]
    if heard:
        driver.change("round_trip", probing.round_trip(responses))
        gains = ", ".join(f"{r.stable_gain_db:.1f} dB" if r.heard else "unheard" for r in responses)
        ppm = probing.probe_drift(driver, heard[0])
        checks = [
            Check("path", True, f"Stable gain with no canceller: {gains}."),
            Check("drift", not ppm, probing.drift_message(ppm) if ppm else "None."),
        ]
    else:
        finding = "None heard: normal for closed headphones. Drift cannot be checked without one."
        checks = [Check("path", True, finding)]
    delay = probing.whole_delay(driver, bool(heard))
    checks.append(Check("delay", not delay.advice, str(delay)))
    entries = (port.calibration for port in driver.routing.microphones)
    if any(entry and entry.probe_return_db is not None for entry in entries):
        fault = turned_knob(driver.routing, responses)
        checks.append(Check("calibration", not fault, fault or "The probe is no louder than then."))
    return checks


def _check_clipping(driver: Driver) -> Check:
    if clipped := driver.counts.clipped:
        return Check("clipping", False, f"{clipped} samples clipped. Turn the input's gain down.")
    return Check("clipping", True, "None.")


def _check_xruns(driver: Driver, earlier: int) -> Check:
    timing, seconds = driver.timing(), driver.sample / driver.config.rate_hz
    finding = (
        f"{timing.xruns - earlier} in {seconds:.0f} s. The callback"
        f" took {timing.load_99_9:.1%} of its time at the 99.9th percentile."
    )
    if timing.xruns == earlier:
        return Check("xruns", True, finding)
    larger = "period in the JACK server" if "JACK" in driver.routing.device.host_api else "--block"
    advice = f" Use a larger {larger}, close other programs, and allow real-time priority."
    return Check("xruns", False, finding + advice)
