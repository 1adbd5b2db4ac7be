import gc
import re
import weakref
from pathlib import Path

import numpy as np
import pytest

from otoloop import OtoloopError, load_config, loopback
from otoloop.paths import modelled_path
from otoloop.study import sweep

FREE = modelled_path("free")


class Oracle:
    def __init__(self, share=1.0):
        self.filter = share * FREE

    def cancel(self, played, mic):
        return mic - played @ self.filter


def run(canceller, **scene):
    return loopback.run("speech", FREE, "off", canceller=canceller, seconds=0.6, **scene)


@pytest.mark.parametrize("round_trip", [5, 32, 200])
def test_the_true_path_cancels_all_feedback(round_trip):
    result = run(Oracle, round_trip=round_trip, level="keep")
    alone = loopback.run("speech", [0.0], "off", seconds=0.6, level="keep")
    assert result.cancelled == pytest.approx(alone.microphone, abs=1e-6)
    assert result.engine.feedback_estimate()[round_trip:] == pytest.approx(FREE)


def test_it_lives_just_as_long_as_the_result_s_engine():
    made = weakref.WeakSet()
    engine = run(lambda: made.add(canceller := Oracle()) or canceller, round_trip=32).engine
    gc.collect()
    assert len(made) == 1
    assert engine.feedback_estimate()[32:] == pytest.approx(FREE)
    del engine
    for _ in range(2):  # the first ends the kernel, which lets go of its parts
        gc.collect()
    assert not made


def test_it_is_measured_like_ours(tmp_path):
    aid = {"canceller": Oracle, "vary": {"options.share": [0.9, 0.99]}}
    study = {"configs": [aid], "sounds": "noise", "paths": "free", "seconds": 0.5}
    rows = sweep(study, tmp_path, jobs=1).rows
    assert [row["asg_db"] for row in rows] == pytest.approx([20, 40], abs=0.01)
    assert rows[0]["config"] == "Oracle"


def test_each_ear_gets_its_own():
    made = []
    two = load_config("off", {"ears": 2})
    loopback.run("noise", FREE, two, canceller=lambda: made.append(1) or Oracle(), seconds=0.1)
    assert len(made) == 2


@pytest.mark.parametrize(
    ("cancel", "error", "cause"),
    [
        (lambda self, played, mic: 1 / 0, ZeroDivisionError, "division"),
        (lambda self, played, mic: None, OtoloopError, "one sample for each"),
        (lambda self, played, mic: mic * np.nan, OtoloopError, "diverged"),
    ],
)
def test_its_faults_come_out(cancel, error, cause):
    with pytest.raises(error, match=cause):
        run(type("Broken", (Oracle,), {"cancel": cancel}))


def test_the_manuals_example_holds_a_loop_that_would_howl():
    page = (Path(__file__).parents[2] / "docs" / "own-canceller.md").read_text("utf-8")
    example = {}
    exec(re.search(r"<<'END'\n(.*?)^END", page, re.DOTALL | re.MULTILINE)[1], example)
    scene = {"over_db": 6, "seconds": 4}
    result = loopback.run("speech", "free", "off", canceller=example["BlockNlms"], **scene)
    assert result.summary["asg_db"] > 12 and result.summary["howl_ms"] == 0
