"""Several microphones, stages in order, their parameters, and programs."""

from typing import ClassVar

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import Field

from kernel.scenes import (
    FITTING,
    RATE,
    ROUND_TRIP,
    closed_loop,
    delayed,
    error_db,
    level_db,
    noise,
    tone,
)
from kernel.test_engine import block_sizes, in_blocks
from otoloop import Engine, OtoloopError, load_config
from otoloop.core import chain, registry
from otoloop.core.kernel import HOP, ffi, owned
from otoloop.core.stage import Declaration, Stage
from otoloop.settings import to_yaml


class Scale(Stage):
    """Gain and delay on every channel, or on an ear's sum. It gives NaN from `fails_at` on."""

    METERS: ClassVar = ("samples",)
    gain_db: float = Field(0, ge=-60, le=60, description="Gain.")
    delay: int = 0
    joins: bool = False
    fails_at: int = 1 << 60

    def declare(self, setup):
        outputs = 1 if self.joins else setup.inputs
        peak_db = self.gain_db + 20 * np.log10(setup.inputs / outputs)
        return Declaration(setup.inputs, outputs, self.delay, peak_db)

    def create(self, setup):
        inputs, outputs = setup.inputs, self.declare(setup).outputs
        state = {"gain_db": self.gain_db, "past": np.zeros((setup.ears * outputs, self.delay))}

        def hop(pointer, channels):
            return np.frombuffer(ffi.buffer(pointer, 4 * HOP * channels), "f4").reshape(-1, HOP)

        @ffi.callback("void(oto_stage *, const float *, float *, int, int)")
        def process(stage, source, sink, first, count):
            x = hop(source, setup.ears * inputs)[:, first : first + count]
            x = x.reshape(setup.ears * outputs, -1, count).sum(1) * 10 ** (state["gain_db"] / 20)
            y, state["past"] = np.hsplit(np.hstack([state["past"], x]), [count])
            y[:, stage.meters[0] + np.arange(count) >= self.fails_at] = np.nan
            hop(sink, setup.ears * outputs)[:, first : first + count] = y
            stage.meters[0] += count

        @ffi.callback("void(oto_stage *, int, float)")
        def set_gain(stage, parameter, value):
            state["gain_db"] = value

        stage = ffi.new("oto_stage *", {"process": process, "set": set_gain})
        return owned(stage, lambda dead: None, (process, set_gain))


@pytest.fixture(autouse=True, scope="module")
def scale():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            chain, "stage_type", lambda n: Scale if n == "scale" else registry.stage_type(n)
        )
        yield


def aid(*stages, **keys):
    steps = [step if isinstance(step, str) else {"stage": "scale"} | step for step in stages]
    config = load_config("off", {"forward.gain_db": 0, "stages": steps} | keys)
    return Engine(config, ROUND_TRIP, fade_in=False)


def channels(count, seconds=0.1):
    return np.column_stack([noise(seconds, seed=seed) for seed in range(count)])


def bend(receiver):
    """A 210 Hz tone alone bends by 0.007, and a jump by about 1."""
    return np.abs(np.diff(receiver[400:], 2)).max() / np.abs(receiver).max()


@pytest.mark.parametrize("microphones", [1, 2, 3])
@pytest.mark.parametrize("stages", [[], [{}]])
def test_each_ear_plays_its_front_microphone(microphones, stages):
    mic = channels(2 * microphones)
    receiver = aid(*stages, ears=2, microphones=microphones).process(mic)
    assert np.array_equal(receiver[96:], mic[:-96, ::microphones])


def test_one_ear_of_two_microphones_gives_a_mono_signal():
    assert aid(microphones=2).process(channels(2)).shape == (1600,)
    with pytest.raises(OtoloopError, match=r"should be \(frames, 2\)"):
        aid(microphones=2).process(noise(0.1))


@given(delays=st.lists(st.integers(0, 20), max_size=3), joins=st.integers(0, 2))
def test_stages_run_in_order_inside_the_stated_delay(delays, joins):
    steps = [{"delay": d, "gain_db": -3, "joins": i == joins} for i, d in enumerate(delays)]
    engine, mic = aid(*steps, ears=2, microphones=2), channels(4, 0.02)
    heard = mic.reshape(-1, 2, 2).sum(2) if joins < len(delays) else mic[:, ::2]
    assert (engine.delays.stage, engine.delays.forward) == (sum(delays), 96)
    expected = heard[:-96] * 10 ** (-3 * len(delays) / 20)
    np.testing.assert_allclose(engine.process(mic)[96:], expected, atol=1e-7)


def test_a_stage_that_does_not_fit_the_delay_is_refused():
    with pytest.raises(OtoloopError, match=r"needs at least 6\.5 ms"):
        aid({"delay": 100}, **{"forward.delay_ms": 5})


