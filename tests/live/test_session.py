"""The one route for changes, from Python and from keys."""

import json
import threading

import numpy as np
import pytest
import soundfile

from live.rigs import HIGH_GAIN, until
from live.sessions import BANDS, events, run, session
from otoloop import OtoloopError, load_config
from otoloop.live import replay, view
from otoloop.live.comparing import compare
from otoloop.live.reloading import Reloader
from otoloop.settings import to_yaml

FITTED = {"fitting.left": BANDS}


def fitted(gain_db):
    return load_config("default", {"fitting.left": BANDS | {"gain_db": gain_db}})


def test_every_change_gives_its_sample_and_replays(tmp_path):
    (tmp_path / "bob.yaml").write_text(to_yaml(fitted(7)))
    programs = {"loud": {"like": "main", "forward.gain_db": 6}, "plain": "nlms"}
    aid, _ = session(FITTED | {"programs": programs}, record=tmp_path / "take")
    with aid:
        samples = {
            "gain_db": aid.set_gain(3),
            "fitting": aid.refit({"left": fitted(5).fitting.left}),
            "mark": aid.mark("trial 7"),
            "program": aid.use_program("LOUD"),
            "delay_ms": aid.change("delay_ms", 5),
        }
        assert (aid.status().program, aid.status().set_gains_db) == ("loud", (6,))
        assert aid.status().delay.engine_ms == pytest.approx(5, abs=0.05)
        aid.refit(tmp_path / "bob.yaml")
        assert aid.state.config.fitting.left.gain_db == (7,)
        aid.bypass()
        aid.use_program("plain")
        assert (aid.status().canceller, aid.status().bypassed) == ("nlms", False)
        aid.use_program("main")
        assert aid.status().set_gains_db == (3,)
        run(aid, 0.2)
    first = {event["name"]: event["sample"] for event in reversed(events(tmp_path / "take"))}
    assert samples == {name: first[name] for name in samples}
    result = replay(tmp_path / "take")
    assert (result.exact, result.whole) == (True, True)
    assert result.marks == [(samples["mark"], "trial 7")]


