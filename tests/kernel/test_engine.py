"""The chain around the canceller: blocks, delay, start-up, limits and bad input."""

from functools import cache
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernel.scenes import (
    FITTING,
    RATE,
    ROUND_TRIP,
    closed_loop,
    delayed,
    error_db,
    filtered,
    level_db,
    noise,
    speech,
    tone,
)
from otoloop import Engine, OtoloopError, load_config
from otoloop.config import preset_names
from otoloop.paths import modelled_path

CHANGES = [
    ("gain_db", 25, None, 3001),
    ("delay_ms", 5.5, None, 4000),
    ("freeze", True, 0, 5000),
    ("canceller", "slms", None, 6007),
    ("freeze", False, 0, 7000),
    ("probe", {"duration_ms": 30, "level_dbfs": -3}, None, 7500),
    ("round_trip", 5, None, 9000),
    ("cap_db", 0, 0, 10_000),
    ("mute", True, None, 11_500),
]
SETUPS = {name: (name, {}) for name in preset_names()} | {
    "exact": ("slms", {"canceller.exact": True}),
    "lpc": ("slms", {"canceller.lpc_order": 20}),
    "two-ears": ("default", {"ears": 2, "limiter.sustained_dbfs": -30}),
    "fitted": ("default", FITTING),
    "44100-hz": ("slms", {"rate_hz": 44_100, "vector": "portable"}),
}
block_sizes = st.lists(st.integers(0, 70), min_size=1, max_size=8).filter(lambda s: sum(s) > len(s))


def in_blocks(engine, mic, sizes):
    parts, sizes = [], cycle(sizes)
    while engine.sample < len(mic):
        parts.append(engine.process(mic[engine.sample :][: next(sizes)]))
    return np.concatenate(parts)


@pytest.mark.parametrize("changes", [[], CHANGES], ids=["steady", "changing"])
@pytest.mark.parametrize("setup", SETUPS)
@settings(max_examples=4)
@given(sizes=block_sizes)
def test_blocks_do_not_matter(setup, changes, sizes):
    config = load_config(*SETUPS[setup])
    loudness = np.repeat([1, 100, 1, 0, 300, 1, 30, 1], 1500)
    mic = np.column_stack([loudness * noise(0.75, seed=n) for n in range(config.channels)])
    whole, cut = Engine(config, ROUND_TRIP), Engine(config, ROUND_TRIP)
    for change in changes:
        whole.change(*change)
        cut.change(*change)
    receiver = whole.process(mic)
    (loud := Engine(config, ROUND_TRIP)).process(mic[:7400])
    assert loud.status().limiter_db < -1 or setup in ("two-ears", "fitted")
    assert np.array_equal(in_blocks(cut, mic, sizes), receiver)
    assert np.array_equal(cut.feedback_estimate(), whole.feedback_estimate())
    assert (cut.status(), cut.take_events()) == (whole.status(), whole.take_events())


@cache
def swayed():
    random = np.random.default_rng(0)
    chord = sum(tone(2, hz, -70) for hz in random.uniform(1500, 5000, 60))
    return closed_loop(chord + noise(2, -100), "default", over_db=10)


@settings(max_examples=4)
@given(sizes=block_sizes)
def test_blocks_do_not_matter_while_the_phase_sways(sizes):
    result = swayed()
    engine = Engine(result.config, ROUND_TRIP)
    assert np.array_equal(in_blocks(engine, result.microphone, sizes), result.receiver)
    assert engine.status().sway > 0.5


def test_each_ear_is_an_engine_of_its_own():
    ears = [noise(1, -5), speech(1)]
    both = Engine(load_config("default", {"ears": 2}), ROUND_TRIP).process(np.column_stack(ears))
    for mic, receiver in zip(ears, both.T, strict=True):
        assert np.array_equal(Engine(load_config(), ROUND_TRIP).process(mic), receiver)


