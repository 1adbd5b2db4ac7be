"""Measures a receiver's response through a reference microphone in the coupler."""

from typing import Any

import numpy as np

from otoloop.config import load_config
from otoloop.config.real_ear import Curve
from otoloop.core.probes import Probe
from otoloop.eardrum.ear import Floats
from otoloop.eardrum.equaliser import FLAT_HZ, TONE_HZ, response_fault
from otoloop.errors import OtoloopError
from otoloop.live import probing
from otoloop.live.calibrating import tone_dbfs
from otoloop.live.driver import Driver
from otoloop.live.opening import open_driver
from otoloop.live.response import find_response
from otoloop.live.rig import Rig
from otoloop.units import to_db

RATE_HZ = 32_000
CONVERTED_FLAT = 0.4  # of the lower rate
POINTS_HZ = TONE_HZ * 2 ** (np.arange(-32, 45) / 12)
NOISE_MS, RINGING_MS = 1500, 20
AGREEING_DB = 1
UNDER_TONE_DB = 10  # so that the limiter leaves its peaks alone


def measure_response(rig: Rig, reference_input: int, **opening: Any) -> Curve:
    """`rig` has one ear, whose receiver is on the coupler. The result is 0 dB at 1 kHz."""
    listening = rig.model_copy(update={"input_channels": (reference_input,)})
    config = load_config("off", {"rate_hz": RATE_HZ})
    with open_driver(listening, config, calibrated=False, **opening) as driver:
        top_hz = CONVERTED_FLAT * min(RATE_HZ, driver.routing.device.rate_hz)
        hz = POINTS_HZ[top_hz >= POINTS_HZ]
        first_db, second_db = (_gains_db(driver, hz) for _ in range(2))
    apart_db = np.abs(first_db - second_db)
    needed = (hz >= FLAT_HZ[0]) & (hz <= 1.06 * FLAT_HZ[1])
    if apart_db[needed].max() > AGREEING_DB:
        raise OtoloopError(
            f"Two measurements of the response differ by {apart_db[needed].max():.1f} dB at"
            f" {hz[(apart_db * needed).argmax()]:.0f} Hz, so nothing was stored. Is input"
            f" {reference_input} the coupler's microphone? Seal the coupler, and quieten the room."
        )
    kept = hz < hz[(apart_db > AGREEING_DB) & (hz > FLAT_HZ[1])].min(initial=np.inf)
    kept &= hz > hz[(apart_db > AGREEING_DB) & (hz < FLAT_HZ[0])].max(initial=0)
    gains_db = (first_db + second_db) / 2
    response = Curve.of(hz[kept], gains_db[kept] - gains_db[hz == TONE_HZ])
    if fault := response_fault(response):
        raise OtoloopError(f"Nothing was stored: {fault}")
    return response


def _gains_db(driver: Driver, frequencies_hz: Floats) -> Floats:
    clipped, level_dbfs = driver.counts.clipped, tone_dbfs(driver.routing.device.rig, False)
    probe = Probe(duration_ms=NOISE_MS, level_dbfs=level_dbfs - UNDER_TONE_DB, seed=driver.sample)
    played, mic = driver.play(probe, driver.buffered_s + probing.LONG_TAIL_S)
    if driver.counts.clipped > clipped:
        raise OtoloopError("The reference microphone clips its input. Turn that gain down.")
    found = find_response(played[:, 0], mic[:, 0], RATE_HZ, RINGING_MS)
    if not found.heard:
        channel = driver.routing.microphones[0].channel
        raise OtoloopError(f"Input {channel} does not hear the receiver. Is it the coupler's?")
    turns = np.outer(frequencies_hz, np.arange(len(found.taps))) / RATE_HZ
    return np.asarray(to_db(np.exp(-2j * np.pi * turns) @ found.taps))