def test_the_compressor_comes_last_unless_it_is_placed():
    fitted = {"fitting.left": {"ratio": 4}, "calibration.mic_db_spl": 130}
    levels_db = [
        level_db(aid(*stages, **fitted).process(tone(0.5, 1000))[-800:])
        for stages in ([], [{"gain_db": -12}], ["compressor", {"gain_db": -12}])
    ]
    assert np.diff(levels_db) == pytest.approx([-3, -9], abs=0.3)


def test_no_stage_passes_the_limiter_or_the_cap():
    assert np.abs(aid({"gain_db": 60}).process(noise(0.1, -10))).max() <= 10 ** (-1 / 20)
    engine = aid({"gain_db": 30})
    engine.change("cap_db", 10)
    assert level_db(engine.process(tone(0.2, 1000, -60))[-800:]) == pytest.approx(-50, abs=0.01)
    assert engine.state.gain_db(0, [1000]) == 30


def test_a_parameter_glides_and_meters_are_read():
    engine = aid({}, {})
    engine.change("scale-2.gain_db", -20, sample=1000)
    receiver = engine.process(tone(0.4, 210))
    assert bend(receiver) < 0.03
    assert level_db(receiver[-3200:]) == pytest.approx(-60, abs=0.01)
    assert engine.meters() == {"scale.samples": 6400, "scale-2.samples": 6400}
    parameter = engine.parameters()["scale-2.gain_db"]
    assert (parameter.value, parameter.low, parameter.high, parameter.unit) == (-20, -60, 60, "dB")
    assert engine.state.config.stages[1].options == {"gain_db": -20}
    with pytest.raises(OtoloopError, match="from -60 to 60"):
        engine.change("scale.gain_db", 61)


@pytest.mark.parametrize(("gain_db", "after_db"), [(20, -40), (-20, -60)])
def test_a_stage_that_fails_is_faded_out_named_and_never_louder(gain_db, after_db):
    engine, sound = aid({"gain_db": gain_db, "delay": 9, "fails_at": 1007}), tone(0.4, 210)
    receiver = engine.process(sound)
    assert bend(receiver) < 0.1
    assert error_db(receiver[-3200:], delayed(sound, 96)[-3200:] * 10 ** (after_db / 20 + 2)) < -100
    assert engine.failed() == ["scale"] and "'scale'" in engine.notes()[0]


PROGRAMS = {
    "programs.loud": {"like": "main", "forward.gain_db": 12},
    "programs.slow": {"like": "main", "stages": [{"stage": "scale", "delay": 40, "gain_db": -6}]},
    "programs.fitted": {"like": "main", "fitting.left.gain_db": 9},
    "programs.limited": {"like": "main", "forward.gain_db": 30, "limiter.ceiling_dbfs": -20},
}


@pytest.mark.parametrize(("name", "gain_db"), [("loud", 12), ("slow", -6), ("FITTED", 9)])
def test_a_program_is_in_within_50_ms_with_no_click_gap_or_step(name, gain_db):
    engine, sound = aid(**PROGRAMS), tone(0.3, 210, -60)
    engine.change("program", name, sample=1600)
    receiver, plain = engine.process(sound), delayed(sound, 96)
    assert bend(receiver) < 0.03
    assert error_db(receiver[:1600], plain[:1600]) < -100
    assert error_db(receiver[2400:], plain[2400:] * 10 ** (gain_db / 20)) < -40
    assert min(map(level_db, receiver[800:].reshape(-1, 80))) > -61 + min(gain_db, 0)


def test_a_program_keeps_its_changes_and_only_lowers_the_limits():
    engine = aid(**PROGRAMS, **{"limiter.ceiling_dbfs": -10})
    peaks_db = []
    for name in ("limited", "main", "limited", "main"):
        engine.change("program", name)
        if len(peaks_db) == 1:
            engine.change("gain_db", 40)
        peaks_db.append(20 * np.log10(np.abs(engine.process(tone(0.5, 210))[-800:]).max()))
    assert peaks_db[::2] == pytest.approx([-20, -20], abs=0.3)
    assert peaks_db[3] == pytest.approx(-10, abs=0.3)
    assert engine.state.gains_db == (40,)


def test_a_program_keeps_what_the_canceller_has_learned():
    config = load_config("default", {"programs.b": {"forward.gain_db": 0}, "programs.c": "slms"})
    engine = closed_loop(noise(1, -60), config, over_db=6).engine
    engine.change("freeze", True)
    engine.process(noise(0.1))
    learned = engine.feedback_estimate()
    for name, same in (("b", True), ("c", False), ("main", True)):
        engine.change("program", name)
        engine.process(noise(0.1))
        assert learned.any() and np.array_equal(engine.feedback_estimate(), learned) == same


