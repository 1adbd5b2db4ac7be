"""The C callback and its converters, on a simulated clock."""

import numpy as np
import pytest

from live.rigs import simulated_host
from otoloop import load_config
from otoloop.core.kernel import ffi, lib
from otoloop.live import Rig, conversion_delay_ms
from otoloop.live.driver import Driver
from otoloop.live.routing import route

NO_PATH = [np.zeros(1)]


def run(sound, rate_hz, blocks=(96,), overrides=None, preset="off", round_trip=None, **host):
    """What is heard in an open loop, less the host's own delay of one block."""
    host = simulated_host(rate_hz, blocks, sound=sound, paths=NO_PATH, **host)
    with Driver(
        route(load_config(preset, {"forward.gain_db": 0} | (overrides or {})), host)
    ) as driver:
        if round_trip:
            driver.change("round_trip", round_trip)
            driver.change("freeze", True)  # it would take a repeating sound for feedback
        driver.change("mute", False)
        driver.wait(len(sound) / rate_hz + 0.1)
    return host.acoustics.heard[max(blocks) :][: len(sound)]


def gain_and_delay(rate_hz, **how):
    """From 1 to 4 kHz, by a sum of tones that repeats every 50 ms."""
    period, bins = rate_hz // 20, np.arange(50, 201)
    spectrum = np.zeros(period // 2 + 1, complex)
    spectrum[bins] = np.exp(2j * np.pi * np.random.default_rng(0).random(len(bins)))
    heard = run(np.tile(np.fft.irfft(spectrum, period), 16) / 10, rate_hz, **how)[-period:, 0]
    response = 10 * np.fft.rfft(heard)[bins] / spectrum[bins]
    return 20 * np.log10(abs(response)), -np.diff(np.unwrap(np.angle(response))) / (
        2 * np.pi * 0.02
    )


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000, 96_000])
def test_the_delay_setting_includes_conversion(rate_hz):
    gain_db, delay_ms = gain_and_delay(rate_hz, overrides={"forward.delay_ms": 3})
    assert abs(gain_db).max() < 0.1
    assert delay_ms == pytest.approx(3, abs=0.08)


@pytest.mark.parametrize("rate_hz", [44_100, 48_000])
def test_low_latency_takes_under_2_ms_on_a_rig_of_3_ms(rate_hz):
    round_trip = round(16 * (3 + conversion_delay_ms(16_000, rate_hz)))
    assert gain_and_delay(rate_hz, preset="low-latency", round_trip=round_trip)[1].max() < 2


@pytest.mark.parametrize("rate_hz", [44_100, 48_000])
@pytest.mark.parametrize("tone_hz", [1000, 6000, 9500, 15_000])
def test_nothing_aliases_or_images(rate_hz, tone_hz):
    tone = 0.01 * np.sin(2 * np.pi * tone_hz / rate_hz * np.arange(rate_hz * 8 // 10))
    spectrum = abs(np.fft.rfft(run(tone, rate_hz)[-rate_hz // 10 :, 0])) / (rate_hz / 20) / 0.01
    assert spectrum[tone_hz // 10] == pytest.approx(float(tone_hz < 8000), abs=0.02)
    assert np.delete(spectrum, tone_hz // 10).max() < 10 ** (-65 / 20)


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
def test_varying_blocks_give_the_same_sound(rate_hz):
    sound = np.random.default_rng(0).normal(0, 0.01, rate_hz)
    steady, varying = (run(sound, rate_hz, b)[-rate_hz // 3 :] for b in [(333,), (1, 333, 7, 64)])
    assert steady.any()
    np.testing.assert_array_equal(steady, varying)


@pytest.mark.parametrize(("ears", "microphones"), [(1, 3), (2, 2), (2, 3)])
def test_each_ear_plays_its_front_microphone(ears, microphones):
    cycles = 10 * np.arange(1, ears * microphones + 1)
    tones = 0.01 * np.sin(2 * np.pi * np.outer(np.arange(44_100), cycles) / 4410) + cycles / 1000
    layout = {"ears": ears, "microphones": microphones}
    host = simulated_host(44_100, sound=tones, paths=NO_PATH, **layout)
    with Driver(route(load_config("off", layout | {"forward.gain_db": 0}), host)) as driver:
        driver.change("mute", False)
        driver.wait(1)
    heard = host.acoustics.heard[35_280:39_690]
    expected = np.zeros((2206, ears))
    expected[cycles[::microphones], range(ears)] = 0.01
    np.testing.assert_allclose(abs(np.fft.rfft(heard, axis=0)) / 2205, expected, atol=4e-4)


def test_dc_is_blocked():
    assert abs(run(np.full(48_000, 0.05), 48_000)[-4800:]).max() < 1e-5


@pytest.mark.parametrize("rate_hz", [16_000, 44_100])
def test_no_input_passes_the_ceiling_or_reaches_another_channel(rate_hz):
    host = simulated_host(rate_hz, ears=2, rig=Rig(input_channels=2, output_channels=2))
    driver = Driver(route(load_config("off", {"forward.gain_db": 60}), host))
    driver.change("mute", False)
    rng = np.random.default_rng(0)
    mic = rng.choice([-1, 1, 0, 50], (rate_hz * 9 // 10, 2)).astype(np.float32)
    mic.ravel()[::101] = rng.choice([np.nan, np.inf, -1e30], len(mic.ravel()[::101]))
    out = np.full_like(mic, np.nan)
    lib.oto_live_callback(*map(ffi.from_buffer, (mic, out)), len(mic), ffi.NULL, 0, driver.kernel)
    assert not out[:, 0].any()
    assert 0.05 < abs(out[:, 1]).max() <= 0.1


def test_it_fades_out_when_python_stops_polling():
    host = simulated_host(paths=NO_PATH)
    with Driver(route(load_config("off"), host)) as driver:
        driver.change("mute", False)
        driver.wait(0.1)
        host.wait(1.5)
    heard = host.acoustics.heard[:, 0]
    assert heard[48_000:52_000].any()
    assert not heard[56_000:].any()
