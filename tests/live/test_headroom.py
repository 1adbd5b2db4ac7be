"""What live mode says when its limits hold a fitting down."""

import pytest

from live.rigs import FLAT, simulated_host
from otoloop import load_config
from otoloop.live import Rig
from otoloop.live.routing import route
from otoloop.stages.compressor.headroom import speech_loss_db

CALIBRATION = [{"device": "host", "mic_db_spl": 120, "receiver_db_spl": 140} | FLAT]


def routed(gain_db, max_output_db_spl, **limits):
    fitting = {"fitting.left": {"gain_db": gain_db, "max_output_db_spl": max_output_db_spl}}
    host = simulated_host(16_000, rig=Rig(calibration=CALIBRATION, **limits))
    return route(load_config("default", {"programs": {"fitted": fitting}}), host)


def test_a_fitting_under_the_limits_gets_no_note():
    assert routed(10, 95).notes == ()


def test_the_losses_are_named_in_db():
    (note,) = routed(26.5, 125, peak_db_spl=120).notes
    assert "'fitted': its maximum output by 8 dB, and lasting speech at 65 dB SPL by 6 dB" in note


def test_the_ceiling_alone_takes_level_from_speech():
    config = routed(30, 125, peak_db_spl=90, sustained_db_spl=100).config.program("fitted")
    assert speech_loss_db(config) == pytest.approx(95 - 90 + 10, abs=5)
