import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoloop.acoustics.responses import Responses, load_responses
from otoloop.offline.scene import Arc, make_scene
from otoloop.sound import read_sound, write_sound

RATE_HZ = 8000
AZIMUTHS_DEG = np.array([-90.0, -30, 0, 45, 90])
IMPULSES = np.random.default_rng(0).standard_normal((5, 3, 20)).astype(np.float32)
NOISES = np.random.default_rng(1).standard_normal((3, 9000))


@given(st.floats(-90, 90), st.floats(-90, 90), st.none() | st.floats(0, 500))
def test_every_sample_has_its_own_response(from_deg, to_deg, speed_deg_s):
    arc = Arc(from_deg, to_deg, speed_deg_s)
    scene = make_scene(NOISES[:1], [arc], RATE_HZ, Responses(IMPULSES, AZIMUTHS_DEG, RATE_HZ))
    azimuths_deg = arc.azimuths_deg(np.arange(9000) / RATE_HZ, 9000 / RATE_HZ)
    expected = np.zeros((9000, 3))
    for microphone, tap in np.ndindex(3, 20):
        gains = np.interp(azimuths_deg, AZIMUTHS_DEG, IMPULSES[:, microphone, tap])
        expected[:, microphone] += gains * np.pad(NOISES[0], (tap, 0))[:9000]
    assert np.allclose(scene.mixture / scene.mixture.std(), expected / expected.std(), atol=1e-4)


def test_an_arc_turns_back_at_its_ends():
    assert Arc(20, -40, 30).azimuths_deg(np.arange(6.0), 9) == pytest.approx(
        [20, -10, -40, -10, 20, -10]
    )


def test_the_modelled_head_hears_its_left_first_and_louder():
    left, right = make_scene(NOISES[:1], [Arc(90, 90)], 48_000).mixture.T
    lag_ms = (np.correlate(right, left[100:-100]).argmax() - 100) / 48
    assert lag_ms == pytest.approx(0.66, abs=0.05)
    assert left.std() > 2 * right.std()


def test_guides_have_the_asked_snr():
    scene = make_scene(NOISES * [[1], [50], [0.1]], [Arc(0, 0)] * 3, RATE_HZ)
    unwanted = (scene.guides(10) - scene.talkers).std(axis=1)
    assert 20 * np.log10(scene.talkers.std(axis=1) / unwanted) == pytest.approx([10] * 3, abs=0.01)


def test_responses_load_in_any_order(tmp_path):
    np.savez(tmp_path / "r.npz", ir=IMPULSES[::-1], azimuth_deg=AZIMUTHS_DEG[::-1], rate=8000.0)
    assert np.array_equal(load_responses(tmp_path / "r.npz").impulses, IMPULSES)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sound("a.wav", NOISES[0], RATE_HZ)
    write_sound("b@home.wav", NOISES[1:].T, 2 * RATE_HZ)
    write_sound("image1.wav", NOISES[0], RATE_HZ)
    np.savez("ring.npz", ir=IMPULSES, azimuth_deg=AZIMUTHS_DEG, rate=RATE_HZ)
    np.savez("short.npz", ir=IMPULSES, azimuth_deg=AZIMUTHS_DEG[1:], rate=RATE_HZ)
    np.savez("other.npz", taps=IMPULSES)


def test_the_command(cli, folder):
    options = "--responses ring.npz --seconds 1 --guide-db 10 --out made --json"
    report = cli("scene", "a.wav@-60:60", "b@home.wav", *options.split()).json
    sounds = {name: read_sound(path)[0] for name, path in report["files"].items()}
    assert sounds["mixture"] == pytest.approx(sounds["image1"] + sounds["image2"], abs=1e-6)
    assert sounds["mixture"].shape == (RATE_HZ, 3) and sounds["guide2"].shape == (RATE_HZ, 1)
    assert report["talkers"][0]["speed_deg_s"] == 120


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.wav@left", "FROM:TO:SPEED"),
        ("a.wav@0:nan", "finite"),
        ("a.wav@0:10:-5", "speed"),
        ("a.wav@0:120 --responses ring.npz", "cover -90 to 90"),
        ("a.wav --responses short.npz", "5 distinct"),
        ("a.wav --responses other.npz", "named ir"),
        ("a.wav --responses a.wav", "not an NPZ"),
        ("a.wav --seconds 0", "above 0"),
        ("a.wav --guide-db nan", "SNR"),
        ("gone.wav@10", "missing"),
        ("image1.wav", "also an input"),
    ],
)
def test_refusals(cli, folder, tmp_path, arguments, message):
    outcome = cli("scene", *arguments.split(), "--out", ".", "--overwrite")
    assert outcome.failed and message in outcome.err
    assert not (tmp_path / "mixture.wav").exists()
