"""The receiver that distorts, against its equations at a rate too high to alias."""

import numpy as np
import pytest
from scipy.signal import lfilter, resample

from otoloop import OtoloopError, loopback
from otoloop.acoustics.saturation import Saturation
from otoloop.core.kernel import ffi, lib
from otoloop.live.earpiece import Acoustics

SHAPE = {"saturation_dbfs": -20, "saturation_lag_us": 60, "saturation_asymmetry": 0.1}
TIME = np.arange(32_000) / 16_000
TONES = 0.01 * (np.sin(2 * np.pi * 700 * TIME) + np.sin(2 * np.pi * 1100 * TIME))


def bent(drive):
    fine, pole = resample(drive, 32 * len(drive)), np.exp(-1 / (60e-6 * 32 * 16_000))
    travel = lfilter([1 - pole], [1, -pole], fine)
    curve = np.tanh(travel / 0.1)
    return drive + resample(0.1 * (curve + 0.1 * curve**2) - travel, len(drive))


@pytest.mark.parametrize("round_trip", [20, 32, 100])
def test_the_loop_follows_the_equations_and_keeps_its_round_trip(round_trip):
    result = loopback.run(TONES, [0.01], "off", round_trip=round_trip, **SHAPE)
    returned = (result.microphone - TONES)[round_trip:] / 0.01
    drive, wanted = result.receiver[20_000:30_000], bent(result.receiver)[20_000:30_000]
    assert (returned[20_000:30_000] - wanted).std() < 0.1 * (wanted - drive).std()
    heard = result.excerpt["heard"][12_000:22_000, 0]
    assert heard == pytest.approx(returned[20_000:30_000], abs=1e-5)


def test_harmonics_above_half_the_rate_do_not_come_back():
    tone = 0.03 * np.sin(2 * np.pi * 3500 * TIME)
    result = loopback.run(tone, [0.0], "off", saturation_dbfs=-20)
    spectrum = abs(np.fft.rfft(result.excerpt["heard"][-16_100:-100, 0]))
    assert spectrum[3500] < 0.9 * abs(np.fft.rfft(result.receiver[-16_000:]))[3500]
    assert spectrum[16_000 - 3 * 3500] < 1e-4 * spectrum[3500]  # a plain tanh gives 6%


@pytest.mark.parametrize("round_trip", [1, 2, 5])
def test_soft_sound_passes_as_it_is_however_short_the_round_trip(round_trip):
    scene = {"round_trip": round_trip, "seconds": 1}
    bending = loopback.run(TONES / 10, "free", "off", saturation_dbfs=0, **scene)
    linear = loopback.run(TONES / 10, "free", "off", **scene)
    assert bending.microphone == pytest.approx(linear.microphone, abs=1e-6)


def test_the_earpiece_has_the_same_receiver():
    earpiece = Acoustics([[1.0]], [0.0], rate_hz=16_000, saturation=Saturation(**SHAPE))
    drive, microphone = (3 * TONES).astype(np.float32), np.zeros(len(TONES), np.float32)
    buffer = ffi.callback("void *(void *, uint32_t)", lambda port, frames: port)
    earpiece.connect(buffer, [ffi.from_buffer(microphone)], [ffi.from_buffer(drive)])
    lib.oto_earpiece_process(len(drive), earpiece.kernel)
    wanted = bent(drive)[100:-124]
    assert (microphone[124:-100] - wanted).std() < 0.1 * (wanted - drive[100:-124]).std()


def test_a_shape_needs_a_level():
    with pytest.raises(OtoloopError, match="needs saturation_dbfs"):
        loopback.run(TONES, "free", saturation_lag_us=50)
