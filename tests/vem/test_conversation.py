"""People who take turns, their number, and the noise behind them."""

from itertools import product

import numpy as np
import pytest

from otoloop.acoustics.head import typical_head
from otoloop.acoustics.noises import clatter
from otoloop.acoustics.responses import Responses, load_responses
from otoloop.errors import OtoloopError
from otoloop.metrics.separation import image_sdr
from otoloop.offline import run, run_chain
from otoloop.offline.noise import steady_share
from otoloop.offline.scene import Arc, make_scene
from otoloop.offline.signals import from_array
from otoloop.offline.stft import Stft
from otoloop.offline.vem import methods
from otoloop.offline.vem.paths import SUBCELLS, Motion
from otoloop.offline.vem.survey import survey
from otoloop.sound import read_sound, resample, write_sound
from vem.vem_sounds import RATE_HZ, blind_sdr, sdr, talkers

STILL = [Arc(50, 50), Arc(0, 0), Arc(-45, -45)]


def in_turns(sounds, order, turn_s):
    who = np.repeat(order, round(turn_s * RATE_HZ))
    return [np.resize(sound, len(who)) * (who == index) for index, sound in enumerate(sounds)]


def conversation(order, arcs=STILL, turn_s=1.2):
    count = max(order) + 1
    return make_scene(in_turns(talkers(count, 3), order, turn_s), arcs[:count], RATE_HZ)


def surveyed(mixture, piece_s=12):
    return survey(from_array(mixture, RATE_HZ), RATE_HZ, piece_s, 8, is_known=False)


def test_talkers_keep_their_tracks_through_pieces_in_which_they_are_silent(monkeypatch):
    monkeypatch.setattr(methods, "PIECE_S", 2.5)
    scene = conversation([0, 1, 2, 1, 0])
    signals = run("vem", scene.mixture, RATE_HZ)
    assert list(signals) == ["source1", "source2", "source3"]
    assert sdr(scene.images, signals.values()) > 20
    assert signals["source1"][24_000:72_000].std() < 0.003 * scene.mixture.std()
    assert sum(signals.values()) == pytest.approx(scene.mixture, abs=1e-4)


def test_evidence_decides_who_moves_and_the_silent_rest():
    scene = conversation([0, 1, 0], [Arc(70, 10), Arc(-40, -40)], turn_s=2)
    times_s = np.arange(0, 6, 0.1)
    (walker, sitter), (speaks, _) = surveyed(scene.mixture).at(times_s)
    silent = (times_s > 2.6) & (times_s < 3.4)
    assert np.ptp(sitter) == 0
    assert walker[0] > walker[-1] + 8
    assert np.ptp(walker[silent]) == 0
    assert speaks[silent].max() < 0.05


@pytest.mark.parametrize(("count", "at_once"), list(product([1, 2, 3], [False, True])))
def test_talkers_are_counted(count, at_once):
    scene = conversation([*range(count), 0])
    if at_once:
        scene = make_scene(talkers(count, 3), STILL[:count], RATE_HZ)
    found = surveyed(scene.mixture)
    assert (len(found.talkers), found.is_noisy) == (count, False)


def test_steady_noise_gets_a_track_and_is_no_talker():
    scene = conversation([0, 1, 0])
    hiss = np.random.default_rng(0).standard_normal((2, len(scene.mixture)))
    noise = make_scene(hiss[:1], STILL[2:], RATE_HZ).mixture + 0.01 * hiss.T[::-1]
    noise *= 0.3 * scene.mixture.std() / noise.std()
    signals = run("vem", scene.mixture + noise, RATE_HZ)
    assert list(signals) == ["source1", "source2", "noise"]
    assert sdr(scene.images, list(signals.values())[:2]) > 15
    assert image_sdr(noise, signals["noise"]) > 4
    assert sum(signals.values()) == pytest.approx(scene.mixture + noise, abs=1e-4)


