"""What is asked of each of PortAudio's hosts, and from which thread."""

import sys
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

from live.rigs import need_jack, simulated_host
from otoloop import load_config
from otoloop.core.kernel import ffi, lib
from otoloop.live import Rig, Session, SoftwareEarpiece
from otoloop.live.devices import Endpoint, buffering, rates_to_try
from otoloop.live.driver import Driver
from otoloop.live.opening import open_device
from otoloop.live.routing import route

CARD = Endpoint(0, "card", "ALSA", 2, 2, 44_100, 384 / 44_100)


@pytest.mark.parametrize(
    ("host_api", "rate_hz"), [("ALSA", 48_000), ("ASIO", 48_000), ("Core Audio", 44_100)]
)
def test_a_rate_that_is_only_the_hosts_habit_is_passed_over(host_api, rate_hz):
    card = replace(CARD, host_api=host_api)
    assert rates_to_try(Rig(), card, card)[0] == rate_hz
    assert rates_to_try(Rig(rate_hz=32_000), card, card) == (32_000,)


@pytest.mark.parametrize("host_api", ["ALSA", "Core Audio", "ASIO", "Windows WASAPI"])
@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000, 96_000])
def test_buffers_within_the_budget_are_tried_before_the_hosts_own(host_api, rate_hz):
    (block, latency_s), last = buffering(Rig(), replace(CARD, host_api=host_api), rate_hz)
    assert latency_s + (block or 0) / rate_hz < 0.005
    assert last == (None, None)


def test_a_short_buffer_set_in_an_asio_panel_is_kept():
    card = replace(CARD, host_api="ASIO", latency_s=0.001)
    assert buffering(Rig(), card, 48_000) == [(None, None)]


def test_jack_is_never_asked_for_a_block():
    server = replace(CARD, host_api="JACK Audio Connection Kit")
    assert buffering(Rig(block_frames=64), server, 48_000) == [(None, None)]


def test_the_simulated_device_is_calibrated_for_any_layout():
    need_jack()
    bands = {"frequencies_hz": [250, 500, 1000, 2000, 4000, 6000], "gain_db": 20}
    config = load_config("default", {"microphones": 3, "fitting.right": bands})
    with open_device(Rig(device="simulated", block_frames=512), config) as device:
        routing = route(config, device)
    assert [port.channel for port in (*routing.microphones, *routing.receivers)] == [4, 5, 6, 2]
    assert routing.ceiling_db_spl == 100
    assert -22 < routing.ceiling_dbfs <= -20  # the equaliser needs a little room


def test_a_late_period_is_one_xrun_whether_or_not_the_host_reports_it():
    driver = Driver(route(load_config("off"), simulated_host()))
    lib.oto_live_set_slack(driver.kernel, 0.15)
    mic, out = (ffi.from_buffer(np.zeros(128, np.float32)) for _ in range(2))
    for period in range(1, 31):
        time.sleep(0.2 if period in (10, 20) else 0)
        for block in range(4):
            flags = 4 if (period, block) == (21, 0) else 0
            times = ffi.new("double[]", [block, period, block])
            lib.oto_live_callback(mic, out, 64, times, flags, driver.kernel)
    lib.oto_live_count(driver.kernel, driver.counts, ffi.NULL)
    counts = driver.counts
    assert (counts.xruns, counts.block_frames, counts.period_frames) == (2, 64, 256)


def test_one_thread_makes_every_call_of_every_session(monkeypatch):
    need_jack()
    sounddevice, threads = sys.modules["sounddevice"], {}
    library = sounddevice._lib

    class Spy:
        def __getattr__(self, name):
            threads.setdefault(threading.current_thread(), set()).add(name)
            return getattr(library, name)

    monkeypatch.setattr(sounddevice, "_lib", Spy())
    with SoftwareEarpiece(block_frames=512):
        for _ in range(2):
            with Session("earpiece", "off"):
                pass
    (calls,) = threads.values()
    assert {"Pa_Initialize", "Pa_OpenStream", "Pa_CloseStream", "Pa_Terminate"} <= calls
