"""Changing a running engine, and keeping what it has learned."""

import threading

import numpy as np
import pytest

from kernel.scenes import RATE, ROUND_TRIP, closed_loop, error_db, level_db, noise, tone
from otoloop import Engine, OtoloopError, load_config

CHANGES = [
    ("gain_db", 30),
    ("gain_db", -20),
    ("cap_db", -10),
    ("mute", True),
    ("freeze", True),
    ("delay_ms", 1.3),
    ("delay_ms", 40),
    ("round_trip", 0),
    ("round_trip", 70),
    ("canceller", "slms"),
]


def trained(preset):
    return closed_loop(noise(3, -60), preset, over_db=6).engine


@pytest.mark.parametrize(("name", "value"), CHANGES)
def test_a_change_does_not_click(name, value):
    engine = Engine(load_config("default", {"canceller.frozen": name != "freeze"}), ROUND_TRIP)
    engine.change(name, value, sample=RATE + 5)
    receiver = engine.process(tone(2, 210))[RATE // 2 :]
    bend = np.abs(np.diff(receiver, 2)).max() / np.abs(receiver).max()
    assert bend < 0.03  # the tone alone bends by 0.007, and a jump by about 1
    assert [event.name for event in engine.take_events()] == [name]


def test_a_changed_gain_and_delay_are_exact():
    engine, sound = Engine(load_config("off"), ROUND_TRIP), noise(2)
    engine.change("gain_db", 20, sample=RATE)
    engine.change("delay_ms", 12.5)
    np.testing.assert_allclose(engine.process(sound)[-4000:], 10 * sound[-4200:-200], rtol=1e-5)


@pytest.mark.parametrize("delay_ms", [1.3, "auto", 100])
@pytest.mark.parametrize(
    "queued",
    [
        [],
        [("gain_db", 20, None, 10 * RATE)],
        [("gain_db", 20, None, 10 * RATE)] * 200,
        [("canceller", "slms"), ("round_trip", 40), ("mute", False)] * 5,
        [("probe", {"duration_ms": 5000, "level_dbfs": -30})],
        [("canceller", "slms"), ("probe", {"duration_ms": 5000, "level_dbfs": -30})],
    ],
    ids=["nothing", "a later change", "many", "dips", "a probe", "a probe that waits"],
)
def test_a_mute_silences_one_ear_within_10_ms_whatever_is_queued(queued, delay_ms):
    keys = {"ears": 2, "forward.delay_ms": delay_ms}
    engine, mic = Engine(load_config("default", keys), ROUND_TRIP), np.column_stack([noise(2)] * 2)
    engine.process(mic[: RATE // 2])
    for change in queued:
        engine.change(*change)
    engine.process(mic[:81])
    engine.change("mute", True, ear=1)
    left, right = engine.process(mic)[160:].T
    assert left[-100:].all() and not right.any()


def test_a_full_queue_still_takes_a_mute():
    engine = Engine(load_config(), ROUND_TRIP, fade_in=False)
    with pytest.raises(OtoloopError, match="Too many"):
        for _ in range(1000):
            engine.change("mark", "later", sample=RATE)
    engine.change("mute", True)
    assert engine.state.muted and not engine.process(noise(0.1))[160:].any()


def test_a_mute_does_not_wait_for_a_change_that_is_being_planned():
    engine, planning, muted = Engine(load_config()), threading.Event(), threading.Event()
    waits = []
    engine.check = lambda before, after: (planning.set(), waits.append(muted.wait(5)))
    slow = threading.Thread(target=engine.change, args=("gain_db", 3))
    slow.start()
    planning.wait()
    engine.change("mute", True)
    muted.set()
    slow.join()
    assert waits == [True]


def test_a_later_change_does_not_hold_up_an_earlier_one():
    engine = Engine(load_config("off"), ROUND_TRIP, fade_in=False)
    late, early = engine.change("gain_db", 20, sample=RATE), engine.change("gain_db", 0, sample=99)
    receiver = engine.process(tone(2, 1000))
    assert (engine.wait(early), engine.wait(late)) == (112, RATE)
    assert level_db(receiver[800:RATE]) == pytest.approx(-40, abs=0.01)
    assert level_db(receiver[-800:]) == pytest.approx(-20, abs=0.01)


@pytest.mark.parametrize("preset", ["default", "slms"])
@pytest.mark.parametrize("change", [("gain_db", 25), ("delay_ms", 10), ("mute", True)])
def test_a_change_keeps_what_was_learned(preset, change):
    result = closed_loop(noise(3, -60), preset, over_db=6, changes=["{}={}@2".format(*change)])
    assert [event.name for event in result.engine.take_events()] == [change[0]]
    curve = result.curves["asg_db"]
    assert curve[200:].min() > curve[150:200].min() - 5 > 2


@pytest.mark.parametrize("preset", ["default", "slms"])
def test_a_frozen_path_moves_with_the_round_trip_and_survives_a_swap(preset):
    engine = trained(preset)
    learned = engine.feedback_estimate()
    for change in [("freeze", True), ("canceller", "nlms"), ("canceller", preset)]:
        engine.change(*change)
    engine.change("round_trip", ROUND_TRIP + 9)
    engine.process(noise(0.5))
    assert np.array_equal(engine.feedback_estimate(), np.pad(learned, (9, 0)))
    engine.change("freeze", False)
    engine.process(noise(0.5))
    assert not np.array_equal(engine.feedback_estimate()[9:], learned)


@pytest.mark.parametrize("seed", range(4))
def test_events_replay_exactly(seed):
    random, config = np.random.default_rng(seed), load_config("default", {"ears": 2})
    mic = np.column_stack([noise(1, -20, seed=ear) for ear in range(2)])
    first, second, parts = Engine(config, ROUND_TRIP), Engine(config, ROUND_TRIP), []
    changes = [*CHANGES, ("mute", False), ("probe", {"duration_ms": 50, "level_dbfs": -20})]
    blocks = np.split(mic, np.sort(random.integers(0, RATE // 2, len(changes) - 1)))
    for index, block in zip(random.permutation(len(changes)), blocks, strict=True):
        first.change(*changes[index], ear=[None, 0, 1][random.integers(3)])
        parts.append(first.process(block))
    events = first.take_events()
    assert len(events) == len(changes)
    for event in events:
        second.change(event.name, event.value, event.ear, event.sample)
    assert np.array_equal(second.process(mic), np.concatenate(parts))
    assert second.take_events() == events


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("gain", 3), "Did you mean 'gain_db'"),
        (("gain_db", 200), "from -60 to 90"),
        (("gain_db", float("nan")), "cannot be 'nan'"),
        (("cap_db", float("nan")), "cannot be nan"),
        (("round_trip", 10_000), "must be from 0"),
        (("canceller", "smls"), "Did you mean 'slms'"),
        (("fitting", {"left.gain_db": 3}), "start the engine with one"),
        (("mute", "false"), "true or false"),
        (("cap_db", "loud"), "cannot be loud"),
        (("gain_db", 3, None, -5), "whole number"),
        (("fitting", object()), "cannot be"),
        (("program", "b"), "no program 'b'"),
        (("mute", True, 1), "no ear 1"),
    ],
)
def test_a_bad_change_is_refused_and_changes_nothing(change, words):
    engine, untouched = Engine(load_config()), Engine(load_config())
    with pytest.raises(OtoloopError, match=words):
        engine.change(*change)
    assert np.array_equal(engine.process(noise(0.2)), untouched.process(noise(0.2)))


@pytest.mark.parametrize("preset", ["default", "slms"])
def test_a_saved_path_gives_a_running_start(preset, tmp_path):
    engine = trained(preset)
    engine.save_path(tmp_path / "ear.wav")
    (tmp_path / "aid.yaml").write_text(
        f"canceller: {{rule: {engine.config.canceller.rule}, start_path: ear.wav}}"
    )
    config = load_config(tmp_path / "aid.yaml")
    saved, loaded = engine.feedback_estimate(), Engine(config, 50).feedback_estimate()
    assert error_db(loaded[50:], saved[ROUND_TRIP:]) < -60

    warm = closed_loop(noise(1, -60), config, over_db=10)
    assert warm.curves["asg_db"].min() > 4
    frozen = closed_loop(noise(2, -60), config.updated({"canceller.frozen": True}), over_db=6)
    assert frozen.summary["howl_ms"] == 0
    assert np.ptp(frozen.curves["misalignment_db"]) == 0


def test_saving_needs_a_canceller_and_a_wav(tmp_path):
    with pytest.raises(OtoloopError, match="no canceller"):
        Engine(load_config("off"), ROUND_TRIP).save_path(tmp_path / "ear.wav")
    with pytest.raises(OtoloopError, match="saved as WAV"):
        Engine(load_config()).save_path(tmp_path / "ear.txt")
    assert not list(tmp_path.iterdir())
