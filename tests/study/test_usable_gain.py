"""The search for the usable gain, and margins from the gain in force at each frequency."""

import numpy as np
import pytest

from otoloop import Engine, OtoloopError, load_config, loopback
from otoloop.paths import modelled_path, stable_gain_db
from otoloop.units import to_db

FREE, PHONE = modelled_path("free"), modelled_path("phone")
BANDS_HZ = [250, 500, 1000, 1500, 2000, 3000, 4000, 6000]


def fitted(preset, gain_db, **bands):
    return load_config(preset, {"fitting.left": {"gain_db": gain_db, **bands}})


def test_with_no_canceller_the_worst_path_sets_the_gain(cli, tmp_path):
    scene = "--path", "free", "--path", "phone@1", "--config", "off", "--seconds", 3
    quick = "--no-hasqi", "--no-picture", "--json", "--out", tmp_path
    report = cli("loopback", "speech", *scene, "--find-gain", *quick).json
    assert -6 <= report["usable_gain_db"] <= 0
    counted_from_db = report["highest_gain_db"] - report["usable_gain_db"]
    assert counted_from_db == pytest.approx(stable_gain_db(PHONE), abs=0.05)
    assert report["gain_db"] == report["highest_gain_db"] and report["howl_ms"] <= 40
    assert report["level_dbfs"] + report["gain_db"] == pytest.approx(-26)


def test_a_fitting_bears_what_the_same_flat_gain_does():
    flat, fitting = (
        loopback.run("speech", "free", config, seconds=8, level=level, find_gain=True)
        for config, level in (("slms", "auto"), (fitted("slms", 12, max_output_db_spl=120), -38))
    )
    assert fitting.summary["usable_gain_db"] == pytest.approx(flat.summary["usable_gain_db"], abs=1)
    spare_db = fitting.summary["highest_gain_db"]
    assert 12 + spare_db == pytest.approx(flat.summary["highest_gain_db"], abs=1.1)
    assert f"has {spare_db:.1f} dB to spare" in fitting.headline
    assert fitting.config.forward.gain_db == 0


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        ({"seconds": 2}, "at least 2.5 s"),
        ({"changes": ["gain_db=3@1"]}, "no change of gain"),
        ({"paths": [0.0]}, "no feedback"),
        ({"level": -3, "seconds": 2.5}, "No gain is usable"),
    ],
)
def test_a_search_that_could_tell_nothing_is_refused(scene, cause):
    with pytest.raises(OtoloopError, match=cause):
        loopback.run("speech", config="off", find_gain=True, **{"paths": "free"} | scene)


@pytest.mark.parametrize("level_dbfs", [-75, -45])
def test_the_margin_follows_the_gain_that_the_compressor_gives(level_dbfs):
    config = fitted("off", [30, 30, 25, 15, 10, 0, 0, 0], ratio=2, max_output_db_spl=120)
    noise = 10 ** (level_dbfs / 20) * np.random.default_rng(0).standard_normal(32_000)
    result = loopback.run(noise, FREE / 100, config, level="keep")
    spectra = (
        np.fft.rfft(x[16_000:].reshape(-1, 200) * np.hanning(200)) for x in (noise, result.receiver)
    )
    heard, played = (np.mean(abs(x) ** 2, axis=0) for x in spectra)
    loop_db = to_db(np.fft.rfft(FREE / 100, 200)) + 10 * np.log10(played / heard)
    assert result.summary["margin_db"] == pytest.approx(-loop_db.max(), abs=1)
    assert result.summary["margin_db"] > result.summary["max_stable_gain_db"] - 30 + 10


def test_the_margin_follows_a_change_of_fitting():
    config = fitted("off", 0).updated({"programs": {"loud": fitted("off", 10)}})
    result = loopback.run("noise", FREE, config, level=-70, seconds=2, changes=["program=loud@1"])
    wanted = stable_gain_db(FREE) - np.array([0, 10])
    assert result.curves["margin_db"][[90, 150]] == pytest.approx(wanted, abs=0.1)


def test_an_engines_status_believes_what_loopback_does():
    config = fitted("default", [5, 10, 20, 25, 30, 35, 35, 35], ratio=2.5, knee_db_spl=30)
    result = loopback.run("speech", "free", config, seconds=5, level=-55, noise_db=-30)
    engine = Engine(config, 32)
    engine.process(result.microphone[:64_000])
    assert engine.status().margin_db == pytest.approx(
        result.curves["believed_margin_db"][400], abs=0.01
    )
    assert -10 < result.summary["believed_margin_db"] - result.summary["margin_db"] < 4
    assert result.summary["unstable_ms"] < 500