@given(
    preset=st.sampled_from(["off", "slms", "default"]),
    rate_hz=st.sampled_from([8000, 16_000, 44_100, 96_000]),
    delay_ms=st.floats(0.25, 3) | st.floats(3, 100),
    round_trip=st.integers(0, 100),
)
def test_the_delay_is_exact_or_refused(preset, rate_hz, delay_ms, round_trip):
    keys = {"rate_hz": rate_hz, "forward.delay_ms": delay_ms, "forward.gain_db": 20}
    try:
        engine = Engine(load_config(preset, keys | {"canceller.frozen": True}), round_trip)
    except OtoloopError as error:
        assert delay_ms < 0.25 + 16_000 / rate_hz and "at least" in str(error)
        return
    engine.process(np.zeros(rate_hz // 2))
    click = 0.01 * np.eye(1, rate_hz // 8)[0]
    expected = 10 * delayed(click, round(delay_ms * rate_hz / 1000))
    np.testing.assert_allclose(engine.process(click), expected, rtol=1e-6)


@pytest.mark.parametrize(("round_trip", "delay"), [(0, 128), (32, 96), (500, 4)])
def test_an_automatic_delay_fills_the_loop(round_trip, delay):
    assert Engine(load_config(), round_trip).delays.forward == delay


@pytest.mark.parametrize("rate_hz", [8000, 16_000, 96_000])
def test_gain_starts_muted_and_is_up_in_half_a_second(rate_hz):
    engine = Engine(load_config("off", {"rate_hz": rate_hz, "forward.gain_db": 40}))
    gain = engine.process(np.full(rate_hz, 1e-3)) / 1e-3
    assert gain[: rate_hz // 50].max() < 0.1
    assert 0 <= np.diff(gain).min() <= np.diff(gain).max() < 500 / rate_hz
    np.testing.assert_allclose(gain[rate_hz // 2 :], 100, rtol=1e-6)


@given(
    ceiling_dbfs=st.floats(-100, 0),
    gain_db=st.floats(-60, 90),
    samples=st.lists(st.floats(width=32) | st.floats(-64, 64), min_size=1, max_size=50),
    setup=st.sampled_from(["off", "slms", "lpc", "default", "fitted"]),
)
def test_nothing_passes_the_ceiling(ceiling_dbfs, gain_db, samples, setup):
    keys = {"limiter.ceiling_dbfs": ceiling_dbfs, "forward.gain_db": gain_db}
    engine = Engine(load_config(*SETUPS[setup]).updated(keys), ROUND_TRIP)
    engine.change("probe", {"duration_ms": 100, "level_dbfs": 0})
    receiver = engine.process(np.resize(samples, RATE // 2))
    assert 0 < float(np.abs(receiver).max()) <= 10 ** (ceiling_dbfs / 20)


def test_the_limiter_turns_a_tone_down_without_clipping_it():
    receiver = Engine(load_config("off")).process(tone(2, 250, 0))[RATE:]
    spectrum = np.abs(np.fft.rfft(receiver))
    assert np.abs(receiver).max() == pytest.approx(10 ** (-1 / 20), rel=0.01)
    assert np.linalg.norm(np.delete(spectrum, 250)) < 1e-3 * spectrum[250]


ABUSES = {
    "nan": np.full(RATE, np.nan),
    "infinity": np.resize([np.inf, 0.1, -np.inf], RATE),
    "huge": np.resize([3e38, -60, 60], RATE),
    "full-scale": np.sign(noise(1)),
    "half-the-rate": np.resize([1.0, -1.0], RATE),
    "dc": np.ones(RATE),
    "denormal": np.full(RATE, 1e-42),
    "silence": np.zeros(30 * RATE),
}


@pytest.mark.parametrize("abuse", ABUSES)
@pytest.mark.parametrize("setup", ["default", "slms", "lpc"])
def test_it_recovers_from_bad_input_by_itself(setup, abuse):
    config = load_config(*SETUPS[setup]).updated({"forward.gain_db": 20})  # 4 dB too much
    before = closed_loop(noise(1, -50), config)
    engine, path = before.engine, modelled_path()
    receiver = engine.process(ABUSES[abuse])
    assert np.abs(receiver).max() <= 10 ** (-1 / 20)
    assert np.isfinite(engine.feedback_estimate()).all()

    sound, reach = noise(8, -50), ROUND_TRIP + len(path) - 1
    played = np.r_[receiver[-reach:], np.zeros(len(sound), "f4")]
    for at in range(0, len(sound), ROUND_TRIP):
        feedback = np.convolve(played[at : at + reach], path, "valid")
        played[reach + at :][:ROUND_TRIP] = engine.process(sound[at : at + ROUND_TRIP] + feedback)
    assert level_db(played[-RATE:]) == pytest.approx(-30, abs=1)


def test_the_callers_denormals_are_left_alone():
    Engine(load_config()).process(noise(0.01))
    assert np.float32(1e-38) / np.float32(100) > 0


@pytest.mark.parametrize(
    ("mic", "words"),
    [(np.zeros(8, "i2"), "floats"), (np.zeros((8, 2)), "set ears to 2"), (["a"], "floats")],
)
def test_a_wrong_array_is_refused(mic, words):
    with pytest.raises(OtoloopError, match=words):
        Engine(load_config()).process(mic)


def loudest_minute_db(receiver):
    energy = np.cumsum(np.square(receiver, dtype=float))
    return 10 * np.log10((energy[60 * RATE :] - energy[: -60 * RATE]).max() / (60 * RATE))


@pytest.mark.parametrize("over_db", [5, 20, 40, 70])
@pytest.mark.parametrize("sound", ["steady", "speech", "after-a-pause"])
def test_no_minute_passes_the_sustained_limit(sound, over_db):
    mic = speech(100) * 10 ** (16 / 20) if sound == "speech" else noise(100)
    if sound == "after-a-pause":
        mic[: 5 * RATE] = mic[30 * RATE : 60 * RATE] = 0
    keys = {"limiter.sustained_dbfs": -30, "forward.gain_db": 10 + over_db}
    receiver = Engine(load_config("off", keys)).process(mic)
    assert -34 < loudest_minute_db(receiver) <= -30


def test_the_sustained_limit_lets_quiet_and_brief_sounds_through():
    mic = np.r_[noise(20, -46), noise(0.3, -30), noise(2, -46)]
    limited = Engine(load_config("off", {"limiter.sustained_dbfs": -30})).process(mic)
    assert np.array_equal(limited, Engine(load_config("off")).process(mic))


@pytest.mark.parametrize("setup", ["default", "slms", "lpc", "low-latency"])
def test_the_estimate_is_what_is_subtracted(setup):
    result = closed_loop(
        noise(1, -50), load_config(*SETUPS[setup]).updated({"forward.gain_db": 20})
    )
    engine, subtracted = Engine(result.config, ROUND_TRIP), result.microphone - result.cancelled
    for at in range(10_000, RATE, 816):  # the filter stands still for a hop
        engine.process(result.microphone[engine.sample : at])
        expected = filtered(result.receiver[: at + 16], engine.feedback_estimate())
        assert error_db(subtracted[at : at + 16], expected[at:]) < -70


@pytest.mark.parametrize("sound", [speech, noise])
def test_with_no_path_the_default_leaves_the_sound_alone(sound):
    mic, engine = sound(8), Engine(load_config("default", {"forward.gain_db": 20}), ROUND_TRIP)
    ideal = 10 * delayed(mic, engine.delays.forward)
    assert error_db(engine.process(mic)[2 * RATE :], ideal[2 * RATE :]) < -25
    assert (engine.status().howls, engine.status().sway) == (0, 0)
