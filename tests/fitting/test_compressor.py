import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from otoloop import Engine, OtoloopError, load_config
from otoloop.core.kernel import vector_targets

RATE = 16_000
CENTRES = [250, 500, 1000, 1500, 2000, 3000, 4000, 6000]
SLOPING = {"gain_db": [5, 10, 20, 25, 30, 40, 35, 30], "ratio": 2, "expansion_ratio": 2}


def config(left, right=None, **overrides):
    return load_config("off", {"fitting": {"left": left, "right": right}} | overrides)


def tone(hz, db_spl, seconds=1.0):
    peak = np.sqrt(2) * 10 ** ((db_spl - 115) / 20)
    return (peak * np.sin(2 * np.pi * hz * np.arange(round(seconds * RATE)) / RATE)).astype("f4")


def db_spl(samples):
    return 115 + 10 * np.log10(np.mean(np.square(samples, dtype=float), axis=0))


def settled(settings, sound):
    return db_spl(Engine(settings, 32).process(sound)[-1600:])


def response(settings):
    """At every whole hertz, without the engine's stated delay."""
    engine, rate = Engine(settings, 32), settings.rate_hz
    engine.process(np.zeros(rate, "f4"))
    click = 1e-5 * np.eye(1, rate, dtype="f4")[0]
    return np.fft.rfft(np.roll(engine.process(click), -engine.delays.forward) / 1e-5)


