"""The routes, as a script or the page uses them."""

import csv
import io
import json
import re
import signal
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
import pytest
from websockets.sync.client import connect

from console.consoles import console
from live.rigs import STABLE_DB, command, need_jack, until
from otoloop import load_config
from otoloop.fitting import fit
from otoloop.live import replay
from otoloop.paths import read_paths, stable_gain_db

DOCS = Path(__file__).parents[2] / "docs" / "control.md"
PROGRAMS = {"programs": {"=soft": {"forward.gain_db": -5}, "same": {"like": "main"}}}
LEFT = {"250": 15, "500": 20, "1000": 25, "2000": 30, "4000": 35, "6000": 40}


@pytest.fixture
def client(tmp_path):
    with console(tmp_path / "folder", PROGRAMS) as client:
        yield client


def holds(client):
    return [hold["stage"] for hold in client.status()["holding"]]


def test_changes_are_recorded_at_the_samples_that_the_replies_give(client, tmp_path):
    assert client.post("recording/start") == {"name": "take-1"}
    changes = [("gain_db", 12), ("mark", "<b>=1</b>"), ("program", "=soft"), ("mute", True)]
    samples = [client.change(*change) for change in changes]
    assert client.send("GET", "/api/files/take-1").code == 409
    assert "Stop the recording" in client.refusal("fitting/prescribe", left=LEFT)
    until(lambda: client.status()["sample"] > samples[-1] + 800)
    client.post("recording/stop")
    zipfile.ZipFile(io.BytesIO(client.send("GET", "/api/files/take-1").content)).extractall(
        tmp_path
    )
    take = tmp_path / "take-1"
    events = [json.loads(line) for line in (take / "events.jsonl").read_text().splitlines()]
    found = [next(e["sample"] for e in events if (e["name"], e["value"]) == c) for c in changes]
    assert np.ptp(np.subtract(samples, found)) == 0  # a recording counts from its own start
    assert replay(take).whole


def test_the_stream_shows_the_true_path_and_the_status_says_what_holds_the_gain(client):
    client.post("scene", sound="music", level_db_spl=50)
    client.change("bypass", True)
    client.change("gain_db", 30)
    until(lambda: holds(client) == ["cap"])
    status = client.status()
    assert status["holding"][0]["reduction_db"] == pytest.approx(30 - (STABLE_DB - 3), abs=2)
    assert status["margins_db"][0] == pytest.approx(3, abs=0.6)
    assert status["levels"]["ceiling"] == pytest.approx(100)
    assert status["levels"]["microphone"][0] == pytest.approx(50, abs=9)
    with connect(client.socket_url("stream"), proxy=None) as stream:
        frames = [json.loads(stream.recv(20)) for _ in range(6)]
    ear, gain_db = frames[-1]["plots"][0], frames[-1]["status"]["ears"][0]["gain_db"]
    assert max(ear["loop_gain_db"]["remaining"]) == pytest.approx(gain_db - STABLE_DB, abs=0.3)
    error = np.subtract(ear["path"], ear["true_path"])
    assert np.linalg.norm(error) < 0.3 * np.linalg.norm(ear["true_path"])
    columns = [column for frame in frames for column in frame["plots"][0]["microphone_dbfs"]]
    assert np.argmax(np.mean(columns, axis=0)) * 62.5 < 1200  # the music's notes
    with connect(client.socket_url("sound"), proxy=None) as stream:
        sound = np.concatenate([np.frombuffer(stream.recv(20), "<f4") for _ in range(8)])
    assert 20 * np.log10(sound.std()) + 120 == pytest.approx(50 + gain_db, abs=9)


def test_fitting_adjusting_undoing_and_saving(client):
    table = b"Hz;Left\r\n" + "".join(f"{hz};{db}\r\n" for hz, db in LEFT.items()).encode()
    read = client.send("POST", "/api/audiogram/file?name=Ann.csv", table).data
    assert read["thresholds_db_hl"] == {"left": LEFT}
    assert read["understood"].startswith("Ann.csv")
    assert "impossible" in client.refusal("fitting/prescribe", left=LEFT | {"500": 130})

    client.change("mute", True)
    client.post("fitting/prescribe", left=LEFT, rule="fig6")
    assert client.status()["state"] == "muted"  # though the aid has restarted
    client.change("mute", False)
    before = client.get("fitting")
    assert before["thresholds_db_hl"] == {"left": LEFT}
    speech = client.get("fitting/speech-map")["left"]
    assert speech["sii_aided"][0] > speech["sii_unaided"][0]

    client.post("fitting/gain", side="left", frequency_hz=2000, level_db_spl=65, gain_db=4)
    expected = np.array(before["ears"]["left"]["gains_db"])
    expected[1, 4] = 4
    assert client.get("fitting")["ears"]["left"]["gains_db"] == pytest.approx(expected, abs=0.1)
    tuned = load_config(client.folder / client.post("config")["name"])
    assert tuned.fitting == client.console.aid.session.state.config.fitting

    client.post("fitting/undo")
    saved = load_config(client.folder / client.post("config")["name"])
    assert saved.fitting == saved.program("=soft").fitting == fit({"left": LEFT}, "fig6").fitting
    assert (saved.limiter, saved.calibration) == (load_config().limiter, load_config().calibration)
    client.post("fitting/undo")
    status = client.status()
    assert (status["fitted"], status["set_gains_db"]) == (False, [10])
    assert "nothing to undo" in client.refusal("fitting/undo")


