"""Users' files in live mode. They are in C, which builds quickly; Python's go the same way."""

import json
import shutil

import numpy as np
import pytest
import soundfile

from live.rigs import until
from live.sessions import TONE, events, run, session
from otoloop import OtoloopError
from otoloop.live import replay

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture
def new(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(kind, name):
        assert not cli("new", kind, name, "--c").failed
        return tmp_path / f"{name}.c"

    return write


def save(aid, file, text):
    count = len(aid.notes)
    file.write_text(text)
    until(lambda: len(aid.notes) > count, 60)
    run(aid, 0.1)
    return aid.notes[-1]


def test_a_saved_stage_is_swapped_in_and_a_broken_one_is_not(new, cli, tmp_path):
    file, take = new("stage", "softer"), tmp_path / "take"
    first = file.read_text()
    overrides = {"stages": [file], "canceller.rule": "off", "programs.flat": "off"}
    host = {"sound": TONE, "paths": [np.zeros(1)]}
    aid, _ = session(overrides | {"forward.gain_db": 0}, paced=True, host=host, record=take)
    with aid:
        run(aid, 0.3)
        level_db = aid.status().meters["softer.level_db"]
        assert "Kept the earlier softer.c. softer.c, line 1" in save(aid, file, "#error no\n")
        assert "Kept the earlier" in aid.status().notes[0]
        start = aid.use_program("flat")
        aid.use_program("main")  # which builds the stage anew, from the version that passed
        aid.change("softer.gain_db", -6)
        halved = first.replace("= powf(10, value / 20)", "= powf(10, value / 20) / 2")
        assert save(aid, file, halved) == "Loaded the new softer.c."
        run(aid, 0.4)
        assert aid.status().meters["softer.level_db"] == pytest.approx(level_db - 12, abs=0.5)
        assert not aid.status().notes
    swap = next(event["sample"] for event in events(take) if event["name"] == "stages")
    around = soundfile.read(take / "receiver.wav")[0][swap - 400 : swap + 1200]
    not_the_tone = around[2:] - 2 * np.cos(np.pi / 8) * around[1:-1] + around[:-2]
    assert swap > start
    assert abs(not_the_tone).max() < 0.01 * abs(around).max()

    assert "softer.c, and replay runs only code that you name" in cli("replay", take).err
    assert cli("replay", take, "--code", file).failed  # only the last version
    (tmp_path / "first.c").write_text(first)
    assert replay(take, code=[file, tmp_path / "first.c"]).exact
    assert cli("replay", take, "--code", take / "code", "--json").json["exact"]


def test_a_saved_canceller_starts_cold_from_a_stable_gain(new, tmp_path):
    file = new("canceller", "mine")
    overrides = {"canceller.rule": file, "forward.gain_db": 12}
    aid, _ = session(overrides, paced=True, record=tmp_path / "take")
    with aid:
        assert aid.status().canceller == "mine.c"
        assert "Loaded" in save(aid, file, file.read_text().replace("0.005f", "0.01f"))
        assert aid.status().ears[0].gain_db < 12
    assert replay(tmp_path / "take", code=[tmp_path / "take"]).exact


def test_a_recording_cannot_bring_in_code(tmp_path):
    take, code = tmp_path / "take", tmp_path / "other.py"
    code.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "other.yaml").write_text(f"stages: [{code}]\ncanceller.rule: {code}")
    with session(record=take)[0]:
        pass
    config, lines = (take / "config.yaml").read_text(), (take / "events.jsonl").read_text()
    for old, other in [
        ("stages: []", f"stages: [{code}]"),
        ("programs: {}", f"programs: {{b: {tmp_path / 'other.yaml'}}}"),
    ]:
        (take / "config.yaml").write_text(config.replace(old, other))
        with pytest.raises(OtoloopError, match="not recorded with it"):
            replay(take)
    (take / "config.yaml").write_text(config)
    for name, value in [
        ("stages", [str(code)]),
        ("canceller", {"rule": str(code)}),
        ("canceller", str(tmp_path / "other.yaml")),
    ]:
        event = json.dumps({"name": name, "value": value, "ear": None, "sample": 160})
        (take / "events.jsonl").write_text(f"{lines}{event}\n")
        with pytest.raises(OtoloopError, match=r"not recorded with it|cannot be"):
            replay(take)
    assert not (tmp_path / "ran").exists()
