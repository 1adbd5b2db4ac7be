"""Modelled heads and rooms, SOFA files, and the commands that make scenes of them."""

import numpy as np
import pytest
import soundfile

from noise.aids import RATE_HZ, room, voice
from otoloop import OtoloopError, loopback
from otoloop.acoustics.head import typical_head
from otoloop.acoustics.responses import load_responses

HEAD = typical_head(2)


def test_the_head_has_woodworths_delay_and_a_shadow():
    ahead, aside = (HEAD.impulses[np.abs(HEAD.azimuths_deg - x).argmin()] for x in (0, 90))
    ahead, aside = np.fft.rfft([ahead, aside])
    assert 550e-6 < np.angle(aside[0, 2] / aside[2, 2]) / (2 * np.pi * 500) < 900e-6
    assert 30e-6 < np.angle(ahead[0, 2] / ahead[1, 2]) / (2 * np.pi * 500) < 90e-6
    assert np.abs(aside[0, 12:24]).mean() > 1.5 * np.abs(aside[2, 12:24]).mean()


def test_a_room_rings_for_its_reverberation_time():
    click = np.zeros(RATE_HZ, np.float32)
    click[0] = 1
    left = np.cumsum((room(0.6).echoes(click, 0) ** 2).sum(0)[::-1])[::-1]
    assert np.diff(np.searchsorted(-left / left[0], [-0.1, -1e-3])) * 3 / RATE_HZ == pytest.approx(
        0.6, rel=0.15
    )


def test_a_source_that_may_move_but_does_not_is_a_still_one():
    sound = voice(0.4)
    assert np.allclose(
        room().direct(sound, np.full(100, 40.0)), room().direct(sound, 40), atol=1e-6
    )


def write_sofa(path, order=(0, 1, 2, 3), cartesian=False, delays=(0, 0, 0, 0)):
    """The head's ring with azimuths from 0 to 360, and a silent ring above it."""
    h5py = pytest.importorskip("h5py")
    azimuths = np.tile(HEAD.azimuths_deg % 360, 2)
    up = np.repeat([30.0, 0], len(HEAD.impulses))
    places = np.stack([azimuths, up, np.full(len(up), 1.5)], 1)
    if cartesian:
        around, up = np.radians([azimuths, up])
        places = np.stack([np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)], 1)
    microphones = np.array(
        [[0.007, 0.09, 0], [-0.007, 0.09, 0], [0.007, -0.09, 0], [-0.007, -0.09, 0]]
    )
    with h5py.File(path, "w") as file:
        file["Data.IR"] = np.concatenate([0 * HEAD.impulses, HEAD.impulses])[:, list(order)]
        file["Data.SamplingRate"], file["Data.Delay"] = [16000.0], [delays]
        file["ReceiverPosition"] = microphones[list(order), :, None]
        file["SourcePosition"] = places
        file["SourcePosition"].attrs["Type"] = np.bytes_("cartesian" if cartesian else "spherical")
    return path


@pytest.mark.parametrize("form", [{}, {"order": (0, 2, 1, 3)}, {"cartesian": True}])
def test_sofa_files_of_each_form_give_the_same_head(tmp_path, form):
    read = load_responses(write_sofa(tmp_path / "head.SOFA", **form))
    assert np.allclose(read.impulses, HEAD.impulses, atol=1e-6)
    assert np.allclose(read.azimuths_deg, HEAD.azimuths_deg) and read.rate_hz == RATE_HZ


def test_a_sofa_files_delays_count(tmp_path):
    read = load_responses(write_sofa(tmp_path / "head.sofa", delays=(2, 2, 5, 5)))
    assert np.allclose(read.impulses[:, 2:, 3:], HEAD.impulses[:, 2:], atol=1e-6)


def test_what_is_not_sofa_is_refused(tmp_path):
    pytest.importorskip("h5py")
    (tmp_path / "head.sofa").write_text("words")
    with pytest.raises(OtoloopError, match=r"head\.sofa: It is not a SOFA file"):
        load_responses(tmp_path / "head.sofa")


@pytest.fixture
def sounds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", voice(1), RATE_HZ)
    soundfile.write("hiss.wav", np.random.default_rng(0).normal(0, 0.1, (30_000, 2)), 44_100)
    soundfile.write("silence.wav", np.zeros(100), RATE_HZ)


@pytest.mark.parametrize("head", ["modelled", "sofa"])
def test_a_scene_with_noise_in_a_room(cli, sounds, tmp_path, head):
    options = ["--microphones", 2] if head == "modelled" else ["--responses", write_sofa("h.sofa")]
    options += ["--noise", "hiss.wav", "--snr-db", -3, "--reverberation-s", 0.3]
    files = cli("scene", "a.wav", "a.wav@180", *options, "--out", "s", "--json").json["files"]
    made = {name: soundfile.read(file)[0] for name, file in files.items()}
    assert made["mixture"].shape == (RATE_HZ, 4)
    assert np.allclose(made["mixture"], made["image1"] + made["image2"] + made["noise"], atol=1e-6)
    assert made["image1"].std() / made["noise"].std() == pytest.approx(10 ** (-3 / 20), rel=0.01)
    echoes = made["image1"] - made["direct"]
    assert echoes.std() / made["direct"].std() == pytest.approx(10 ** (-5 / 20), rel=0.01)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--snr-db 3", "needs --noise"),
        ("--noise silence.wav", "is silent"),
        ("--reverberation-s 90", "from 0 to 5 s"),
        ("--reverberation-s nan", "from 0 to 5 s"),
        ("--microphones 2 --responses a.wav", "brings its own"),
    ],
)
def test_bad_scenes_are_refused(cli, sounds, options, words):
    outcome = cli("scene", "a.wav", *options.split(), "--out", "s")
    assert outcome.failed and words in outcome.err


def test_the_restaurant_in_a_closed_loop():
    layout = {"ears": 2, "microphones": 2}
    result = loopback.run(
        "restaurant", "free", "speech-in-noise", overrides=layout, over_db=10, seconds=3
    )
    assert result.microphone.shape[1] == 4 and not result.summary["howl_ms"]
