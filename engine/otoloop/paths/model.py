"""A modelled behind-the-ear path. It is built from round figures, and fitted to no measurement."""

import numpy as np

from otoloop.errors import OtoloopError, nearest
from otoloop.paths.response import resample_path, stable_gain_db
from otoloop.sound import Samples
from otoloop.units import from_db

RATE_HZ, TAPS = 16_000, 100
FLIGHT_MS = 0.6  # through the tube, and back around the ear
LEAK_HZ = 3_000  # an open fitting radiates little below this
RESONANCES = ((1_000, 4, 12), (2_700, 5, 8), (3_800, 6, 18), (5_200, 8, 8))  # Hz, Q, height in dB
STABLE_GAIN_DB = 16
REARWARD_MS, REARWARD_DB = 0.035, -2  # from one microphone to the next behind it
ECHOES = {"free": (), "phone": ((0.25, 0.5), (0.55, 0.25), (0.95, -0.1))}  # ms later, and strength


def modelled_path(kind: str = "free", rate_hz: int = RATE_HZ, microphone: int = 0) -> Samples:
    """The path in a free field, or with a telephone at the ear, which adds reflections.
    Microphone 0 is the front one."""
    if kind not in ECHOES:
        raise OtoloopError(f"No modelled path is called '{kind}'. {nearest(kind, ECHOES)}")
    hz = np.fft.rfftfreq(2048, 1 / RATE_HZ)
    s = 1j * hz
    response = (s / (s + LEAK_HZ)) ** 3 * np.cos(np.pi * hz / RATE_HZ)
    for centre_hz, q, height_db in RESONANCES:
        swing, loss = s**2 + centre_hz**2, s * centre_hz / q
        response *= (swing + loss * from_db(height_db)) / (swing + loss)
    response *= np.exp(-2 * np.pi * s * FLIGHT_MS / 1000)
    response *= from_db(stable_gain_db(np.fft.irfft(response)[:TAPS]) - STABLE_GAIN_DB)
    response *= (from_db(REARWARD_DB) * np.exp(-2 * np.pi * s * REARWARD_MS / 1000)) ** microphone
    echoes = [(ms + 0.1 * microphone, size) for ms, size in ECHOES[kind]]
    response *= 1 + sum(size * np.exp(-2 * np.pi * s * ms / 1000) for ms, size in echoes)
    return resample_path(np.fft.irfft(response)[:TAPS], RATE_HZ, rate_hz)
