import csv
import json
import tracemalloc

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from otoloop import Engine, OtoloopError, demo, load_config, loopback
from otoloop.loopback import Change, PathChange
from otoloop.metrics.scores import score
from otoloop.paths import modelled_path
from otoloop.units import from_db, to_db

FREE, PHONE = modelled_path("free"), modelled_path("phone")
SPEECH = demo.speech()
QUIET = SPEECH[:32_000] / 20
SLMS = load_config("slms", {"forward.gain_db": 26})


def feedback(receiver, path, round_trip=32):
    return lfilter(np.r_[np.zeros(round_trip), path], 1, receiver)


@given(st.integers(1, 300), st.integers(1, 3000), st.integers(1, 150))
def test_the_loop_is_the_engine_and_a_convolution(round_trip, length, taps):
    path = 0.01 * np.random.default_rng(taps).standard_normal(taps)
    sound = SPEECH[8000 : 8000 + length]
    result = loopback.run(sound, path, "slms", round_trip=round_trip, level="keep")
    wanted = sound + feedback(result.receiver, path, round_trip)
    assert result.microphone == pytest.approx(wanted, abs=1e-6)
    replayed = Engine(result.config, round_trip).process(result.microphone)
    assert np.array_equal(replayed, result.receiver)


def test_paths_switch_and_glide_across_blocks():
    sound = SPEECH[:64_000] / 20
    result = loopback.run(sound, [FREE, PathChange(PHONE, 1), "free@2..75%"], SLMS)
    phone = np.interp(np.arange(64_000) // 16, [999, 1000, 2000, 3000], [0, 1, 1, 0])
    wanted = (
        sound + feedback(result.receiver, FREE) + phone * feedback(result.receiver, PHONE - FREE)
    )
    assert result.microphone == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize(("preset", "error"), [("slms", 0), ("default", 0), ("default", 8)])
def test_curves_follow_the_papers_equations(preset, error):
    result = loopback.run(QUIET, FREE, preset, over_db=8, round_trip=100, round_trip_error=error)
    engine = Engine(result.config, 100 + error)
    engine.process(result.microphone[:24_000])
    true = np.fft.fft(np.r_[np.zeros(100), FREE], 16_384)
    residual = np.abs(true - np.fft.fft(engine.feedback_estimate(), 16_384))
    at = {name: curve[150] for name, curve in result.curves.items()}
    assert at["asg_db"] == pytest.approx(to_db(np.abs(true).max() / residual.max()), abs=0.1)
    misalignment_db = to_db(np.linalg.norm(residual) / np.linalg.norm(true))
    assert at["misalignment_db"] == pytest.approx(misalignment_db, abs=0.01)
    status = engine.status()
    assert at["margin_db"] == pytest.approx(-to_db(residual.max()) - status.gain_db, abs=0.1)
    believed = np.nan if status.margin_db is None else status.margin_db
    assert at["believed_margin_db"] == pytest.approx(believed, abs=0.01, nan_ok=True)
    assert result.summary["asg_db"] == pytest.approx(result.curves["asg_db"][100:].mean())


def test_howl_begins_at_the_stable_gain_and_the_guard_is_reported():
    under, over = (loopback.run(QUIET, FREE, "off", over_db=db).summary for db in (-6, 6))
    assert under["howl_ms"] == under["unstable_ms"] == under["asg_db"] == 0
    assert under["margin_db"] == pytest.approx(6, abs=0.01)
    assert over["howl_ms"] == 1000 and over["limiter_ms"] > 1000 and over["held_ms"] == 0
    guarded = loopback.run(QUIET, FREE, load_config("off", {"guard.enabled": True}), over_db=6)
    assert guarded.summary["howl_ms"] < 500 < guarded.summary["guard_ms"]


def test_a_fitting_is_judged_against_itself():
    fitted = load_config("off", {"fitting.left": {"gain_db": [30], "ratio": [3]}})
    result = loopback.run(SPEECH, np.zeros(8), fitted)
    assert result.summary["howl_ms"] == result.summary["gain_error_db"] == 0
    assert result.summary["asg_db"] is None
    assert to_db(result.microphone.std()) + 115 == pytest.approx(65, abs=0.1)


def test_level():
    lowered = loopback.run(SPEECH, np.zeros(1), SLMS)
    assert to_db(lowered.microphone.std()) == pytest.approx(-52, abs=0.1)
    assert lowered.summary["limiter_ms"] == 0 and "lowered by 26.0 dB" in lowered.notes[0]
    assert np.array_equal(loopback.run(QUIET, np.zeros(1), SLMS).microphone, QUIET)
    noisy = loopback.run(QUIET, np.zeros(1), SLMS, level=-70, noise_db=0)
    assert to_db(noisy.microphone.std()) == pytest.approx(-67, abs=0.1)


def test_whatever_takes_level_is_named_and_counted():
    limited = load_config("off", {"limiter.sustained_dbfs": -70})
    result = loopback.run("noise", [0.0], limited, seconds=8)
    lost_db = to_db(from_db(10) * result.microphone[-1600:].std() / result.receiver[-1600:].std())
    assert result.summary["held_ms"] == result.summary["sustained_ms"] > 5000
    assert result.summary["gain_error_db"] > 10 and result.summary["howl_ms"] == 0
    (note,) = [note for note in result.notes if "sustained limit" in note]
    assert result.curves["sustained_db"][-10:].mean() == pytest.approx(-lost_db, abs=1)
    assert float(note.split()[6]) >= lost_db
    low = load_config("off", {"limiter.ceiling_dbfs": -40})
    result = loopback.run("noise", [0.0], low, seconds=2, level=-35)
    assert result.summary["gain_error_db"] > 15 and "The limiter took" in result.notes[-1]


def test_a_saturating_receiver_is_scored_as_heard():
    tone = 0.03 * np.sin(2 * np.pi * np.arange(32_000) / 32)
    result = loopback.run(tone, [0.0], "off", saturation_dbfs=-40, level="keep")
    heard = 0.01 * np.tanh(result.receiver[-16_000:] / 0.01)
    powers = np.abs(np.fft.rfft(heard)) ** 2
    wanted = 100 * np.sqrt(1 - powers[500] / powers.sum())
    assert result.summary["distortion_percent"] == pytest.approx(wanted, abs=1.5)  # it fades in
    assert result.summary["gain_error_db"] == pytest.approx(
        to_db(tone.std() / heard.std()) + 10, abs=0.1
    )
    assert result.excerpt["heard"][-16_000:-24, 0] == pytest.approx(heard[:-24], abs=1e-3)
    assert "saturation took" in result.notes[-1]


def test_channels_that_cancel_or_are_silent_give_no_perfect_figures(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.c_[0.9 * QUIET, -QUIET], 16_000, "FLOAT")
    for sound in (tmp_path / "a.wav", np.c_[QUIET / 2, -QUIET, QUIET / 2]):
        result = loopback.run(sound, [0.0], "off")
        assert np.array_equal(result.microphone, -QUIET) and "only channel 2" in result.notes[0]
    result = loopback.run(np.c_[QUIET, 0 * QUIET], FREE, load_config("off", {"ears": 2}))
    assert [ear["howl_ms"] for ear in result.ears] == [0, None]
    assert "Channel 2 of the sound is silent" in result.notes[0]
    with pytest.raises(OtoloopError, match="is silent"):
        loopback.run(0 * QUIET, FREE)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_hasqi_hears_a_whistle_in_a_silence_and_a_dead_channel():
    pytest.importorskip("clarity")
    clean = np.r_[SPEECH[8000:16_000], np.zeros(6000)]
    whistle = 0.1 * np.sin(np.arange(14_000)) * (np.arange(14_000) > 9000)

    def hasqi(*sounds):
        return score(["hasqi"], *sounds)["hasqi"]

    assert hasqi(clean, clean + whistle, 16_000) < 0.7
    assert hasqi(clean, 0 * clean, 16_000) == 0 and 0 <= hasqi(clean, 1e-9 * clean, 16_000) < 0.1


def test_changes_reach_the_engine_and_the_ideal_aid():
    changes = ["gain_db=30@2.7", Change("freeze", True, 2), "mute=on@3.5", "canceller=nlms@3.8"]
    result = loopback.run(SPEECH, FREE, SLMS, changes=changes, seconds=4)
    assert result.curves["gain_db"][[260, 300]] == pytest.approx([26, 30])
    assert np.ptp(result.curves["misalignment_db"][201:350]) == 0
    assert not result.receiver[57_000:].any() and result.curves["ideal_dbfs"][-1] < -200
    assert [event.sample for event in result.engine.take_events()][:2] == [32_000, 43_200]


def test_two_ears_are_two_separate_loops():
    both = loopback.run(QUIET, "free+phone", SLMS.updated({"ears": 2}))
    for ear, path in enumerate([FREE, PHONE]):
        alone = loopback.run(QUIET, path, SLMS)
        assert np.array_equal(both.receiver[:, ear], alone.receiver)
        assert both.ears[ear] == pytest.approx(alone.summary, abs=1e-4)
    assert both.summary["asg_db"] == min(ear["asg_db"] for ear in both.ears)


def microphones(count, ears=1, **keys):
    return load_config("slms", {"ears": ears, "microphones": count, "forward.gain_db": 20} | keys)


@given(st.integers(1, 2), st.integers(2, 3), st.integers(1, 60))
def test_each_microphone_has_its_own_sound_and_path(ears, count, round_trip):
    random = np.random.default_rng(round_trip)
    paths, sound = (0.003 * random.standard_normal((n, ears * count)) for n in (20, 900))
    result = loopback.run(sound, paths, microphones(count, ears), round_trip=round_trip)
    receiver = result.receiver.reshape(len(sound), ears)
    for channel, path in enumerate(paths.T):
        wanted = sound[:, channel] + feedback(receiver[:, channel // count], path, round_trip)
        assert result.microphone[:, channel] == pytest.approx(wanted, abs=1e-6)
    replayed = Engine(result.config, round_trip).process(result.microphone)
    assert np.array_equal(replayed, result.receiver)


def test_figures_are_the_worst_microphones():
    paths = np.c_[FREE, 2 * PHONE]
    result = loopback.run(QUIET, paths, microphones(2))
    engine = Engine(result.config, 32)
    engine.process(result.microphone[:24_000])
    true = np.fft.rfft(np.pad(paths.T, [(0, 0), (32, 0)]), 16_384)
    residuals = np.abs(true - [np.fft.rfft(engine.feedback_estimate(0, m), 16_384) for m in (0, 1)])
    asg_db = to_db(np.abs(true).max(axis=1) / residuals.max(axis=1))
    assert result.curves["asg_db"][150] == pytest.approx(asg_db.min(), abs=0.1)
    assert result.curves["max_stable_gain_db"][150] == pytest.approx(
        -to_db(residuals.max()), abs=0.1
    )


@pytest.mark.parametrize(
    ("name", "ears", "count", "gains"),
    [
        ("1.wav,2.wav", 1, 2, [1, 2]),
        ("1.wav+2.wav", 1, 2, [1, 2]),
        ("1.wav, 2.wav", 2, 2, [1, 2, 1, 2]),
        ("1.wav,2.wav", 1, 1, [1]),
        ("1.wav+2.wav", 2, 2, [1, 1, 2, 2]),
        ("1.wav,2.wav+all.wav#3,all.wav#4,16kHz", 2, 2, [1, 2, 3, 4]),
        ("2.wav+1.wav+1.wav+2.wav", 2, 2, [2, 1, 1, 2]),
        ("all.wav", 2, 2, [1, 2, 3, 4]),
        ("all.wav#4+all.wav#1", 2, 1, [4, 1]),
        ("a,b+c.wav", 1, 2, [3, 4]),
        ("a,b+c.wav", 2, 2, "holds 2 paths"),
        ("1.wav,2.wav", 1, 3, "an ear has 3"),
        ("1.wav,gone.wav", 1, 2, ": gone.wav is missing|^gone.wav is missing"),
    ],
)
def test_paths_are_named_by_ear_and_microphone(tmp_path, monkeypatch, name, ears, count, gains):
    monkeypatch.chdir(tmp_path)
    for file, own in {"1": [1], "2": [2], "all": [1, 2, 3, 4], "a,b+c": [3, 4]}.items():
        soundfile.write(f"{file}.wav", np.outer(FREE, own), 16_000, "FLOAT")
    if isinstance(gains, str):
        with pytest.raises(OtoloopError, match=gains):
            loopback.run(QUIET[:500], name, microphones(count, ears))
    else:
        taps = loopback.run(QUIET[8000:8500], name, microphones(count, ears)).paths.taps
        assert taps[0] == pytest.approx(np.outer(gains, FREE))


def test_a_plain_sound_comes_from_ahead_on_modelled_paths(tmp_path):
    times_s = np.arange(50_000)[:, None] / 16_000 - np.linspace(0, 55e-6, 3)
    tones = 0.001 * np.sin(2 * np.pi * 6000 * times_s)
    silent = loopback.run(tones[:, 0], [0.0], microphones(3), out=tmp_path, picture=False)
    assert silent.microphone[40:-40] == pytest.approx(tones[40:-40], abs=1e-6)
    assert silent.receiver.shape == (50_000,)
    front, rear = loopback.run(tones[:99, 0], "phone", microphones(2)).paths.taps[0]
    assert np.array_equal(front, PHONE)
    assert np.array_equal(rear, modelled_path("phone", microphone=1)) and (front != rear).any()


def test_a_path_beyond_the_cancellers_reach_is_pointed_out():
    notes = loopback.run(QUIET, np.r_[np.zeros(300), FREE], SLMS).notes
    assert "path 1: Most of this path comes after 19" in notes[0]
    assert not loopback.run(QUIET, FREE, SLMS).notes


def test_another_rate():
    config = load_config("slms", {"rate_hz": 32_000, "canceller.taps": 200})
    result = loopback.run("speech", "free", config, over_db=3, seconds=3)
    assert len(result.receiver) == 96_000 and result.scene.round_trip == 64
    assert result.summary["asg_db"] > 3


def test_memory_does_not_hold_the_signals(tmp_path):
    def peak_bytes(seconds):
        tracemalloc.start()
        loopback.run(QUIET, FREE, "off", seconds=seconds, out=tmp_path, picture=False)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(105) - peak_bytes(45) < 60 * 16_000  # a quarter of one signal


def test_the_command_writes_what_repeats_the_run(cli, tmp_path):
    soundfile.write(tmp_path / "é b.wav", np.c_[QUIET, QUIET], 16_000, "FLOAT")
    np.save(tmp_path / "phone@home.npy", PHONE)
    scene = [tmp_path / "é b.wav", "--path", "free", "--path", tmp_path / "phone@home.npy@1"]
    scene += ["--no-hasqi", "--json"]
    report = cli(
        "loopback", *scene, "--config", "slms", "--over-db", 10, "--out", tmp_path / "a"
    ).json
    assert "mixed to one" in report["notes"][0] and "states no rate" in report["notes"][1]
    assert json.loads((tmp_path / "a/summary.json").read_text())["asg_db"] == report["asg_db"]
    assert (tmp_path / "a/loopback.png").stat().st_size > 10_000
    rows = list(csv.DictReader((tmp_path / "a/metrics.csv").read_text().splitlines()))
    assert len(rows) == 200 and rows[150]["time_s"] == "1.500"
    assert float(rows[150]["gain_db"]) == pytest.approx(26)
    cli("loopback", *scene, "--config", tmp_path / "a/config.yaml", "--out", tmp_path / "b")
    first, again = (soundfile.read(tmp_path / name / "receiver.wav")[0] for name in "ab")
    assert len(first) == len(QUIET) and np.array_equal(first, again)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--path", "phone"], "Two paths start at 0"),
        (["--path", "phone@60"], "comes at 60 s"),
        (["--path", "phone@3..2"], "ends before it starts"),
        (["--path", "phone.wav@soon"], "needs a time"),
        (["--path", "phone@1..3", "--path", "free@2"], "before the last glide ends"),
        (["--path", "free+phone@1"], "Set ears=2"),
        (["--change", "gain_db=30"], "NAME=VALUE@SECONDS"),
        (["--change", "gain=30@5"], "Did you mean 'gain_db'"),
        (["--change", "mute=maybe@1"], "true or false"),
        (["--change", "cap_db=loud@1"], "cap_db cannot be"),
        (["--level", "loud"], "level cannot be"),
        (["--seconds", "1e9"], "seconds cannot be"),
        (["--round-trip", "0"], "round_trip cannot be"),
        (["--excerpt-s", "20", "25"], "must lie within"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(cli, tmp_path, arguments, cause):
    outcome = cli(
        "loopback", "speech", "--path", "free", *arguments, "--no-hasqi", "--out", tmp_path
    )
    assert outcome.failed and cause in outcome.err and not list(tmp_path.iterdir())


def test_a_saved_path_is_the_one_that_was_learned(cli, tmp_path):
    scene = [
        "noise",
        "--path",
        "free",
        "--seconds",
        2,
        "--over-db",
        10,
        "--no-hasqi",
        "--no-picture",
    ]
    assert not cli("loopback", *scene, "--save-path", tmp_path / "a.wav", "--out", tmp_path).failed
    saved = soundfile.read(tmp_path / "a.wav")[0]
    assert np.correlate(saved, FREE, "full").max() == pytest.approx(FREE @ FREE, rel=0.1)


def test_post_steps_run_on_what_was_written(tmp_path):
    config = SLMS.updated({"post": ["denoise"]})
    result = loopback.run(QUIET[:8000], FREE, config, out=tmp_path, picture=False)
    parts = [soundfile.read(file)[0] for file in result.files if "denoise" in file.name]
    assert len(parts) == 2 and sum(parts) == pytest.approx(result.cancelled, abs=1e-6)


def test_an_input_is_never_overwritten(tmp_path):
    soundfile.write(tmp_path / "microphone.wav", QUIET, 16_000)
    with pytest.raises(OtoloopError, match="also an input"):
        loopback.run(tmp_path / "microphone.wav", FREE, out=tmp_path)


def test_the_demo(cli, tmp_path):
    aids = cli("demo", "--out", tmp_path, "--json").json["aids"]
    assert aids["off"]["howl_ms"] > 7000 and aids["default"]["asg_db"] > 15
    for name in aids:
        played = soundfile.read(tmp_path / f"{name}.wav")[0]
        assert played.std() < from_db(-23) and np.abs(played).max() <= 0.5
    assert np.array_equal(soundfile.read(tmp_path / "phone.wav", dtype="float32")[0], PHONE)