def test_a_saved_configuration_keeps_each_programs_own_changes(client):
    client.change("gain_db", 13)
    client.change("canceller", "nlms")
    saved = load_config(client.folder / client.post("config")["name"])
    gains_db = [saved.program(name).forward.gain_db for name in ("main", "=soft", "same")]
    assert (gains_db, saved.canceller.rule) == ([13, -5, 10], "nlms")


def test_a_blind_comparison_hides_the_program_and_logs_the_truth(client):
    client.post("comparison/start", a="main", b="=soft", blind=True)
    played = []
    for _ in range(24):
        client.post("comparison/play", side="B")
        played.append(client.console.aid.session.state.program)
        client.post("comparison/choose", side="B")
    status = client.status()
    assert (status["program"], status["comparison"]["number"]) == ("", 25)
    assert client.get("comparison")["trials"] == []
    assert client.send("GET", "/api/files/choices-1.csv").code == 409
    assert "comparison" in client.refusal("change", name="program", value="main")
    assert [trial["program"] for trial in client.post("comparison/end")["trials"]] == played
    assert set(played) == {"main", "=soft"}
    rows = csv.DictReader(
        io.StringIO(client.send("GET", "/api/files/choices-1.csv").content.decode())
    )
    assert [row["program"] for row in rows] == [name.replace("=", "'=") for name in played]


def test_the_learned_path_is_saved_at_true_gain(client):
    client.change("gain_db", 22)
    until(
        lambda: client.status()["margins_db"][0] > 12 and client.status()["ears"][0]["gain_db"] > 21
    )
    file = client.folder / client.post("path")["name"]
    assert stable_gain_db(read_paths(str(file), 16_000, 1).taps[:, 0]) == pytest.approx(
        STABLE_DB, abs=4
    )


def test_the_description_covers_the_status_and_the_manual_covers_the_routes(client):
    described = client.send("GET", "/openapi.json").data
    assert set(described["components"]["schemas"]["ConsoleStatus"]["properties"]) == set(
        client.status()
    )
    for path, methods in described["paths"].items():
        for method in methods:
            assert f"`{method.upper()} {path}`" in DOCS.read_text(encoding="utf-8")


def address_of(process):
    line = process.stdout.readline()
    return re.fullmatch(r".* (http://127\.0\.0\.1:\d+/\?token=\w{32})\n", line)[1]


def test_the_command_runs_the_manuals_trial_loop_and_ends_cleanly(tmp_path, monkeypatch, capsys):
    loop = re.search(r"```py\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)[1]
    with command("console", "--no-browser", "--port", 0, cwd=tmp_path) as process:
        monkeypatch.setattr("sys.argv", ["trials.py", address_of(process)])
        with monkeypatch.context() as quick:
            quick.setattr("time.sleep", lambda seconds: None)
            exec(loop, {})
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
        assert "Traceback" not in process.stderr.read()
    samples = [int(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert len(samples) > 2
    assert samples == sorted(set(samples))
    assert not list(tmp_path.iterdir())


def test_live_serves_the_same_interface_and_takes_a_form(tmp_path):
    need_jack()
    line = "live", "--device", "simulated", "--block", 512, "--control"
    with command(*line, cwd=tmp_path) as process:
        url, token = address_of(process).split("?")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert json.load(direct.open(f"{url}api/change?{token}", b"name=mute&value=true"))["sample"]
        status = json.load(direct.open(f"{url}api/status?{token}"))
        assert (status["muted"], status["restartable"], status["scene"]) == (True, False, None)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


def test_bad_options_end_with_one_message(cli, client, tmp_path):
    (tmp_path / "file").touch()
    for arguments, words in (
        (["console", "--port", client.host.rpartition(":")[2]], "Cannot listen"),
        (["console", "--block", 64], "need --device"),
        (["console", "--folder", tmp_path / "file"], "should name a folder"),
        (["live", "--port", 1], "belong to --control"),
    ):
        outcome = cli(*arguments)
        assert outcome.failed
        assert words in outcome.err


def test_one_muted_ear_is_told_apart_and_stays_muted_through_a_restart(tmp_path):
    with console(tmp_path, {"ears": 2}) as client:
        client.change("mute", True, ear=1)
        until(lambda: holds(client) == ["muted"])
        assert not client.status()["muted"]
        client.post("rig/stop")
        client.post("rig/start")
        assert client.status()["muted"]
