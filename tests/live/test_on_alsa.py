"""Through PortAudio's ALSA host. ALSA's JACK plugin stands in for a sound card."""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

from live.rigs import STABLE_DB, command, lacking, need_jack, speech
from otoloop.live import SoftwareEarpiece, replay
from otoloop.paths import modelled_path

RATE_HZ, PERIOD = 48_000, 256
# PortAudio 19.6 asserts unless one of the devices fails to open.
DEVICES = """
pcm.card {
    type jack
    playback_ports { 0 earpiece:receiver_1  1 earpiece:receiver_2 }
    capture_ports { 0 earpiece:microphone_1  1 earpiece:microphone_2 }
}
pcm.converting { type plug  slave.pcm card }
pcm.absent { type hw  card 30 }
"""


@pytest.fixture
def earpiece(tmp_path, monkeypatch):
    """Only the left ear has a feedback path."""
    need_jack()
    plugin = any(Path("/usr/lib").glob("*/alsa-lib/libasound_module_pcm_jack.so"))
    lacking(None if plugin else "libasound2-plugins is not installed")
    (tmp_path / "alsa.conf").write_text(DEVICES)
    path = np.outer(modelled_path("free", RATE_HZ), [1, 0])
    with SoftwareEarpiece([path], speech(RATE_HZ), block_frames=PERIOD, ears=2) as running:
        monkeypatch.setenv("ALSA_CONFIG_PATH", os.fspath(tmp_path / "alsa.conf"))
        yield running


def otoloop(*arguments):
    with command(*arguments) as process:
        out, err = process.communicate(timeout=60)
    return process.returncode, out, err


def await_sound(process):
    assert any("running" in line for line in process.stdout), process.stderr.read()


def test_one_ear_hears_its_own_microphone_and_stalls_are_counted(earpiece, tmp_path):
    live = "live", "--device", "converting", "--record", tmp_path / "run"
    with command(*live) as process:
        await_sound(process)
        for _ in range(2):
            earpiece.shift(0, stall_ms=60)
            time.sleep(0.4)
        process.terminate()
        out, err = process.communicate(timeout=20)
    assert process.returncode == 0, err
    assert f"(ALSA), {RATE_HZ} Hz, blocks of {PERIOD}." in err
    assert float(err.partition("Stable up to ")[2].split()[0]) == pytest.approx(STABLE_DB, abs=2)
    assert int(out.partition("Xruns: ")[2].partition(".")[0]) >= 2
    assert replay(tmp_path / "run").exact


def test_the_advice_names_the_hosts_period(earpiece):
    _, out, _ = otoloop("doctor", "--device", "card", "--block", 64, "--json")
    findings = {check["name"]: check["finding"] for check in json.loads(out)["checks"]}
    assert f"period is {PERIOD} frames. --block cannot shorten it" in findings["delay"]


def test_a_rate_that_it_refuses_gets_one_plain_line(earpiece):
    status, _, err = otoloop("doctor", "--device", "card", "--rate", 16_000)
    assert status == 1
    assert err.startswith("otoloop: 'card' cannot run at 16000 Hz. It takes 48000 Hz")
    assert len(err.splitlines()) == 1


def test_the_death_of_a_jack_server_is_no_crash(earpiece):
    with command("live", "--device", "card") as process:
        await_sound(process)
        earpiece.server.process.kill()
        assert process.wait(20) == 1
        assert "otoloop: The device 'card'" in process.stderr.read()
