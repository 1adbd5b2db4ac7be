"""Choosing devices, rig profiles, channels, and the limits of a calibrated rig."""

import numpy as np
import pytest

from live.rigs import FLAT, SimulatedAid, simulated_host
from otoloop import OtoloopError, load_config
from otoloop.live import Rig, load_rig
from otoloop.live.devices import Endpoint, choose
from otoloop.live.routing import route

ENDPOINTS = [
    Endpoint(0, "default", "ALSA", 2, 2, 48_000),
    Endpoint(1, "Microphone (Scarlett 2i2)", "MME", 2, 0, 44_100),
    Endpoint(2, "Speakers (Scarlett 2i2)", "MME", 0, 2, 44_100),
    Endpoint(3, "Microphone (Scarlett 2i2)", "Windows WASAPI", 2, 0, 48_000),
    Endpoint(4, "Speakers (Scarlett 2i2)", "Windows WASAPI", 0, 2, 48_000),
    Endpoint(5, "Speakers (Laptop)", "Windows WASAPI", 0, 2, 48_000),
]
ENTRY = {"device": "host", "mic_db_spl": 120, "receiver_db_spl": 110, "probe_return_db": -20} | FLAT
FITTING = {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 10}


@pytest.mark.parametrize(("host_api", "indices"), [(None, [3, 4]), ("mme", [1, 2])])
def test_devices_are_chosen_by_name_and_host_api(host_api, indices):
    assert [
        e.index for e in choose(Rig(device="scarlett", host_api=host_api), ENDPOINTS)
    ] == indices


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "Name the device"),
        ({"device": "Steinberg"}, "No input device"),
        ({"device": "2"}, "No input device"),
        ({"device": "default"}, "loudspeaker"),
        ({"device": "Scarlett", "output_device": "Speakers"}, "several"),
        ({"device": "Scarlett", "host_api": "ASIO"}, "host API"),
    ],
)
def test_there_is_no_fallback(keys, cause):
    with pytest.raises(OtoloopError, match=cause):
        choose(Rig(**keys), ENDPOINTS)


def test_a_renumbered_card_keeps_its_name():
    assert Endpoint(0, "USB: Audio (hw:2,0)", "ALSA", 2, 2, 48_000).lasting_name == "USB: Audio"


def test_the_shipped_profile_loads_and_options_override_it():
    rig = load_rig("bte-usb", {"device": "x", "input_channels": "2, 1", "rate_hz": None})
    assert (rig.device, rig.input_channels, rig.rate_hz) == ("x", (2, 1), 48_000)


def test_a_configuration_cannot_raise_the_limits_or_drop_the_guard():
    routing = route(load_config("slms", {"limiter.ceiling_dbfs": 0}), simulated_host())
    assert (routing.ceiling_dbfs, routing.config.guard.enabled) == (-20, True)
    assert routing.config.forward.gain_db == 10


def test_a_fitting_needs_a_calibration_and_plays_in_its_own_ear():
    config = load_config("default", {"fitting.right": FITTING})
    with pytest.raises(OtoloopError, match="otoloop calibrate"):
        route(config, simulated_host(ears=2))
    rig = Rig(calibration=[ENTRY | {"input_channel": 2, "output_channel": 2}])
    routing = route(config, simulated_host(ears=2, rig=rig))
    assert [port.channel for port in routing.receivers] == [2]
    assert routing.config.calibration.receiver_db_spl == 110


def test_a_calibration_of_other_hardware_is_refused():
    with pytest.raises(OtoloopError, match="no calibration for"):
        route(load_config(), simulated_host(rig=Rig(calibration=[ENTRY | {"device": "other"}])))


def test_each_calibrated_ear_is_limited_in_db_spl():
    right = ENTRY | {"input_channel": 2, "output_channel": 2, "receiver_db_spl": 122}
    noise = np.random.default_rng(0).normal(0, 0.1, 50_000)
    how = {"ears": 2, "rig": Rig(calibration=[ENTRY, right]), "paths": [np.zeros(1)]}
    with SimulatedAid({"ears": 2, "forward.gain_db": 40}, sound=noise / 1000, **how) as aid:
        aid.run(4.5)
        aid.earpiece.scale_sound(1000)
        aid.run(0.2)
    peaks_db_spl = 20 * np.log10(abs(aid.earpiece.heard).max(0)) + [110, 122]
    assert all(97 < peak <= 100.001 for peak in peaks_db_spl)
    assert aid.driver.config.limiter.sustained_dbfs == 85 - 110


@pytest.mark.parametrize(
    ("listed", "layout", "inputs"),
    [
        (None, (1, 2), [1, 2]),
        (None, (2, 3), [1, 2, 3, 4, 5, 6]),
        ("2, 1", (1, 2), [2, 1]),
        ("2, 1", (2, 1), [2, 1]),
        ([1, 2, 3], (1, 1), [1]),
        ([1, 3, 2, 4], (2, 1), [1, 2]),
        ([1, 2, 3, 4, 5, 6], (2, 2), [1, 2, 4, 5]),
        ([[6, 5, 4], 1], (2, 1), [6, 1]),
    ],
)
def test_each_ear_gets_its_own_microphones(listed, layout, inputs):
    config = load_config("off", dict(zip(("ears", "microphones"), layout, strict=True)))
    host = simulated_host(ears=2, microphones=3, rig=Rig(input_channels=listed))
    assert [port.channel for port in route(config, host).microphones] == inputs


@pytest.mark.parametrize("listed", [[], [1, 1], [[1], [2], [3]], [1, 2, 3, 4, 5], [[1, 2], [2, 3]]])
def test_channels_that_fit_no_ears_are_refused(listed):
    with pytest.raises(OtoloopError, match="input_channels"):
        load_rig(None, {"input_channels": listed})


def test_too_few_microphones_are_named():
    config = load_config("off", {"ears": 2, "microphones": 2})
    with pytest.raises(OtoloopError, match="needs 2 input channels for each of two ears"):
        route(config, simulated_host(ears=2))


def test_programs_run_under_the_rigs_calibration_and_limits():
    loud = {"limiter.ceiling_dbfs": 0, "calibration.receiver_db_spl": 60, "guard.enabled": False}
    config = load_config("default", {"programs": {"fitted": loud | {"fitting.right": FITTING}}})
    with pytest.raises(OtoloopError, match="not calibrated"):
        route(config, simulated_host(ears=2))
    rig = Rig(calibration=[ENTRY | {"input_channel": 2, "output_channel": 2}])
    routing = route(config, simulated_host(ears=2, rig=rig))
    program = routing.config.program("fitted")
    assert [port.channel for port in routing.receivers] == [2]
    assert (program.calibration.receiver_db_spl, program.guard.enabled) == (110, True)
    assert program.limiter.ceiling_dbfs <= 100 - 110
    assert program.limiter.sustained_dbfs == 85 - 110
