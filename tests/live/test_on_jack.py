"""Through real PortAudio, on the software earpiece. A loaded machine adds xruns of its own, so
these tests wait for conditions, and the exact figures are checked on the simulated clock."""

import json
import os
import select
import signal
import sys
import time

import numpy as np
import pytest
import soundfile

from live.rigs import (
    HIGH_GAIN,
    STABLE_DB,
    command,
    howl_ms,
    misalignment_db,
    need_jack,
    speech,
    until,
)
from otoloop import load_config
from otoloop.live import Session, SoftwareEarpiece, measure, replay
from otoloop.live.doctor import examine
from otoloop.live.rig import Rig
from otoloop.paths import modelled_path

GAIN_DB = HIGH_GAIN["forward.gain_db"]
LIVE = "live", "--device", "earpiece"


@pytest.fixture(autouse=True)
def _jack():
    need_jack()


def earpiece(rate_hz=48_000, block_frames=256, **options):
    options = {"sound": speech(rate_hz), "listen_s": 60} | options
    return SoftwareEarpiece(rate_hz=rate_hz, block_frames=block_frames, **options)


def await_sound(process):
    assert any("running" in line for line in process.stdout), process.stderr.read()


@pytest.mark.parametrize("rate_hz", [48_000, 44_100])
def test_high_gain_through_a_telephone_and_a_shift_with_python_busy(tmp_path, rate_hz):
    config = load_config("default", HIGH_GAIN)
    with earpiece(rate_hz) as ear, Session("earpiece", config, record=tmp_path) as aid:

        def spin_until(condition):
            deadline = time.monotonic() + 20
            while not condition(aid.status()):
                assert time.monotonic() < deadline
                sum(range(1_000_000))

        def loud(status):
            return status.ears[0].gain_db > GAIN_DB - 1

        spin_until(loud)
        before, started = aid.status(), ear.frames
        assert before.delay.round_trip_ms == pytest.approx(256_000 / rate_hz, abs=0.5)
        ear.use_path(1)
        spin_until(lambda status: status.seconds > before.seconds + 1.5 and loud(status))
        ear.shift(100, stall_ms=20)
        spin_until(lambda status: status.delay.round_trip_ms > before.delay.round_trip_ms + 1.5)
        spin_until(loud)
        assert aid.status().timing.xruns
    howling = howl_ms(ear.heard[:, 0], speech(rate_hz), GAIN_DB, rate_hz)
    assert howling[100 * started // rate_hz :].sum() <= 500
    assert abs(ear.heard).max() <= 0.1
    assert replay(tmp_path).exact


def test_one_command_needs_nothing_else():
    with command("live", "--device", "simulated", "--seconds", 1.5, "--json") as process:
        out, err = process.communicate(timeout=60)
    assert process.returncode == 0, err
    report = json.loads(out)
    assert (report["ceiling_dbfs"], report["set_gains_db"]) == (-20, [10])
    assert report["delay"]["total_ms"] == pytest.approx(8, abs=0.2)
    assert report["stable_gains_db"] == [pytest.approx(STABLE_DB, abs=2)]


def test_the_earpiece_command_offers_a_device():
    with command("earpiece", "--rate", 16_000, "--block", 128, "--json") as server:
        name = json.loads(server.stdout.readline())["server"]
        environment = os.environ | {"JACK_DEFAULT_SERVER": name}
        with command("devices", "--json", env=environment) as process:
            devices = json.loads(process.communicate(timeout=60)[0])["devices"]
        server.terminate()
        assert server.wait(20) == 0
    assert ("earpiece", 16_000) in [(device["name"], device["rate_hz"]) for device in devices]


def test_a_path_is_measured_and_drift_is_refused():
    with earpiece(44_100) as ear:
        result = measure("earpiece")
        ear.drift(60)
        with pytest.raises(ValueError, match="drift apart"), Session("earpiece"):
            pass
    assert misalignment_db(result.taps[:, 0], modelled_path("free")) < -30


def test_exact_zeros_are_named():
    with earpiece(sound=np.zeros(1), paths=[np.zeros(1)]):
        assert "macOS" in examine(Rig(device="earpiece"), load_config())[-1].finding


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_fades_out(number):
    tone = 0.003 * np.sin(2 * np.pi * np.arange(96) / 96)
    with earpiece(sound=tone) as ear, command(*LIVE) as process:
        await_sound(process)
        until(lambda: ear.heard[-4800:].std() > 0.005)
        process.send_signal(number)
        assert process.wait(20) == 0
    heard = abs(ear.heard[:, 0])
    end = np.flatnonzero(heard > 1e-6)[-1]
    assert heard[end - 48 : end].max() < 0.2 * heard[end - 4800 : end].max()


@pytest.mark.parametrize("loss", ["server", "device"])
def test_a_loss_ends_it_with_the_cause_and_a_whole_recording(tmp_path, loss):
    with earpiece() as ear, command(*LIVE, "--record", tmp_path) as process:
        await_sound(process)
        ear.server.process.kill() if loss == "server" else ear.unplug()
        assert process.wait(6) == 1
        assert "otoloop: The device 'earpiece'" in process.stderr.read()
    assert replay(tmp_path).exact


def test_after_kill_9_the_files_open(tmp_path):
    with earpiece(), command(*LIVE, "--record", tmp_path) as process:
        next(line for line in process.stdout if int(line.split()[0]) >= 3)
        process.kill()
        process.wait()
    assert soundfile.info(tmp_path / "cancelled.wav").duration > 1.5
    assert replay(tmp_path).exact


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_keys_in_a_terminal(tmp_path, monkeypatch):
    import pty

    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs}
    with earpiece(), command(*LIVE, "--record", tmp_path, **terminal) as process:
        os.close(theirs)
        steps = {"": "q quit", "+": "of 11", "a": "B: nlms", "b": "BYPASSED", "f": "FROZEN"}
        for key, sign in (steps | {"m": "MUTED", "q": "Ran for"}).items():
            os.write(ours, key.encode())
            shown, deadline = b"", time.monotonic() + 20
            while sign.encode() not in shown:
                assert time.monotonic() < deadline
                assert select.select([ours], [], [], 20)[0]
                shown += os.read(ours, 4096)
        assert process.wait(20) == 0
    os.close(ours)
    assert replay(tmp_path).exact
