"""The howl guard, on modelled paths and synthetic sound."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample_poly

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


@pytest.mark.parametrize("saturation_dbfs", [-20, -30])
@pytest.mark.parametrize("over_db", [3, 8, 15])
def test_a_howl_that_the_receiver_holds_below_the_ceiling_ends(over_db, saturation_dbfs):
    config = load_config("off", GUARDED | {"forward.gain_db": 15 + over_db})
    result = sudden_feedback(config, 15, level=-60 - over_db, saturation_dbfs=saturation_dbfs)
    assert result.summary["limiter_ms"] == 0
    assert 0 < result.summary["howl_ms"] <= 500


@pytest.mark.parametrize("octaves", [1, 2])
def test_a_low_howl_ends(octaves):
    path = resample_poly(PATH, 2**octaves, 1)
    result = loopback.run(SPEECH, path, load_config("off", GUARDED), over_db=10, level=-60)
    assert 0 < result.summary["start_howl_ms"] + result.summary["howl_ms"] <= 500


@pytest.mark.parametrize("over_db", [0, 0.3])
def test_a_loop_at_the_edge_does_not_ring_on(over_db):
    config = load_config("off", GUARDED | {"forward.gain_db": 15 + over_db})
    assert sudden_feedback(config, 15, level=-45).summary["howl_ms"] <= 500


@pytest.mark.parametrize(
    ("keys", "scene"),
    [
        ({}, {"round_trip": 200, "round_trip_error": -200}),
        ({}, {"round_trip_error": 100}),
        ({"forward.delay_ms": 1}, {}),
        ({"forward.delay_ms": 40}, {}),
        ({"rate_hz": 8000}, {}),
        ({"rate_hz": 48_000}, {}),
    ],
)
def test_a_howl_ends_in_any_loop(keys, scene):
    config = load_config("off", GUARDED | keys)
    path = np.ravel(modelled_path("free", config.rate_hz))
    result = loopback.run("speech", path, config, over_db=10, level=-60, seconds=3, **scene)
    assert result.engine.status().howls
    assert result.summary["start_howl_ms"] + result.summary["howl_ms"] <= 500


@pytest.mark.parametrize("rule", RULES)
def test_the_gain_returns_once_the_canceller_has_cured_the_howl(rule):
    result = sudden_feedback(fitted(rule, "default"), 15, level=-55)
    assert result.summary["howl_ms"] <= 500
    assert result.summary["guard_ms"] < 2000
    assert result.engine.status().guard_db > -1


def with_and_without_guard(config, sound):
    engines = [Engine(config.updated({"guard.enabled": on}), 32) for on in (True, False)]
    guarded, bare = (engine.process(np.float32(sound)) for engine in engines)
    assert engines[0].status().howls == 0
    return guarded, bare


@pytest.mark.parametrize("preset", ["off", "default"])
@pytest.mark.parametrize("db_spl", [65, 80, 95])
def test_speech_in_the_limiter_is_no_howl(preset, db_spl):
    limits = {"limiter.ceiling_dbfs": -15, "limiter.sustained_dbfs": -30}
    config = fit(LOSS | {"left": [60] * 6}, "nal-r", config=preset, overrides=limits)
    sound = SPEECH / SPEECH.std() * 10 ** ((db_spl - 115) / 20)
    guarded, bare = with_and_without_guard(config, sound)
    assert 20 * np.log10(guarded.std() / bare.std()) == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("hz", [160, 315, 400, 440, 460, 526, 550, 750])
def test_a_low_tone_is_never_interrupted(hz):
    guarded, bare = with_and_without_guard(load_config("off"), tone(hz, -25, seconds=1))
    assert np.abs(guarded - bare).max() < 0.03 * np.abs(bare).max()


@pytest.mark.parametrize("hz", [250, 1000, 4000, 6000])
@pytest.mark.parametrize("dbfs", [-25, -15, 0])
def test_a_tone_is_left_clean(hz, dbfs):
    guarded, bare = with_and_without_guard(load_config("off"), tone(hz, dbfs, seconds=1))
    assert (guarded - bare)[RATE // 2 :].std() < 0.01 * bare.std()


@pytest.mark.parametrize("sound", ["noise", "beeps", "beats", "warble"])
def test_sounds_that_resemble_a_howl_are_not_cut(sound):
    time = np.arange(4 * RATE) / RATE
    noise = np.random.default_rng(0).standard_normal(len(time))
    sounds = {
        "noise": noise,
        "beeps": tone(3100, 0, 4) * (time % 0.4 < 0.13) + 0.03 * noise,
        "beats": tone(3000, 0, 4) + tone(3020, 0, 4),
        "warble": np.sin(2 * np.pi * 3000 * time + 30 * np.sin(2 * np.pi * 5 * time)),
    }
    guarded, bare = with_and_without_guard(load_config("off"), sounds[sound])
    assert 20 * np.log10(guarded.std() / bare.std()) == pytest.approx(0, abs=0.5)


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
def test_the_jitter_does_not_depend_on_how_blocks_are_cut(cuts):
    sound, config = tone(3150, -40, seconds=1), fitted("fig6")
    whole, engine = Engine(config, 32).process(sound), Engine(config, 32)
    parts = [engine.process(part) for part in np.split(sound, sorted(cuts)) if len(part)]
    assert not np.array_equal(whole, Engine(fitted("fig6", guard=False), 32).process(sound))
    assert np.array_equal(np.concatenate(parts), whole)
