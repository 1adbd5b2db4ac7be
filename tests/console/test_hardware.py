"""A device's steps, on a simulated host that stands in for every name."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from console.consoles import console
from live.rigs import STABLE_DB, simulated_host, until
from otoloop.live import Rig, load_rig, opening
from otoloop.live.routing import route

OUT = {"out_of_ear": True}
TONE = 0.05 * np.sqrt(2) * np.sin(2 * np.pi * np.arange(48) / 48)


@pytest.fixture
def bench(monkeypatch):
    """What the next host is made with. It runs as fast as it can unless it is `paced`."""
    settings = {"paced": True}

    def find(rig):
        host = simulated_host(rig=rig, **{k: v for k, v in settings.items() if k != "paced"})
        host.paced = settings["paced"]
        return host

    monkeypatch.setattr(opening, "find_device", find)
    return settings


def test_a_calibration_from_requests_is_stored_but_raises_no_limit(bench, tmp_path):
    with console(tmp_path, rig=Rig(device="any", uncalibrated_ceiling_dbfs=-25)) as client:
        assert client.status()["levels"]["unit"] == "dBFS"
        assert "not calibrated" in client.refusal("fitting/prescribe", left={500: 20, 4000: 30})
        assert client.status()["state"] == "running"
        assert "out of the ear" in client.refusal("calibration/tone", out_of_ear=False)

        bench.update(paced=False, sound=TONE)
        client.post("calibration/microphone", db_spl=94, **OUT)
        del bench["sound"]
        client.post("calibration/tone", seconds=0.1, **OUT)
        query = "out_of_ear=true&coupler=711&name=flat.csv"
        table = "Hz,dB\n" + "".join(f"{hz},0\n" for hz in np.geomspace(100, 10_000, 41).round())
        assert client.send("POST", f"/api/calibration/response/file?{query}", table).code == 200
        meter = {"coupler": "711", "db_spl": 80, **OUT}
        assert "disagree" in client.refusal("calibration/receiver", second_db_spl=60, **meter)
        client.post("calibration/receiver", second_db_spl=67, **meter)
        assert client.status()["state"] == "stopped"

        bench["paced"] = True
        client.post("rig/start")
        session = client.console.aid.session
        assert client.status()["levels"]["unit"] == "dB SPL"
        assert session.routing.ceiling_dbfs == -25
        assert "limiter" not in (tmp_path / client.post("config")["name"]).read_text()
        profile = load_rig(client.get("rig")["profile"])
    assert profile.calibration[0].mic_db_spl == pytest.approx(120, abs=0.1)
    assert route(client.console.aid.config, simulated_host(rig=profile)).ceiling_dbfs > -20


def test_checking_and_measuring_and_a_mute_that_ends_them(bench, tmp_path):
    with console(tmp_path) as client, ThreadPoolExecutor(1) as pool:
        client.change("gain_db", 25)
        client.post("rig/choose", device="any")
        bench["paced"] = False
        checks = {check["name"]: check["ok"] for check in client.post("rig/check")["checks"]}
        assert checks["path"] and checks["silence"]
        measured = client.post("rig/measure")
        assert measured["stable_gain_db"] == pytest.approx([STABLE_DB], abs=1)
        assert client.send("GET", f"/api/files/{measured['name']}").content[:4] == b"RIFF"

        bench["paced"] = True
        tone = pool.submit(client.refusal, "calibration/tone", seconds=30, **OUT)
        until(lambda: client.status()["state"] == "calibrating")
        assert client.change("mute", True) is None
        assert "mute ended" in tone.result(20)
        assert "muted" in client.refusal("rig/check")

        client.post("rig/start")
        status = client.status()
        assert (status["state"], status["set_gains_db"]) == ("muted", [10])  # not the scene's 25
        assert status["levels"]["ceiling"] <= -20


def test_a_device_that_fails_is_reported_and_the_scene_comes_back(bench, tmp_path):
    with console(tmp_path) as client:
        client.post("rig/choose", device="any", input_channels="7")
        assert "no input channel 7" in client.refusal("rig/start")
        status = client.status()
        assert status["state"] == "stopped"
        assert "no input channel 7" in status["fault"]
        assert client.send("POST", "/api/change", {"name": "gain_db", "value": 1}).code == 409
        client.post("rig/choose", device=None)
        client.post("rig/start")
        assert (client.status()["state"], client.status()["fault"]) == ("running", None)
