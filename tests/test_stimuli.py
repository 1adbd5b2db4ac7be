import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from otoloop import Engine, OtoloopError, demo, load_config, stimuli
from otoloop.stimuli import batch
from otoloop.units import from_db, to_db

GAIN = from_db(10)
SPEECH = demo.speech()[8000:24_000]
FITTED = {"gain_db": [20], "ratio": [2]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, samples, rate_hz=16_000):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(name, samples, rate_hz, "FLOAT" if name.endswith(".wav") else None)


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.01, shape).astype(np.float32)


@given(st.integers(1, 400), st.integers(1, 5))
def test_flat_gain_is_exact_from_the_first_sample_to_the_last(frames, channels):
    sound = noise(frames, channels)
    assert stimuli.process_array(sound, 16_000) == pytest.approx(GAIN * sound, abs=1e-7)


@pytest.mark.parametrize("rate_hz", [8000, 11_025, 22_050, 44_100, 44_101, 96_000])
def test_other_rates_keep_length_onset_and_level(rate_hz, monkeypatch):
    monkeypatch.setattr(batch, "BLOCK_FRAMES", 1000)
    times_s = np.arange(rate_hz // 2 + 7) / rate_hz
    highest_hz = 0.44 * min(rate_hz, 16_000)
    sound = (
        0.01
        * np.hanning(len(times_s))[:, None]
        * np.sin(2 * np.pi * np.outer(times_s, [440, highest_hz]))
    )
    assert stimuli.process_array(sound, rate_hz) == pytest.approx(GAIN * sound, abs=2e-4)
    assert stimuli.process_array(sound[:1, 0], rate_hz).shape == (1,)


def test_sound_above_the_aids_band_is_removed_and_reported():
    tone = 0.01 * np.hanning(9000) * np.sin(2 * np.pi * 8500 * np.arange(9000) / 48_000)
    write("a.wav", tone, 48_000)
    (made,) = stimuli.process("a.wav", out="out")
    assert made.output_db_spl < made.input_db_spl - 70 and "above 8 kHz" in made.notes[0]
    (made,) = stimuli.process("a.wav", out="out", overrides={"rate_hz": 48_000})
    assert made.output_db_spl == pytest.approx(made.input_db_spl + 10) and not made.notes


def test_a_fitting_gives_what_the_engine_gives_at_the_level_asked_for(cli):
    write("a.wav", SPEECH)
    keys = {"fitting.left": FITTED, "fitting.right": FITTED | {"gain_db": [5]}}
    settings = [x for key, value in keys.items() for x in ("--set", f"{key}={value}")]
    (made,) = cli("process", "a.wav", *settings, "--db-spl", 60, "--out", "o", "--json").json[
        "files"
    ]
    engine = Engine(load_config("off", keys), fade_in=False)
    scaled = SPEECH * from_db(60 - 115) / np.sqrt(np.mean(SPEECH**2))
    delay = engine.delays.forward
    wanted = engine.process(np.r_[scaled, np.zeros(delay)])[delay:]
    assert soundfile.read("o/a.wav")[0] == pytest.approx(wanted, abs=1e-5)
    assert made["input_db_spl"] == pytest.approx(60)
    assert made["output_db_spl"] == pytest.approx(to_db(wanted.std()) + 115, abs=0.01)


@pytest.mark.parametrize(
    ("channels", "ears", "microphones", "played"),
    [
        (1, 2, 1, [0, 0]),
        (1, 1, 2, [0]),
        (1, 2, 3, [0, 0]),
        (2, 2, 2, [0, 1]),
        (2, 1, 3, [0, 1]),
        (2, 1, 2, [0]),
        (4, 2, 2, [0, 2]),
        (4, 1, 2, [0, 2]),
        (3, 2, 1, None),
    ],
)
def test_channels_go_to_their_microphones(channels, ears, microphones, played):
    config = load_config("default", {"ears": ears, "microphones": microphones})
    sound = noise(70_000, channels)
    if played is None:
        with pytest.raises(OtoloopError, match="has 3 channels"):
            stimuli.process_array(sound, 16_000, config)
    else:
        got = stimuli.process_array(sound, 16_000, config)
        np.testing.assert_allclose(got, GAIN * sound[:, played], atol=1e-7)


def test_a_mono_sound_passes_a_directional_aid_as_if_from_ahead():
    config = load_config("directional")
    played = stimuli.process_array(SPEECH / 10, 16_000, config).reshape(len(SPEECH), -1)[:, 0]
    wanted = from_db(config.forward.gain_db) * SPEECH / 10
    assert to_db(played.std() / wanted.std()) == pytest.approx(0, abs=1)


def test_a_loud_file_is_not_turned_down_but_the_limiter_is_named(cli):
    write("a.wav", np.r_[noise(4000), np.full(40, 0.9), noise(4000)])
    outcome = cli("process", "a.wav", "--out", "out")
    assert "a.wav: The limiter took up to 1" in outcome.out
    played = soundfile.read("out/a.wav")[0]
    assert played[:3000] == pytest.approx(GAIN * noise(3000), abs=1e-7)
    assert np.abs(played).max() <= from_db(-1)


def test_folders_keep_their_names_and_results_are_not_taken_for_sounds():
    for name in ("in/é 1.5.FLAC", "in/ann/a.wav", "in/bob/a.wav", "in/.hidden.wav"):
        write(name, SPEECH[:999], 22_050)
    write("in/silent.wav", np.zeros(9))
    Path("in/notes.txt").write_text("no sound")
    for _ in range(2):
        seen = []
        made = stimuli.process(
            ["in", "in/silent.wav"], out="in/out", db_spl=65, progress=seen.append
        )
        names = [x.file.relative_to("in/out").as_posix() for x in made]
        assert names == ["ann/a.wav", "bob/a.wav", "silent.wav", "é 1.5.wav"] and seen[-1] == 1
    info = soundfile.info(made[-1].file)
    assert (info.frames, info.samplerate) == (999, 22_050) and made[2].input_db_spl is None
    stimuli.process("in/silent.wav", out="in/out")
    assert all(x.file.exists() for x in made)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.wav A.flac --out out", "would both become"),
        ("a.wav --out .", "also an input"),
        ("A.flac --out mine", "--overwrite"),
        ("gone.wav --out out", "missing"),
        ("empty --out out", "no sound files"),
        ("a.wav --out out --db-spl nan", "from 0 to 140"),
        ("a.wav --out out --jobs 0", "from 1 to"),
        ("a.wav --out out --set stages=[nothing]", "no stage 'nothing'"),
    ],
)
def test_bad_input_is_refused_before_the_work(cli, arguments, cause):
    for name in ("a.wav", "A.flac", "mine/A.wav"):
        write(name, SPEECH[:99])
    Path("empty").mkdir()
    before = sorted(Path().rglob("*"))
    outcome = cli("process", *arguments.split())
    assert outcome.failed and cause in outcome.err and sorted(Path().rglob("*")) == before


def test_a_bad_file_fails_alone_and_leaves_no_older_result(cli):
    for name in "abc":
        write(f"in/{name}.wav", SPEECH[:99])
    stimuli.process("in", out="out")
    write("in/a.wav", np.r_[noise(70_000), np.nan])
    Path("in/b.wav").write_text("no sound")
    outcome = cli("process", "in", "--out", "out")
    assert outcome.failed and "2 of 3 files failed" in outcome.err and "NaN" in outcome.err
    assert [file.name for file in Path("out").rglob("*.wav")] == ["c.wav"]


def test_memory_does_not_grow_with_length():
    write("long.wav", noise(3_000_000), 48_000)
    stimuli.process_array(noise(9), 48_000)
    tracemalloc.start()
    stimuli.process("long.wav", out="out", db_spl=65)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4_000_000  # the sound has 12 MB