@pytest.mark.parametrize("level_db", [-30, -40])
def test_faint_noise_in_long_pauses_is_no_talker(level_db):
    sounds = in_turns(talkers(2, 3), [0, -1, -1, 1, -1, -1, 0], 1.2)
    mixture = make_scene(sounds, STILL[::2], RATE_HZ).mixture
    hiss = np.random.default_rng(0).standard_normal((1, len(mixture)))
    fan = make_scene(hiss, STILL[1:2], RATE_HZ).mixture
    found = surveyed(mixture + 10 ** (level_db / 20) * mixture.std() / fan.std() * fan)
    assert (len(found.talkers), found.is_noisy) == (2, False)


def test_clatter_goes_with_the_noise():
    scene, rng = conversation([0, 1, 0, 1], STILL[::2]), np.random.default_rng(0)
    knocks = make_scene([clatter(len(scene.mixture), RATE_HZ, rng)], STILL[1:2], RATE_HZ).mixture
    noise = 0.3 * knocks / knocks.std() + 0.1 * rng.standard_normal(knocks.shape)
    signals = run("vem", scene.mixture + scene.mixture.std() * noise, RATE_HZ)
    assert list(signals) == ["source1", "source2", "noise"]
    assert image_sdr(scene.mixture.std() * noise, signals["noise"]) > 4


def test_the_echoes_at_two_close_microphones_are_no_talker():
    """Each talker's echoes are 300 plane waves from all round, 4 dB above the direct sound."""
    rng, hz = np.random.default_rng(0), np.fft.rfftfreq(4096, 1 / RATE_HZ)
    impulses = []
    for sine in (-0.7, 0.7):
        times_s, sines = (
            np.r_[0, rng.uniform(0.003, 0.2, 300)],
            np.r_[sine, rng.uniform(-1, 1, 300)],
        )
        gains = rng.normal(size=301) * np.exp(-times_s / 0.06)
        gains[0] = 0.6 * np.linalg.norm(gains[1:])
        delays_s = 0.005 + times_s + np.outer([-0.04, 0.04], sines) / 343
        impulses.append(np.fft.irfft(gains @ np.exp(-2j * np.pi * delays_s[..., None] * hz)))
    room = Responses(np.float32(impulses), np.array([-45.0, 45.0]), RATE_HZ)
    sounds = in_turns(talkers(2, 3), [0, 1, 0, 1], 2.5)
    mixture = make_scene(sounds, [Arc(-45, -45), Arc(45, 45)], RATE_HZ, room).mixture
    assert len(surveyed(mixture).talkers) == 2


def overlapping(arcs, head):
    first, second = talkers(2, 6)
    first[3 * RATE_HZ : 5 * RATE_HZ], second[: 2 * RATE_HZ] = 0, 0
    return make_scene([first, second], arcs, RATE_HZ, head)


def test_still_talkers_are_cancelled_almost_exactly():
    scene = overlapping(STILL[::2], typical_head(2))
    assert blind_sdr(scene.images, list(run("vem", scene.mixture, RATE_HZ).values())) > 45


def test_four_microphones_tell_a_talker_in_front_from_one_behind():
    sounds = in_turns(talkers(2, 3), [0, 1, 0, 1], 1.5)
    scene = make_scene(sounds, [Arc(30, 30), Arc(150, 150)], RATE_HZ, typical_head(2))
    signals = run("vem", scene.mixture, RATE_HZ)
    assert list(signals) == ["source1", "source2"]
    assert blind_sdr(scene.images, list(signals.values())) > 20


@pytest.mark.parametrize("columns", [[0, 0, 2, 2], [0, 4, 2, 4]], ids=["copied", "dead"])
def test_channels_that_add_nothing_do_no_harm(columns):
    images = np.pad(overlapping(STILL[::2], typical_head(2)).images, [(0, 0), (8000, 0), (0, 1)])
    images = images[..., columns]
    signals = run("vem", images.sum(0), RATE_HZ, sources=2)
    assert blind_sdr(images, list(signals.values())) > 25