def test_what_a_user_may_not_change_is_refused_and_changes_nothing(tmp_path):
    (tmp_path / "bob.yaml").write_text(to_yaml(fitted(7)))
    (tmp_path / "new.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    aid, _ = session(FITTED)
    with aid:
        before = aid.state
        for name, value, cause in [
            *((name, None, "cannot be changed") for name in ("cap_db", "probe", "brake")),
            ("round_trip", 5, "cannot be changed"),
            ("gain_db", 500, "cannot be"),
            ("gain_db", float("nan"), "cannot be"),
            ("bypass", "maybe", "true or false"),
            ("program", "other", "no program"),
            ("fitting", "default", "holds no fitting"),
            ("fitting", str(tmp_path / "none.yaml"), "missing"),
            ("fitting", 3, "give keys"),
            ("canceller", {"taps": -1}, "cannot be"),
            ("canceller", 3, "section"),
        ]:
            with pytest.raises(OtoloopError, match=cause):
                aid.change(name, value)
        for name, value in [
            ("fitting", tmp_path / "bob.yaml"),
            ("canceller", tmp_path / "bob.yaml"),
            ("canceller", {"rule": tmp_path / "new.py"}),
            ("canceller", {"start_path": "path"}),
            ("stages", [tmp_path / "new.py"]),
        ]:
            with pytest.raises(OtoloopError, match="file"):
                aid.change(name, value, trusted=False)
        assert aid.state == before
        assert aid.status().caps_db == (None,)
        aid.change("canceller", "nlms", trusted=False)
        assert aid.status().canceller == "nlms"
    assert not (tmp_path / "ran").exists()


def test_a_mute_passes_every_lock_and_the_watchdog_stays_fed(tmp_path):
    aid, _ = session(record=tmp_path)
    with aid, aid._supervisor.lock, aid._driver.engine._control._planning:
        run(aid, 1.5)
        samples = []
        muting = threading.Thread(target=lambda: samples.append(aid.mute()))
        muting.start()
        muting.join(5)
        run(aid, 0.1)
    receiver = soundfile.read(tmp_path / "receiver.wav")[0]
    assert receiver[samples[0] - 16 : samples[0]].any()
    assert not receiver[samples[0] + 15 * 16 :].any()
    assert "alert" not in {event["name"] for event in events(tmp_path)}


def test_a_mute_is_taken_while_the_first_probe_plays():
    started = threading.Event()
    aid, host = session(
        paced=True, on_sound=lambda stretch: stretch.receiver.any() and started.set()
    )
    threading.Thread(target=lambda: started.wait(10) and aid.mute()).start()
    with aid:
        run(aid, 0.2)
        assert aid.status().state == "muted"
        assert not host.acoustics.heard[-4800:].any()
        aid.mute(False)
        until(lambda: aid.status().state == "running")
        assert aid.status().stable_gains_db[0] is not None


def test_recording_starts_and_stops_while_it_runs(tmp_path):
    aid, _ = session({"forward.gain_db": 0})
    with aid:
        aid.set_gain(5)
        aid.start_recording(tmp_path / "one")
        with pytest.raises(OtoloopError, match="already recording"):
            aid.start_recording(tmp_path / "two")
        run(aid, 0.1)
        sample = aid.mark("here")
        run(aid, 1)
        assert aid.status().recording == aid.stop_recording() == tmp_path / "one"
        with pytest.raises(OtoloopError, match="--overwrite"):
            aid.start_recording(tmp_path / "one")
        result = replay(tmp_path / "one")
    first = json.loads((tmp_path / "one/recording.json").read_text())["first_sample"]
    assert result.marks == [(sample - first, "here")]
    assert result.whole
    assert "while the aid was running" in result.why_inexact
    assert result.difference_db < -6


def test_a_failure_on_any_thread_fails_the_run(monkeypatch):
    def fail(*given):
        raise RuntimeError("a bug")

    with pytest.raises(RuntimeError, match="a bug"), session(on_sound=fail)[0]:
        pass
    monkeypatch.setattr(Reloader, "look", fail)
    with pytest.raises(OtoloopError, match="RuntimeError: a bug"), session()[0] as aid:
        until(lambda: "a bug" in aid.notes[-1])


@pytest.mark.parametrize(("ears", "microphones"), [(1, 3), (2, 2)])
def test_several_microphones_are_each_cancelled_and_recorded(tmp_path, ears, microphones):
    layout = {"ears": ears, "microphones": microphones}
    aid, _ = session(layout | HIGH_GAIN, host=layout, record=tmp_path)
    with aid:
        aid.mute()
        aid.change("mute", False, ears - 1)
        run(aid, 2)
        assert aid.feedback_estimate(ears - 1, microphones - 1).any()
        assert "Microphone" in view.panel(aid.status(), "A")
    for name, channels in [("microphone", ears * microphones), ("receiver", ears)]:
        assert soundfile.info(tmp_path / f"{name}.wav").channels == channels
    assert np.any(soundfile.read(tmp_path / "receiver.wav", always_2d=True)[0][:, -1])
    assert replay(tmp_path).exact


def test_versus_switches_a_fitting_and_keys_switch_programs(tmp_path):
    (tmp_path / "b.yaml").write_text(to_yaml(fitted(9), only_set=True))
    config, pair = compare(fitted(0), str(tmp_path / "b.yaml"))
    aid, _ = session(config.model_dump(exclude_unset=True))
    notes = []
    keys = view.Keys(aid, pair, notes.append)
    with aid:
        for key, side, gain_db in ["aB9", "1A0", "pB9", "aA0"]:
            keys.press(key)
            assert keys.side(aid.status()) == side
            assert aid.state.config.fitting.left.gain_db == (int(gain_db),)
        assert "1 [main]   2 versus" in view.panel(aid.status(), "A")
    assert not notes


def test_a_held_mute_key_ends_muted(monkeypatch):
    monkeypatch.setattr(view, "REPEAT_S", 60)
    with session()[0] as aid:
        keys = view.Keys(aid, compare(aid.config, None)[1], print)
        for _ in range(2):
            keys.press(" ")
            assert aid.status().muted


def test_versus_a_canceller_keeps_the_rest_and_a_twin_is_refused():
    config, pair = compare(fitted(9), "slms")
    assert (config, pair.name, pair.b.canceller.rule) == (fitted(9), "canceller", "slms")
    assert compare(load_config("nlms"), None)[1].b.canceller.rule == "kalman"
    with pytest.raises(OtoloopError, match="switch nothing"):
        compare(load_config(), "low-latency")
