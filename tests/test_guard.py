"""The howl guard, on modelled paths and synthetic sound."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otoloop import Engine, demo, load_config, loopback
from otoloop.fitting import fit
from otoloop.paths import modelled_path

RATE = 16_000
GUARDED = {"guard.enabled": True}
LOSS = {"frequencies": [250, 500, 1000, 2000, 4000, 6000], "left": [30, 35, 45, 55, 65, 70]}
RULES = ["nal-r", "half-gain", "fig6"]
SPEECH = np.ravel(demo.speech())
PATH = np.ravel(modelled_path("free"))
PATH = PATH / np.abs(np.fft.rfft(PATH, 4096)).max()  # so that it is stable up to a gain of 0 dB


def fitted(rule, config="off", guard=True):
    return fit(LOSS, rule, config=config, overrides={"guard.enabled": guard})


def sudden_feedback(config, stable_gain_db, **scene):
    path = PATH * 10 ** (-stable_gain_db / 20)
    paths = [path / 1000, loopback.PathChange(path, at_s=1.5)]
    return loopback.run(SPEECH, paths, config, **scene)


def tone(hz, dbfs, seconds=3):
    wave = np.sin(2 * np.pi * hz * np.arange(seconds * RATE) / RATE)
    return (wave * np.sqrt(2) * 10 ** (dbfs / 20)).astype(np.float32)


@pytest.mark.parametrize("ceiling_dbfs", [-1, -20])
@pytest.mark.parametrize(("over_db", "longest_ms"), [(2, 500), (15, 200), (30, 200)])
def test_a_howl_under_flat_gain_ends_and_stays_away(ceiling_dbfs, over_db, longest_ms):
    changes = {"limiter.ceiling_dbfs": ceiling_dbfs, "forward.gain_db": 15 + over_db}
    result = sudden_feedback(load_config("off", GUARDED | changes), 15, level=-60 - over_db)
    assert 0 < result.summary["howl_ms"] <= longest_ms


@pytest.mark.parametrize("rule", RULES)
def test_a_howl_that_a_fitting_holds_below_the_ceiling_ends_and_stays_away(rule):
    bare, guarded = (sudden_feedback(fitted(rule, guard=on), 12, level=-55) for on in (False, True))
    assert bare.summary["howl_ms"] > 3000
    assert bare.summary["limiter_ms"] == 0
    assert guarded.summary["howl_ms"] <= 500


@pytest.mark.parametrize("over_db", [3, 10])
def test_a_howl_that_the_receiver_holds_below_the_ceiling_ends(over_db):
    config = load_config("off", GUARDED | {"forward.gain_db": 15 + over_db})
    result = sudden_feedback(config, 15, level=-65, saturation_dbfs=-20)
    assert result.summary["limiter_ms"] == 0
    assert 0 < result.summary["howl_ms"] <= 600


@pytest.mark.parametrize("rule", RULES)
def test_the_gain_returns_once_the_canceller_has_cured_the_howl(rule):
    result = sudden_feedback(fitted(rule, "default"), 15, level=-55)
    assert result.summary["howl_ms"] <= 500
    assert result.summary["guard_ms"] < 2000
    assert result.engine.status().guard_db > -1


def test_the_gain_returns_after_a_loud_sound():
    engine = Engine(load_config("default", {"forward.gain_db": 20}), 32)
    noise = np.random.default_rng(0).standard_normal(RATE).astype(np.float32)
    engine.process(0.2 * noise)
    assert engine.status().guard_db < -6
    engine.process(0.001 * np.tile(noise, 2))
    assert engine.status().guard_db == 0


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("dbfs", [-50, -25])
def test_speech_is_never_cut_and_steady_tones_read_true(rule, dbfs):
    speech = (SPEECH / SPEECH.std() * 10 ** (dbfs / 20)).astype(np.float32)
    for sound in (speech, tone(1000, dbfs), tone(3150, dbfs)):
        engines = [Engine(fitted(rule, guard=on), 32) for on in (False, True)]
        bare, guarded = (engine.process(sound)[RATE:] for engine in engines)
        assert engines[1].status().howls == 0
        assert 20 * np.log10(guarded.std() / bare.std()) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("hz", [1000, 2000, 3010, 3950])
def test_a_loud_tone_with_stable_feedback_is_not_cut(hz):
    config = load_config("off", GUARDED | {"forward.gain_db": 20})
    result = loopback.run(tone(hz, -32), PATH / 30, config, level=-32)
    assert result.engine.status().howls == 0
    assert result.summary["guard_ms"] < 400


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, RATE), max_size=30))
def test_the_dips_do_not_depend_on_how_blocks_are_cut(cuts):
    sound, config = tone(3150, -40, seconds=1), fitted("fig6")
    whole, engine = Engine(config, 32).process(sound), Engine(config, 32)
    parts = [engine.process(part) for part in np.split(sound, sorted(cuts)) if len(part)]
    assert not np.array_equal(whole, Engine(fitted("fig6", guard=False), 32).process(sound))
    assert np.array_equal(np.concatenate(parts), whole)