def test_the_steady_share_is_about_the_noise_s_share():
    speech, stft = sum(talkers(2, 4)), Stft(1024, 512)
    noise = 0.3 * speech.std() * np.random.default_rng(0).standard_normal(len(speech))
    assert steady_share(np.abs(stft.forward(speech + noise)) ** 2) == pytest.approx(0.083, rel=0.3)
    assert steady_share(np.abs(stft.forward(speech)) ** 2) < 0.001


def test_only_the_signals_that_were_found_are_written(cli, tmp_path):
    write_sound(sound := tmp_path / "mix.wav", conversation([0, 1]).mixture, RATE_HZ)
    (tmp_path / "a").mkdir()
    (mine := tmp_path / "a" / "noise.wav").write_text("not a result")
    report = cli("separate", sound, "--out", tmp_path / "a", "--overwrite", "--json").json
    assert mine.read_text() == "not a result"
    assert report["sources"] == 2
    assert list(report["files"]) == sorted(x.stem for x in (tmp_path / "a").glob("s*.wav"))
    assert list(report["files"]) == ["source1", "source2"]
    with pytest.raises(OtoloopError, match="step 2: the recording held no 1-vem-source3"):
        run_chain(["vem", {"method": "code", "input": "source3"}], sound, tmp_path / "b")


@pytest.mark.parametrize("seed", range(5))
def test_stretches_score_as_well_as_any_others(seed):
    """Against a plain search over starts and stops, for paths that cannot move."""
    evidence = np.random.default_rng(seed).normal(-0.3, 1, (40, 3))
    best = [0.0]
    for stop in range(1, len(evidence) + 1):
        starts = (best[start] + evidence[start:stop].sum(0).max() - 2 for start in range(stop))
        best.append(max(best[-1], *starts))
    stretches = Motion(1, 0, 0, 0, 0).best_stretches(evidence, 2)
    assert all(np.ptp(path) < 1 / SUBCELLS for _, path in stretches)
    total = sum(evidence[at : at + len(x), round(x[0])].sum() - 2 for at, x in stretches)
    assert total == pytest.approx(best[-1], abs=1e-4)


def test_real_talkers_take_turns_in_an_office(data):
    sounds = [read_sound(data / "speech" / f"libri_{x}.flac")[0][:, 0] for x in ("f302", "m2136")]
    office = load_responses(data / "brir" / "surrey_room_a.npz")
    scene = make_scene(
        in_turns(sounds, [0, 1, 0], 3), [Arc(40, 40), Arc(-30, -30)], RATE_HZ, office
    )
    assert sdr(scene.images, run("vem", scene.mixture, RATE_HZ).values()) > 18


def test_threads_change_neither_the_signals_nor_the_tracks(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(methods, "PIECE_S", 2.5)
    write_sound(sound := tmp_path / "mix.wav", conversation([0, 1, 0, 1]).mixture, RATE_HZ)
    results = []
    for count in (1, 3):
        monkeypatch.setattr("otoloop.offline.threads._blas_threads", lambda count=count: count)
        report = cli("separate", sound, "--out", tmp_path / str(count), "--json").json
        results.append((report["movement"], read_sound(report["files"]["source1"])[0]))
    assert results[0][0] == results[1][0]
    assert (np.diff(results[0][0]["times_s"]) > 0).all()
    np.testing.assert_array_equal(results[0][1], results[1][1])


def test_dc_a_louder_microphone_and_a_missing_treble_do_no_harm():
    images = conversation([0, 1, 0], STILL[::2]).images * np.float32([1, 0.3])
    images = np.array([resample(resample(image, 2, 1), 1, 2) for image in images])
    hiss = np.random.default_rng(0).standard_normal(images.shape[1:])
    signals = run("vem", images.sum(0) + images.std() * (1 + 0.003 * hiss), RATE_HZ)
    assert list(signals) == ["source1", "source2", "noise"]
    assert blind_sdr(images, list(signals.values())[:2]) > 20
