"""Loopback, sweeps and stimuli with programs and stages of the user's own."""

import json

import numpy as np
import pytest
import soundfile

from otoloop import OtoloopError, load_config, loopback, stimuli
from otoloop.study import sweep, sweeping
from otoloop.units import to_db

STAGE = """
from pathlib import Path
from otoloop.plugins import Parameter, Stage

SHARE = float(Path(__file__).with_name("share.txt").read_text())

class Softer(Stage):
    gain_db = Parameter(0, low=-40, high=0, unit="dB", help="Gain.")
    lasts_s = Parameter(1000, low=0, high=1000, unit="s", help="Then it gives NaN.")

    def __init__(self):
        self.count = 0

    def peak_gain_db(self):
        return self.gain_db

    def process(self, sound, out):
        for n in range(sound.shape[1]):
            self.count += 1
            out[0, n] = SHARE * 10 ** (self.gain_db / 20) * sound[0, n]
            if self.count > self.lasts_s * self.rate_hz and abs(sound[0, n]) > 50:
                out[0, n] = float("nan")
"""
STEADY = np.full(32_000, 0.001) * np.resize([1, 1, -1, -1], 32_000)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("chains")
    (home / "softer.py").write_text(STAGE)
    (home / "share.txt").write_text("1")
    (home / "aid.yaml").write_text(
        "canceller: {rule: 'off'}\nstages: [{stage: softer.py, lasts_s: 0.5}]\n"
        "programs: {'off': {forward: {gain_db: 0}, limiter: {ceiling_dbfs: -70}}}\n"
    )
    return home


def test_parameters_programs_and_marks_change_on_time(home):
    changes = ["softer.gain_db=-6@0.7", "mark=trial: 7@1", "program=off@1.5"]
    result = loopback.run(STEADY, [0.0], home / "aid.yaml", changes=changes)
    assert result.curves["ideal_dbfs"][[65, 140, 190]] == pytest.approx([-50, -56, -60], abs=0.1)
    assert to_db(result.receiver[20_000:22_000].std()) == pytest.approx(-56, abs=0.1)
    assert to_db(result.receiver[-2000:].std()) < -70 and not result.failed
    mark = result.engine.take_events()[1]
    assert (mark.value, mark.sample) == ("trial: 7", 16_000)


def test_a_failed_stage_fails_the_command_even_if_another_program_follows(home, cli, tmp_path):
    sound = tmp_path / "a.wav"
    soundfile.write(sound, np.r_[STEADY[:16_000], 20, STEADY[:8000]], 16_000, "FLOAT")
    scene = ["--path", "free", "--level", "keep", "--no-hasqi", "--no-picture"]
    scene += ["--change", "program=off@1.2", "--config", home / "aid.yaml"]
    outcome = cli("loopback", sound, *scene, "--out", tmp_path)
    assert outcome.failed and "'softer' raised an error or gave NaN" in outcome.err
    assert json.loads((tmp_path / "summary.json").read_text())["failed"] == ["softer"]
    study = {"configs": home / "aid.yaml", "sounds": sound, "paths": "free", "level": "keep"}
    assert "'softer'" in sweep(study, tmp_path / "study", jobs=1).rows[0]["error"]
    with pytest.raises(OtoloopError, match="'softer'"):
        stimuli.process(sound, load_config(home / "aid.yaml"), out=tmp_path / "stimuli")
    assert not (tmp_path / "stimuli").exists()


def test_a_sweep_sees_changes_to_stages_and_programs(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(sweeping, "write_report", lambda results, path: None)
    monkeypatch.chdir(tmp_path)
    assert not cli("new", "stage", "own", "--c").failed
    monkeypatch.chdir(tmp_path.parent)
    (tmp_path / "b.yaml").write_text("stages: [own.c]")
    (tmp_path / "study.yaml").write_text(
        "configs: off\nset: {programs: {b: b.yaml}}\nchanges: program=b@0.1\n"
        "sounds: noise\npaths: free\nseconds: 0.3\n"
    )

    def reused():
        results = sweep(tmp_path / "study.yaml", tmp_path / "out", jobs=1)
        assert not results.failures and "own.c" in [file.name for file in results.digests]
        return results.reused

    assert [reused(), reused()] == [0, 1]
    for name in ("b.yaml", "own.c"):
        with (tmp_path / name).open("a") as file:
            file.write("\nforward: {gain_db: 3}" if name == "b.yaml" else "\n")
        assert [reused(), reused()] == [0, 1], name


def test_a_sweep_sees_a_change_to_what_a_stage_reads(home, tmp_path, monkeypatch):
    monkeypatch.setattr(sweeping, "write_report", lambda results, path: None)
    study = {"configs": home / "aid.yaml", "sounds": "noise", "paths": "free", "seconds": 0.3}
    assert [sweep(study, tmp_path, jobs=1).reused for _ in range(2)] == [0, 1]
    try:
        (home / "share.txt").write_text("0.5")
        results = sweep(study, tmp_path, jobs=1)
    finally:
        (home / "share.txt").write_text("1")
    assert not results.reused and not results.failures and home / "share.txt" in results.digests