def test_a_longer_list_of_stages_takes_its_delay_from_the_padding():
    engine, sound = aid(), tone(0.3, 210)
    engine.change("stages", [{"stage": "scale", "delay": 50}], sample=1000)
    receiver = engine.process(sound)
    assert bend(receiver) < 0.03
    assert error_db(receiver[2400:], delayed(sound, 96)[2400:]) < -100


def test_a_saved_configuration_holds_its_programs_whole(tmp_path):
    (tmp_path / "b.yaml").write_text("fitting: {left: {gain_db: 9}}")
    (tmp_path / "aid.yaml").write_text("microphones: 2\nprograms: {b: b.yaml, c: slms}")
    config = load_config(tmp_path / "aid.yaml")
    (tmp_path / "b.yaml").unlink()
    (tmp_path / "saved.yaml").write_text(to_yaml(config))
    saved = load_config(tmp_path / "saved.yaml")
    assert saved.programs == config.programs
    assert (saved.program("b").microphones, saved.program("b").forward.gain_db) == (2, 0)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("programs: {b: {rate_hz: 32000}}", "all must have 16000"),
        ("programs: {Main: slms}", "'main' is taken"),
        ("programs: {b: smls}", "Did you mean 'slms'"),
        ("programs: {b: aid.yaml}", "programs of its own"),
        ("programs: {b: 3}", "programs cannot be"),
        ("programs: {b: {forward: {gian_db: 3}}}", "programs.b: unknown key"),
        ("{fitting: {left: {}}, programs: {b: {fitting: {right: {}}}}}", "one to the right"),
        ("stages: [compresor]", "Did you mean 'compressor'"),
        ("stages: [compressor, Compressor]", "only one place"),
        ("stages: [{stage: scale, gian_db: 3}]", "Did you mean 'gain_db'"),
        ("stages: [missing.py]", "missing"),
    ],
)
def test_a_wrong_chain_or_program_is_refused(keys, words, tmp_path):
    (tmp_path / "aid.yaml").write_text(yaml.safe_dump(yaml.safe_load(keys)))
    with pytest.raises(OtoloopError, match=words):
        Engine(load_config(tmp_path / "aid.yaml"))


TIMED = [
    ("gain_db", 6, 0),
    ("scale.gain_db", -9, None),
    ("scale.gain_db", 3, None),
    ("fitting", {"left.gain_db": 3}, None),
    ("fitting", {"right.ratio": 3}, 1),
    ("fitting", {"left.frequencies_hz": [300, 600, 1200, 2400, 3600, 6000]}, None),
    ("program", "b", None),
    ("program", "main", None),
    ("delay_ms", 9, None),
    ("round_trip", 50, None),
    ("canceller", "nlms", None),
    ("mute", True, 0),
    ("mark", "trial 7", None),
    ("probe", {"duration_ms": 20, "level_dbfs": -50}, None),
]


def busy_aid():
    fitting = dict.fromkeys(("left", "right"), FITTING["fitting.left"])
    steps = [{"delay": 5, "joins": True, "fails_at": 3003}]
    other = {"like": "main", "forward.gain_db": -5, "canceller.rule": "slms"}
    return aid(*steps, microphones=2, fitting=fitting, programs={"b": other})


@settings(max_examples=10)
@given(
    changes=st.lists(st.tuples(st.sampled_from(TIMED), st.integers(0, 2500)), max_size=8),
    sizes=block_sizes,
)
def test_changes_act_by_their_times_however_they_are_sent_and_replay(changes, sizes):
    mic, sent, ordered, replayed = channels(4, 0.4), busy_aid(), busy_aid(), busy_aid()
    for change, sample in changes:
        sent.change(*change, sample)
    for change, sample in sorted(changes, key=lambda item: -(-item[1] // HOP)):
        ordered.change(*change, sample)
    receiver, events = sent.process(mic), sent.take_events()
    assert len(events) == len(changes)
    assert np.array_equal(in_blocks(ordered, mic, sizes), receiver)
    assert ordered.state.config == sent.state.config
    for event in events:
        replayed.change(event.name, event.value, event.ear, event.sample)
    assert np.array_equal(replayed.process(mic), receiver)


def test_the_check_sees_each_change_of_state_and_can_refuse_it():
    engine, seen = aid({}, **PROGRAMS), []

    def check(before, after):
        seen.append(float(after.gain_db(0, 1000) - before.gain_db(0, 1000)))
        if seen[-1] > 10:
            raise OtoloopError("Too much.")

    engine.check = check
    engine.change("gain_db", 2)
    engine.change("scale.gain_db", 3)
    with pytest.raises(OtoloopError, match="Too much"):
        engine.change("program", "limited")
    assert seen == [2, 3, 25]
    assert level_db(engine.process(tone(0.5, 1000))[-RATE // 10 :]) == pytest.approx(-35, abs=0.01)
