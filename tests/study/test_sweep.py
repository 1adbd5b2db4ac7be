import csv
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from otoloop import OtoloopError, demo, load_config, loopback
from otoloop.paths import modelled_path
from otoloop.study import sweep, sweeping
from otoloop.study.statistics import estimate

SMALL = {"configs": ["nlms", "slms"], "sounds": "*.flac", "paths": "free", "over_db": 5}
FAULTY = """
import os
import numpy as np

class Faulty:
    def __init__(self, fault):
        self.filter, self.fault = np.zeros(8), fault

    def cancel(self, played, mic):
        if self.fault == "crash":
            os._exit(1)
        return mic * (1 / (self.fault != "raise"))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, start in (("=a é", 0), ("b", 60_000)):
        soundfile.write(f"{name}.flac", demo.speech()[start : start + 20_000], 16_000)
    for ear, gain in (("one", 1), ("two", 0.5)):
        for kind in ("free", "phone"):
            np.savetxt(f"{ear}_{kind}.txt", gain * modelled_path(kind))
    return tmp_path


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(sweeping, "write_report", lambda results, path: None)


def test_a_study_gives_what_loopback_gives(cli, folder):
    Path("p.yaml").write_text(
        "title: <i>p</i>\n"
        "configs: [off, {config: slms, vary: {canceller.p: [1, 2]}}]\n"
        "set: {forward.gain_db: 10}\n"
        "sounds: ['*.flac']\n"
        "paths: {changing: '*_free.txt then *_phone.txt@1'}\n"
    )
    report = cli("sweep", "p.yaml", "--jobs", 1, "--set", "forward.gain_db=20", "--json").json
    rows = list(csv.DictReader(Path("p-results/results.csv").read_text("utf-8").splitlines()))
    assert report["runs"] == len(rows) == 12 and rows[0]["sound"] == "'=a é.flac"
    last = rows[-1]
    assert (last["config"], last["canceller.p"]) == ("slms", "2")
    assert last["path"] == "two_free.txt then two_phone.txt@1"
    config = load_config("slms", {"canceller.p": 2, "forward.gain_db": 20})
    alone = loopback.run("b.flac", ["two_free.txt", "two_phone.txt@1"], config)
    assert float(last["asg_db"]) == pytest.approx(alone.summary["asg_db"], abs=1e-3)
    mean = np.mean([float(row["asg_db"]) for row in rows if row["canceller.p"] == "2"])
    assert report["means"][-1]["asg_db"] == pytest.approx(mean, abs=1e-3)
    page = Path("p-results/report.html").read_text("utf-8")
    assert page.count("<audio") == 4 and page.count("<img") == 2 and "<i>" not in page


def test_it_goes_on_after_a_stop_and_redoes_only_what_changed(folder, no_report):
    def stop_at_three(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep(SMALL, "out", jobs=1, progress=stop_at_three)
    resumed = sweep(SMALL, "out", jobs=1)
    assert resumed.reused == 3 and resumed.rows == sweep(SMALL, "fresh", jobs=1).rows
    next(Path("out").rglob("*.npz")).write_bytes(b"PK")
    assert sweep(SMALL, "out", jobs=1).reused == 3
    soundfile.write("b.flac", demo.speech()[:18_000], 16_000)
    assert sweep(SMALL, "out", jobs=1).reused == 2
    assert sweep(SMALL, "out", jobs=1, overrides={"over_db": 6}).reused == 0


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_run_is_redone_when_a_module_that_it_imports_changes(folder, no_report, jobs):
    Path("mine.py").write_text(
        "from otoloop.paths import modelled_path\n"
        "import first_helper\n"
        "class Mine:\n"
        "    filter = first_helper.SHARE * modelled_path()\n"
        "    def cancel(self, played, mic): return mic - played @ self.filter\n"
    )
    Path("first_helper.py").write_text("SHARE = __import__('second_helper').SHARE")
    study = {"configs": {"canceller": "mine.py:Mine"}, "sounds": "noise", "paths": "free"}
    study |= {"seconds": 0.2, "repeats": 2}
    for share, reused, asg_db in (("0.90", 0, 20), ("0.90", 2, 20), ("0.99", 0, 40)):
        Path("second_helper.py").write_text(f"SHARE = {share}")
        results = sweep(study, "out", jobs=jobs)
        assert results.reused == reused
        assert results.rows[0]["asg_db"] == pytest.approx(asg_db, abs=0.01)
        assert {"mine.py", "second_helper.py"} <= {file.name for file in results.digests}


def test_failed_runs_do_not_take_the_rest_with_them(cli, folder):
    Path("c.flac").write_bytes(b"no sound")
    Path("mine.py").write_text(FAULTY)
    Path("s.yaml").write_text(
        "configs: [{canceller: mine.py:Faulty, vary: {options.fault: [none, raise]}}]\n"
        "sounds: [b.flac, c.flac]\npaths: free\n"
    )
    outcome = cli("sweep", "s.yaml", "--jobs", 1)
    assert outcome.failed and "3 of 4 runs failed" in outcome.err
    rows = list(csv.DictReader(Path("s-results/results.csv").read_text().splitlines()))
    assert rows[0]["asg_db"] == "0" and "damaged" in rows[2]["error"]
    assert "ZeroDivisionError" in rows[1]["error"] and "mine.py, line 12" in rows[1]["error"]
    assert "ZeroDivisionError" in Path("s-results/report.html").read_text("utf-8")


def test_a_crashed_process_fails_only_its_own_run(folder, no_report):
    Path("mine.py").write_text(FAULTY)
    crashing = {"canceller": "mine.py:Faulty", "options": {"fault": "crash"}}
    study = SMALL | {"configs": [crashing, "slms"], "sounds": "b.flac"}
    crashed, fine = sweep(study, "out", jobs=2).rows
    assert "crashed" in crashed["error"] and fine["asg_db"] > 3


def test_a_dask_cluster_gives_the_same(folder, no_report):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=2, processes=False, **local) as cluster:
        there = sweep(SMALL, "there", scheduler=cluster.scheduler_address)
    assert not there.failures and there.rows == sweep(SMALL, "here", jobs=1).rows


def test_the_search_finds_the_edge(folder, no_report):
    study = {"configs": ["off", "slms"], "sounds": "speech", "paths": "free", "seconds": 4}
    off, slms = sweep(study | {"search": True}, "out", jobs=1).rows
    assert 11 < off["highest_gain_db"] <= 16.01 < slms["highest_gain_db"] - 5
    above = loopback.run(
        "speech", "free", "slms", seconds=4, over_db=slms["highest_over_db"] + 1, noise_db=-40
    )
    assert above.summary["howl_ms"] > 40 or above.summary["gain_error_db"] > 1


def test_patterns_pair_front_and_rear_paths(folder, no_report):
    study = SMALL | {"configs": "slms", "sounds": "b.flac", "paths": "*_free.txt,*_phone.txt"}
    rows = sweep(study | {"vary": {"microphones": [1, 2]}}, "out", jobs=1).rows
    assert rows[-1]["path"] == "two_free.txt,two_phone.txt" and len(rows) == 4
    config = load_config("slms", {"microphones": 2})
    alone = loopback.run("b.flac", "two_free.txt,two_phone.txt", config, over_db=5)
    assert rows[-1]["asg_db"] == alone.summary["asg_db"] != rows[-2]["asg_db"]


def test_rotation_repeats_and_two_ears(folder, no_report):
    study = SMALL | {"configs": "slms", "paths": "*_free.txt+*_phone.txt", "set": {"ears": 2}}
    rows = sweep(study | {"pairing": "rotate", "repeats": 2, "noise_db": 0}, "out", jobs=1).rows
    cases = [(row["sound"][0], row["path"][:3], row["seed"]) for row in rows if row["ear"]]
    assert cases == [("=", "one", 0), ("=", "one", 1), ("b", "two", 0), ("b", "two", 1)]
    assert len({row["asg_db"] for row in rows}) == 8


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sound": "speech"}, "Did you mean 'sounds'"),
        ({"sounds": "*.wav"}, r"No file matches '\*.wav'"),
        ({"sounds": []}, "sounds cannot be"),
        ({"paths": "*.txt then *_phone.txt@1"}, "do not pair up"),
        ({"configs": ["slsm"]}, "Did you mean 'slms'"),
        ({"configs": ["slms", "slms"]}, "both called 'slms'"),
        ({"vary": {"canceller.p": [1]}}, "nlms, p=1.*does nothing"),
        ({"set": {"forward.gain_db": 20}}, "both set the gain"),
        ({"vary": {key: list(range(100)) for key in "abcdef"}}, "over 100,000 runs"),
        ({"rule": "camfit"}, "needs `listeners`"),
        ({"scores": "pesq"}, "No score is called"),
        ({"configs": [{"canceller": "mine"}]}, "FILE.py:Class"),
    ],
)
def test_a_bad_study_is_refused_before_any_run(folder, keys, cause):
    with pytest.raises(OtoloopError, match=cause):
        sweep(SMALL | keys, "out")
    assert "out" not in os.listdir()  # noqa: PTH208


def test_the_interval_of_independent_runs_is_students():
    values = [1.0, 4.0, 2.0, 8.0]
    wanted = stats.ttest_1samp(values, 0).confidence_interval().high - 3.75
    assert estimate(values, "abcd", "xxxx") == pytest.approx((3.75, 3.75 - wanted, 3.75 + wanted))
    assert estimate(values, "aaaa", "xxxx").half_width == pytest.approx(wanted)
    assert estimate([1.0], "a", "x") == (1, None, None)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=12), st.sampled_from([1, np.inf]))
def test_an_interval_holds_its_mean_and_stays_in_range(values, highest):
    mean, low, high = estimate(values, range(len(values)), bounds=(0, highest))
    assert 0 <= low <= mean <= high <= highest and np.isfinite(high)


def test_the_interval_of_rare_howls_covers_their_mean():
    random = np.random.default_rng(0)
    draws = (random.random((300, 20)) < 0.3) * random.exponential(100, (300, 20))
    found = [estimate(values, range(20), bounds=(0, 8000)) for values in draws]
    assert np.mean([low <= 30 <= high for _, low, high in found]) > 0.9


@pytest.mark.parametrize(
    "spreads", [(1, 1, 0, 1), (0.1, 2, 0, 0.3), (2, 0.1, 0, 0.3), (0, 0, 0, 1), (0.3, 0.3, 2, 0.3)]
)
def test_the_interval_covers_the_truth_when_runs_share_their_factors(spreads):
    random, factors = np.random.default_rng(0), np.indices((4, 5, 1 + 5 * bool(spreads[2])))
    factors, covered = factors.reshape(3, -1), 0
    for _ in range(300):
        *shared, own = random.standard_normal((4, factors.shape[1])) * np.c_[list(spreads)]
        _, low, high = estimate(
            own + sum(map(np.take, shared, factors, strict=True)), *factors.tolist()
        )
        covered += low < 0 < high
    assert covered / 300 > 0.91
