"""Replay on another version, of a cut recording, and through another aid."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from live.rigs import HIGH_GAIN
from live.sessions import BANDS, run, session
from otoloop import OtoloopError
from otoloop.live import recording, replay, reprocess
from otoloop.live.recording import maker


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings") / "take"
    with session(HIGH_GAIN, record=folder)[0] as aid:
        run(aid, 3)
    return folder


@pytest.fixture
def take(original, tmp_path):
    return shutil.copytree(original, tmp_path / "take")


def edit(take, **keys):
    details = json.loads((take / "recording.json").read_text()) | keys
    (take / "recording.json").write_text(json.dumps(details))


def test_another_version_or_processor_is_named_with_the_departure(cli, take):
    assert json.loads((take / "recording.json").read_text())["version"] == maker()["version"]
    assert "bit for bit" in cli("replay", take).out
    events = (take / "events.jsonl").read_text()
    event = {"name": "gain_db", "value": HIGH_GAIN["forward.gain_db"] + 0.01, "ear": 0, "sample": 0}
    (take / "events.jsonl").write_text(events + json.dumps(event) + "\n")
    assert "have changed since" in cli("replay", take).err
    for keys, words in [({"vector": "other"}, "processor lacks"), ({"version": "0.0"}, "0.0")]:
        edit(take, **keys)
        result = cli("replay", take)
        assert not result.failed
        assert words in result.out
        assert "departs" in result.out
    assert -70 < replay(take).difference_db < -25  # 0.01 dB is -59 dB; in an open loop it howls


def test_a_cut_recording_is_never_called_whole(cli, take):
    sound, rate_hz = soundfile.read(take / "receiver.wav", dtype="float32")
    soundfile.write(take / "receiver.wav", sound[:8000], rate_hz, "FLOAT")
    assert not replay(take).whole
    edit(take, end=None)
    words = cli("replay", take).out
    assert "cut short" in words
    assert "bit for bit" not in words


def test_any_error_of_the_recorder_fails_the_run(tmp_path, monkeypatch):
    aid, _ = session(record=tmp_path)
    with pytest.raises(OtoloopError, match="ended early: TypeError"), aid:
        monkeypatch.setattr(recording, "asdict", None)
        aid.mark("lost")
        run(aid, 0.1)
    assert "TypeError" in aid.notes[-1]
    assert "TypeError" in json.loads((tmp_path / "recording.json").read_text())["fault"]


def test_overwriting_is_asked_for_and_leaves_nothing_old(cli, take, tmp_path):
    (take / "code").mkdir()
    with session(record=take, overwrite=True)[0]:
        pass
    assert not (take / "code").exists()
    out = tmp_path / "mine.wav"
    out.write_text("mine")
    assert "--overwrite" in cli("replay", take, "--out", out).err
    assert not cli("replay", take, "--out", out, "--overwrite").failed
    assert not cli("replay", take, "--out", out).failed
    assert "input" in cli("replay", take, "--out", take / "receiver.wav", "--overwrite").err


def test_a_session_runs_the_post_processors(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("otoloop.live.session.run_post", lambda *given: calls.append(given[:2]))
    with session({"post": ["denoise"]}, record=tmp_path)[0] as aid:
        pass
    assert calls == [(aid.config.post, tmp_path)]


def test_another_aid_hears_the_sound_without_its_feedback(cli, take, tmp_path):
    out, cancelled = tmp_path / "other.wav", soundfile.read(take / "cancelled.wav")[0]
    report = cli("replay", take, "--config", "default", "--set", "forward.gain_db=6", "--out", out)
    assert not report.failed
    heard = soundfile.read(out)[0]
    delay = np.correlate(heard[:8200], cancelled[:8000]).argmax()
    np.testing.assert_allclose(heard[delay:], 10 ** (6 / 20) * cancelled[:-delay], atol=1e-6)

    (tmp_path / "both.yaml").write_text(json.dumps({"fitting": {"left": BANDS, "right": BANDS}}))
    reprocess(take, tmp_path / "both.yaml", out)
    assert soundfile.info(out).channels == 2
    assert (
        "has 1"
        in cli("replay", take, "--config", "off", "--set", "microphones=2", "--out", out).err
    )
