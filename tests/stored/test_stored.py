"""Golden outputs, and one file of each format as version 0.1.0 wrote it. Never edit those files."""

from pathlib import Path

import numpy as np
import pytest
import yaml

from kernel.scenes import error_db
from otoloop import demo, load_config, offline
from otoloop.live import replay
from otoloop.live.rig import load_rig
from stored import golden

FOLDER = Path(__file__).with_name("format-1")


def holds(opened, stored):
    """Whether every value in `stored` is in `opened`, which may have more keys."""
    if isinstance(stored, dict):
        return all(holds(opened[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(opened) == len(stored) and all(map(holds, opened, stored, strict=True))
    return opened == stored


@pytest.mark.parametrize("name", golden.CASES)
def test_the_output_is_as_pinned(name):
    assert error_db(golden.CASES[name]()[-golden.KEPT :], np.load(golden.FILE)[name]) < -50


@pytest.mark.parametrize(
    ("file", "load"),
    [
        ("config.yaml", load_config),
        ("fitting.yaml", load_config),
        ("recording/config.yaml", load_config),
        ("rig.yaml", load_rig),
    ],
)
def test_settings_open_whole(file, load):
    stored = yaml.safe_load((FOLDER / file).read_text(encoding="utf-8"))
    del stored["format"]
    assert holds(load(FOLDER / file).model_dump(mode="json"), stored)


@pytest.mark.parametrize(("method", "file"), [("code", "dictionary.npz"), ("nmf", "nmf.npz")])
def test_models_open_and_run(method, file):
    speech = demo.speech()[:16_000]
    first, *others = offline.run(method, speech, 16_000, model=FOLDER / file).values()
    assert error_db(first + sum(others), speech) < -40
    assert error_db(first, speech) < -1


def test_a_recording_replays():
    result = replay(FOLDER / "recording")
    assert result.seconds == 0.96
    assert result.largest_difference < 0.05
