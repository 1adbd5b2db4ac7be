"""The default canceller's core against the textbook's, and what it must do in a closed loop."""

import ctypes
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import eigvalsh, toeplitz
from scipy.signal import lfilter

from kernel import kalman_reference
from kernel.scenes import (
    RATE,
    ROUND_TRIP,
    closed_loop,
    delayed,
    error_db,
    filtered,
    noise,
    speech,
    tone,
)
from kernel.transcript import KERNELS, compiled
from otoloop import Engine, load_config
from otoloop.loopback import PathChange
from otoloop.paths import modelled_path, stable_gain_db

STATES = 48


@pytest.fixture(scope="module")
def core(tmp_path_factory):
    names = ("cancellers/covariance.c", "cancellers/change.c", "vector/portable.c", "dsp/memory.c")
    sources = [KERNELS / name for name in names]
    sources.append(Path(__file__).with_name("covariance_runner.c"))
    library = tmp_path_factory.mktemp("core") / "core.so"
    run = ctypes.CDLL(compiled("cc", ["-shared", "-fPIC"], sources, library)).run
    floats = np.ctypeslib.ndpointer(np.float32, flags="C")
    run.argtypes = floats, ctypes.c_int, floats, floats, floats, ctypes.c_int
    run.restype = ctypes.c_bool
    return run


@pytest.mark.parametrize(("seed", "prior_power"), [(0, 1e-3), (1, 0.03), (2, 1)])
def test_the_core_reaches_the_textbook_posterior(core, seed, prior_power):
    rng = np.random.default_rng(seed)
    envelope = 0.95 ** np.arange(STATES)
    prior = prior_power * np.outer(envelope, envelope) * toeplitz((-0.5) ** np.arange(STATES))
    path = rng.multivariate_normal(np.zeros(STATES), prior)
    regressor = lfilter([1], [1, -0.5], rng.standard_normal(RATE + STATES - 1))
    heard = np.correlate(regressor, path) + rng.standard_normal(RATE)
    mean, covariance = kalman_reference.posterior(prior, regressor, heard)

    matrix, estimate = prior.astype("f4"), np.zeros(STATES, "f4")
    assert core(matrix, STATES, estimate, regressor.astype("f4"), heard.astype("f4"), RATE)
    assert np.array_equal(matrix, matrix.T)
    ratios = eigvalsh(matrix, covariance)  # in every direction
    assert 0.6 < ratios.min() <= ratios.max() < 1.7
    departure = estimate - mean
    assert departure @ np.linalg.solve(covariance, departure) < 0.25 * STATES


def test_it_learns_a_room_and_follows_a_change_of_path():
    def in_a_room(kind):
        path = np.pad(modelled_path(kind), (0, 300))
        return path + 0.03 * np.roll(path, 200)

    paths = [in_a_room("free"), PathChange(in_a_room("phone"), at_s=2)]
    result = closed_loop(noise(6, -60), "default", paths, over_db=15)
    estimate = result.engine.feedback_estimate()[ROUND_TRIP:][:400]
    assert error_db(estimate, in_a_room("phone")) < -30
    assert error_db(estimate[200:], in_a_room("phone")[200:]) < -1.5
    assert result.summary["howl_ms"] <= 40


@pytest.mark.parametrize("over_db", [6, 12, 20])
def test_a_path_that_appears_from_nothing_is_caught_before_the_guard_acts(over_db):
    path = modelled_path("phone")
    config = load_config("default", {"forward.gain_db": stable_gain_db(path) + over_db})
    sound = speech(5) * 10 ** ((28 - config.forward.gain_db) / 20)
    result = closed_loop(sound, config, [1e-9 * path, PathChange(path, at_s=3)])
    assert result.summary["howl_ms"] <= 60
    assert result.engine.status().howls == 0
    assert error_db(result.engine.feedback_estimate()[ROUND_TRIP:][: len(path)], path) < -15


def notes(seconds):
    """Synthetic, with decaying partials that beat, as a piano's do."""
    rng, time_s = np.random.default_rng(0), np.arange(RATE) / RATE
    hz = rng.uniform(100, 400, (seconds, 1, 1)) * np.arange(1, 20)[:, None] ** 1.002
    partials = np.sin(2 * np.pi * hz * time_s) + np.sin(2 * np.pi * (hz + 1.5) * time_s + 1)
    return (1e-3 * partials.sum(1) * np.exp(-3 * time_s)).ravel() + noise(seconds, -80)