def bursts(seed, frames):
    random = np.random.default_rng(seed)
    levels = np.repeat(10 ** random.uniform(-5, 0, frames // 400 + 1), 400)[:frames]
    return (levels * random.standard_normal(frames)).astype("f4")


@pytest.mark.parametrize("rate", [14_000, 16_000, 44_100, 96_000])
def test_equal_bands_are_a_wire(rate):
    assert np.abs(response(config({"gain_db": 20}, rate_hz=rate)) / 10 - 1).max() < 1e-3


@pytest.mark.parametrize("count", [6, 9, 12])
@given(st.lists(st.floats(-10, 10), min_size=12, max_size=12))
def test_centres_get_their_gain_with_little_delay(count, steps):
    hz = np.array([250, 500, 1000, 2000, 4000, 6000, 1500, 3000, 750, 2500, 5000, 3500])[:count]
    hz, gains = np.sort(hz), np.clip(25 + np.cumsum(steps[:count]), 0, 60)
    spectrum = response(config({"frequencies_hz": hz, "gain_db": gains}))
    assert 20 * np.log10(np.abs(spectrum[hz])) == pytest.approx(gains, abs=0.05)
    delay_ms = -np.diff(np.unwrap(np.angle(spectrum[1000:4001]))) / (2 * np.pi) * 1000 + 0.25
    assert delay_ms.max() < 1.5


@pytest.mark.parametrize(
    ("level", "gain"), [(15, 15), (35, 30), (45, 30), (65, 20), (80, 10), (94, -0.5), (110, -16)]
)
def test_input_output_curve(level, gain):
    """Worked by hand: expansion, linear, 2:1, 4:1, and 1 dB under the maximum."""
    law = {"gain_db": 30, "expansion_knee_db_spl": 30, "expansion_ratio": 2, "ratio": 2}
    law |= {"loud_knee_db_spl": 70, "loud_ratio": 4, "max_output_db_spl": 95}
    assert settled(config(law), tone(2000, level)) - level == pytest.approx(gain, abs=0.15)


def test_a_loud_low_tone_leaves_high_bands_alone():
    out = Engine(config({"gain_db": 20, "ratio": 3}), 32).process(tone(250, 78) + tone(4000, 45))
    high = np.abs(np.fft.rfft(out[-1600:]))[400] / 800 / np.sqrt(2)
    assert 115 + 20 * np.log10(high) == pytest.approx(65, abs=0.5)


def test_calibration_sets_the_digital_gain():
    rig = {"calibration": {"mic_db_spl": 105, "receiver_db_spl": 125}}
    out = settled(config({"gain_db": 30, "ratio": 2}, **rig), tone(1000, 75))  # 65 dB at this mic
    assert out + 10 == pytest.approx(85, abs=0.1)


@pytest.mark.parametrize("vector", list(vector_targets()))
@given(st.integers(0, 99), st.lists(st.integers(1, 90), min_size=1, max_size=8))
def test_output_does_not_depend_on_blocks(vector, seed, sizes):
    limits = {"max_output_db_spl": [80, 90, 90, 90, 100, 100, 95, 90]}
    settings, sound = config(SLOPING | limits, vector=vector), bursts(seed, 4000)
    cuts = np.cumsum(np.resize(sizes, 4000))
    engine = Engine(settings, 32)
    pieces = [engine.process(piece) for piece in np.split(sound, cuts[cuts < 4000])]
    assert np.array_equal(np.concatenate(pieces), Engine(settings, 32).process(sound))


def test_vector_targets_agree():
    sound = bursts(0, RATE) / 100
    first, *others = (
        Engine(config(SLOPING, vector=v), 32).process(sound) for v in vector_targets()
    )
    for other in others:
        assert np.abs(other - first).max() < 3e-3 * np.abs(first).max()


@given(st.integers(0, 999), st.floats(0, 80), st.floats(70, 110))
def test_no_input_passes_the_maximum(seed, gain, most):
    sound = bursts(seed, 2 * RATE) * 30
    sound[seed::5000] = [np.nan, np.inf, 1e30][seed % 3]
    sound[-8000:] = np.sign(tone(100 + 7 * seed, 100, 0.5))
    out = Engine(config({"gain_db": gain, "max_output_db_spl": most}), 32).process(sound)
    assert 115 + 20 * np.log10(np.abs(out).max()) <= most + 3.02
    assert db_spl(out.reshape(-1, 1600).T + 1e-12).max() <= most


@pytest.mark.parametrize("hz", [250, 330, 500, 620, 800])
def test_a_band_keeps_its_own_lower_maximum(hz):
    settings = config({"gain_db": 30, "max_output_db_spl": [85, 85, 85, *[105] * 5]})
    assert 82 < settled(settings, tone(hz, 90)) <= 85


def test_each_ear_has_its_own_fitting_and_hears_mono():
    settings = config({"gain_db": 10}, {"gain_db": 25})
    assert (settings.ears, settings.forward.gain_db) == (2, 0)
    assert settled(settings, tone(1000, 60)) == pytest.approx([70, 85], abs=0.01)
    stereo = np.column_stack([tone(1000, 60), tone(3000, 50)])
    assert settled(settings, stereo) == pytest.approx([70, 75], abs=0.01)
    assert settings.updated({"fitting.left": None}).ears == 1
    assert settings.updated({"fitting": None}).forward.gain_db == 10
    softer = settings.updated({"forward.gain_db": -6})
    assert settled(softer, stereo) == pytest.approx([64, 69], abs=0.01)


@pytest.mark.parametrize(
    ("keys", "level"),
    [
        ({"gain_db": 35}, 95),
        ({"gain_db": 0}, 60),
        ({"max_output_db_spl": 66}, 65),
        ({"frequencies_hz": [300, 600, 1000, 2000, 3500, 7000], "gain_db": 30}, 90),
    ],
)
def test_retuning_makes_no_click(keys, level):
    engine, sound = Engine(config({"gain_db": 20}, {"gain_db": 20}), 32), tone(1000, 60, 2)
    engine.change("fitting", {"left": keys}, sample=RATE)
    out = engine.process(sound)
    assert db_spl(out[-1600:]) == pytest.approx([level, 80], abs=0.1)
    frames = sliding_window_view(out[RATE - 256 :, 0], 256)[::64]
    spectrum = np.abs(np.fft.rfft(frames * np.hanning(256)))
    assert spectrum[:, 40:].max() < 1e-3 * spectrum.max()  # nothing above 2.5 kHz


def test_retuning_one_ear_keeps_the_other_as_it_was():
    engine = Engine(config({"gain_db": 20}, {"gain_db": 20}), 32)
    engine.change("fitting", {"left.gain_db": 5, "right.gain_db": 5}, ear=1)
    engine.change("fitting", {"left.ratio": 1})
    assert db_spl(engine.process(tone(1000, 60))[-1600:]) == pytest.approx([80, 65], abs=0.05)


def test_a_running_engine_keeps_its_kind():
    with pytest.raises(OtoloopError, match="start the engine with one"):
        Engine(load_config("off"), 32).change("fitting", {"left.gain_db": 5})
    with pytest.raises(OtoloopError, match="keeps its ears"):
        Engine(config({"gain_db": 5}), 32).change("fitting", {"right.gain_db": 5})


@pytest.mark.parametrize(
    ("left", "overrides", "message"),
    [
        ({"gain_db": [1, 2]}, {}, "2 values for 8 bands"),
        ({"gain_db": 666}, {}, "gain_db cannot be '666'"),
        ({"gain_db": True}, {}, "gain_db cannot be"),
        ({"frequencies_hz": [500, 1000]}, {}, "6 to 12 bands"),
        ({"frequencies_hz": CENTRES[::-1]}, {}, "must rise"),
        ({"knee_db_spl": 10, "expansion_ratio": 2}, {}, "cannot be above knee_db_spl"),
        ({"gain_db": 1}, {"ears": 2}, "Fit both ears"),
        ({"gain_db": 1}, {"rate_hz": 8000}, "needs a rate_hz of at least"),
    ],
)
def test_bad_settings_are_named(left, overrides, message):
    with pytest.raises(OtoloopError, match=message):
        config(left, **overrides)


def test_starting_an_engine_imports_nothing_slow():
    script = (
        "import sys, otoloop;"
        "otoloop.Engine(otoloop.load_config('off', {'fitting.left.ratio': 2}), 32);"
        "print({'scipy', 'matplotlib', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
