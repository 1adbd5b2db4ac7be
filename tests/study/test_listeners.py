"""Scores for a listener, and studies over a file of listeners."""

import csv
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile

from otoloop import OtoloopError, demo, load_config, loopback, stimuli
from otoloop.fitting import fit
from otoloop.metrics import scores
from otoloop.study import sweep, sweeping

needs_scores = pytest.mark.skipif(
    not all(map(find_spec, ("clarity", "pystoi"))), reason=scores.INSTALL
)
SPEECH = demo.speech()[8_000:20_000].astype(float)
HZ = [250, 500, 1000, 2000, 4000, 6000]
LOSS = dict(zip(HZ, [30, 35, 45, 55, 65, 70], strict=True))
PEOPLE = """id,ear,250,500,1000,2000,4000
Ann,left,20,25,30,40,50
Ann,right,40,45,50,55,60
Bo,left,30,30,40,45,45
Bo,right,30,30,35,40,45
Cy,right,10,15,30,50,60
"""
STUDY = {"listeners": "people.csv", "sounds": "speech", "paths": "free", "seconds": 1.5}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people.csv").write_text(PEOPLE)


@needs_scores
def test_two_ears_against_a_mono_reference_score_as_the_packages_do(cli, folder):
    from clarity.evaluator.haspi import haspi_v2
    from clarity.utils.audiogram import Audiogram
    from pystoi import stoi

    noisy = SPEECH + SPEECH.std() * np.random.default_rng(1).standard_normal(len(SPEECH)) / 2
    soundfile.write("clean.wav", SPEECH, 16_000, "FLOAT")
    soundfile.write("aided.wav", np.c_[0 * noisy, 3 * noisy], 16_000, "FLOAT")
    files = "--reference", "clean.wav", "--estimate", "aided.wav", "--audiogram", "people.csv"
    chosen = "--listener", "Bo", "--scores", "HASPI,estoi", "--db-spl", 60
    (row,) = cli("evaluate", *files, *chosen, "--json").json["scores"]
    ear = Audiogram(np.array([30, 30, 35, 40, 45, 45]), np.array(HZ))
    wanted = haspi_v2(SPEECH, 16_000, 3 * noisy, 16_000, ear, 60 - 20 * np.log10(SPEECH.std()))[0]
    assert row["haspi"] == pytest.approx(wanted, abs=0.03) and 0.05 < wanted < 0.98
    assert row["estoi"] == pytest.approx(stoi(SPEECH, noisy, 16_000, extended=True), abs=1e-4)
    assert row["ears"][0] == {"haspi": 0, "estoi": 0} and row["hasqi"] is None


@needs_scores
def test_stoi_allows_for_delay_and_knows_when_it_cannot_tell():
    assert scores.score(["stoi"], SPEECH, np.roll(SPEECH, 160), 16_000)["stoi"] > 0.999
    assert scores.score(["stoi"], SPEECH[:4500], SPEECH[:4500], 16_000) == {"stoi": None}


@needs_scores
def test_a_fitting_helps_its_listener_alike_in_loopback_and_in_process(tmp_path):
    sound, audiogram = np.tile(SPEECH, 2), {"left": LOSS}
    scene = {"level": -55, "scores": "hasqi", "audiogram": audiogram, "excerpt_s": (0.75, 1.5)}
    config, bare = fit(audiogram, "nal-r"), load_config("off", {"forward.gain_db": 0})
    aided, unaided = (loopback.run(sound, [0.0], x, **scene).summary for x in (config, bare))
    assert aided["listener_hasqi"] > 0.8 > 0.4 > unaided["listener_hasqi"]
    soundfile.write(tmp_path / "a.wav", SPEECH, 16_000, "FLOAT")
    options = {"db_spl": 60, "scores": "hasqi", "audiogram": audiogram}
    (made,) = stimuli.process(tmp_path / "a.wav", config, out=tmp_path / "out", **options)
    assert made.scores["hasqi"] == pytest.approx(aided["listener_hasqi"], abs=0.08)


def test_a_missing_package_is_named_before_the_work(monkeypatch):
    monkeypatch.setitem(scores.PACKAGES, "stoi", "not_installed")
    with pytest.raises(OtoloopError, match=r"STOI.*pip install --no-deps pyclarity pystoi"):
        loopback.run("speech", "free", scores="stoi")
    root = Path(__file__).parents[2]
    for file in ("docs/scores.md", "pyproject.toml"):
        assert scores.INSTALL in (root / file).read_text("utf-8")


def test_each_listener_is_fitted_by_each_rule(folder):
    results = sweep(STUDY | {"configs": [{"rule": "nal-r"}, {"rule": "half-gain"}]}, "out", jobs=1)
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    halves = [row for row in rows if row["config"] == "half-gain"]
    assert [(row["listener"], row["side"][0]) for row in halves] == [
        *zip(["Ann", "Ann", "Bo", "Bo", "Cy"], "lrlrr", strict=True)
    ]
    alone = loopback.run(
        "speech", "free", fit("people.csv", "half-gain", listener="Cy"), seconds=1.5
    )
    assert float(halves[-1]["margin_db"]) == pytest.approx(alone.summary["margin_db"], abs=1e-3)
    assert float(halves[-1]["average_db_hl"]) == 38.75 and results.means[0]["runs"] == 3
    assert results.means[0]["held_ms_low"] >= 0 and results.curves("nal-r")["asg_db_ci95"].any()
    for name in ("audiograms", "figures", "listeners", "curves"):
        assert Path(f"out/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert "<svg" in Path(f"out/{name}.svg").read_text("utf-8")


def test_only_a_changed_listener_is_redone_and_a_faulty_one_is_named(folder, monkeypatch):
    monkeypatch.setattr(sweeping, "write_report", lambda results, path: None)
    study = STUDY | {"configs": "off", "seconds": 0.1, "set": {"fitting.right.attack_ms": 20}}
    assert not sweep(study, "out", jobs=1).failures
    Path("people.csv").write_text(
        PEOPLE.replace("Bo,left,30", "Bo,left,35") + "Di,left,9,9,9,9,888"
    )
    with pytest.raises(OtoloopError, match=r"Listener Di: .*888.*skip_faulty"):
        sweep(study, "out", jobs=1)
    results = sweep(study, "out", overrides={"listeners.skip_faulty": True}, jobs=1)
    assert (results.reused, len(results.runs)) == (2, 3) and "left out: 1" in results.notes[0]


@needs_scores
def test_a_pause_is_not_scored():
    sound = np.r_[SPEECH, SPEECH / 30]
    result = loopback.run(sound, "free", "off", scores="stoi", excerpt_s=(0.8, 1.5))
    assert result.summary["stoi"] is None and "is a pause" in result.notes[-1]