def departure_db(sound, guard=True):
    """From the aid with no canceller, once the gain has faded in."""
    gain = {"forward.gain_db": 20}
    keys = gain | {"guard.enabled": guard}
    aids = (Engine(load_config(*setup), 32) for setup in (("default", keys), ("off", gain)))
    return error_db(*(aid.process(sound)[RATE // 2 :] for aid in aids))


def test_with_no_path_notes_are_left_alone():
    assert departure_db(notes(4), guard=False) < -40


@pytest.mark.parametrize("hz", [1000, 3000])
def test_with_no_path_a_tone_at_the_very_start_is_left_alone(hz):
    engine = Engine(load_config("default"), ROUND_TRIP)
    for block in tone(0.3, hz).reshape(-1, 160):
        engine.process(block)
        assert engine.status().caution_db == 0


def test_with_no_path_recorded_music_is_left_alone(data):
    from otoloop.sound import read_sound

    for file in [*data.glob("solo/*.flac"), *data.glob("music/*.flac")]:
        sound = read_sound(file, RATE)[0][:, 0]
        assert departure_db(sound / sound.std() * 10 ** (-50 / 20)) < -35, file.name


def learned(paths, sounds):
    """Each path's error in dB, after the engine has heard what the first microphone's loop gave."""
    config = load_config("default", {"microphones": len(paths), "forward.gain_db": 26})
    engine, played = Engine(config, ROUND_TRIP), np.zeros(len(sounds[0]) + 200, "f4")
    taps = np.pad(paths, ((0, 0), (ROUND_TRIP, 0)))
    for at in range(0, len(sounds[0]), 32):
        past = played[at + 201 - taps.shape[1] : at + 232]
        heard = [
            s[at : at + 32] + np.convolve(past, h, "valid")
            for s, h in zip(sounds, taps, strict=True)
        ]
        played[at + 200 : at + 232] = engine.process(np.squeeze(np.transpose(heard)))
    estimates = (engine.feedback_estimate(0, m)[: taps.shape[1]] for m in range(len(paths)))
    return [error_db(estimate, path) for estimate, path in zip(estimates, taps, strict=True)]


def test_microphones_that_share_the_covariance_learn_as_well_as_alone():
    paths = [modelled_path("free"), modelled_path("phone"), -delayed(modelled_path("free"), 3)]
    sounds = [filtered(speech(3), [1 - share, share]) for share in (0, 0.3, 0.6)]
    sounds = [sound + noise(3, -90, seed + 1) for seed, sound in enumerate(sounds)]
    for path, sound, together_db in zip(paths, sounds, learned(paths, sounds), strict=True):
        assert together_db < min(learned([path], [sound])[0] + 4, -20)


def test_wind_at_the_rear_microphone_does_not_disturb_the_front():
    paths, sound = [modelled_path("free"), modelled_path("phone")], speech(3)
    wind = noise(3, -50, 1) * np.repeat(np.random.default_rng(0).random(30) ** 4, RATE // 10)
    assert learned(paths, [sound, sound + wind])[0] < learned(paths[:1], [sound])[0] + 2


@pytest.mark.parametrize("hiss_dbfs", [-300, -110])
def test_a_dead_front_microphone_leaves_the_rear_cancelled(hiss_dbfs):
    config = load_config("default", {"microphones": 2, "stages": ["directional"]})
    path = modelled_path("free")
    config = config.updated({"forward.gain_db": stable_gain_db(path) + 10})
    engine, sound, played = Engine(config, ROUND_TRIP), speech(3), np.zeros(3 * RATE + 200, "f4")
    mics, taps = np.c_[noise(3, hiss_dbfs), sound], np.pad(path, (ROUND_TRIP, 0))
    for at in range(0, len(sound), 32):
        mics[at : at + 32, 1] += np.convolve(played[at + 201 - len(taps) : at + 232], taps, "valid")
        played[at + 200 : at + 232] = engine.process(mics[at : at + 32])
    assert error_db(engine.feedback_estimate(0, 1)[: len(taps)], taps) < -20
    assert engine.status().howls == 0
