import numpy as np
import pytest

from otoloop.acoustics.responses import Responses, load_responses
from otoloop.errors import OtoloopError
from otoloop.offline import run
from otoloop.offline.scene import Arc, make_scene
from otoloop.offline.vem import methods
from otoloop.offline.vem.recipes import guide_spectra
from otoloop.offline.vem.spectra import shares
from otoloop.offline.vem.transform import Transform
from otoloop.sound import read_sound, resample, write_sound
from vem.vem_sounds import RATE_HZ, blind_sdr, sdr, talkers

APART = [Arc(70, 20), Arc(-20, -70)]
CROSSING = [Arc(60, -60), Arc(-60, 60), Arc(-30, 30, 40)]
EVERY_WAY = pytest.mark.parametrize(
    ("method", "options"),
    [("vem", {}), ("vem", {"recipe": "published"}), ("em", {"blocks": 4})],
)


def separate(mixture, method="vem", rate_hz=RATE_HZ, **options):
    return np.array(list(run(method, mixture, rate_hz, **options).values()))


def masked(scene, guides):
    transform = Transform(scene.mixture, RATE_HZ, 64)
    masks = shares(guide_spectra(transform, guides[..., None], 48, 0).variances)
    return transform.inverse(masks[:, :, None] * transform.mixture)


def line_array(*places_m):
    azimuths_deg = np.arange(-90.0, 91, 2)
    delays = np.outer(np.sin(np.radians(azimuths_deg)), places_m) / 343 * RATE_HZ
    offsets = np.arange(-64, 65) - delays[..., None]
    impulses = np.sinc(offsets) * np.exp(-((offsets / 12) ** 2))
    return Responses(impulses.astype(np.float32), azimuths_deg, RATE_HZ)


@pytest.fixture(scope="module")
def pair():
    return make_scene(talkers(2, 2), APART, RATE_HZ)


@pytest.fixture(scope="module")
def trio():
    return make_scene(talkers(3, 2), CROSSING, RATE_HZ)


@pytest.mark.parametrize("guide_db", [20, 0])
def test_guided_beats_the_mask_of_its_start(trio, guide_db):
    guides = trio.guides(guide_db)
    images = separate(trio.mixture, guides=guides)
    assert sdr(trio.images, images) > sdr(trio.images, masked(trio, guides)) + 2
    assert images.sum(0) == pytest.approx(trio.mixture, abs=1e-4)


def test_the_published_method_beats_its_baselines(trio):
    options = {"guides": trio.guides(20), "iterations": 20}
    moving = sdr(trio.images, separate(trio.mixture, recipe="published", **options))
    blocks = sdr(trio.images, separate(trio.mixture, "em", blocks=4, **options))
    static = sdr(trio.images, separate(trio.mixture, "em", **options))
    assert moving > blocks > static > 2


def test_guides_may_come_at_any_levels(trio):
    guides = trio.guides(20)
    even = sdr(trio.images, separate(trio.mixture, guides=guides))
    uneven = separate(trio.mixture, guides=guides * np.array([[30], [1], [0.01]]))
    assert sdr(trio.images, uneven) > even - 1


def test_blind_follows_talkers_through_a_crossing():
    scene = make_scene(talkers(2, 4), CROSSING[:2], RATE_HZ)
    assert sdr(scene.images, separate(scene.mixture, sources=2)) > 12  # the left one comes first


def test_blind_finds_more_talkers_than_microphones():
    scene = make_scene(talkers(3, 3), [Arc(80, 45), Arc(-15, 15), Arc(-45, -80)], RATE_HZ)
    assert sdr(scene.images, separate(scene.mixture, sources=3)) > 10


@pytest.mark.parametrize(
    "places_m", [(0, 0.012), (0, 0.04), (0, 0.15), (0, 0.7), (0, 0.01, 0.08, 0.2)]
)
def test_blind_needs_no_head(places_m):
    scene = make_scene(talkers(2, 2), APART, RATE_HZ, line_array(*places_m))
    assert blind_sdr(scene.images, separate(scene.mixture, sources=2)) > 10


def test_blind_separates_a_panned_mix():
    gains = np.array([[0.9, 0.3], [0.4, 0.8]])
    images = np.array(talkers(2, 2))[..., None] * gains[:, None]
    assert blind_sdr(images, separate(images.sum(0), sources=2)) > 15


def test_blind_bears_microphones_of_unequal_gain(pair):
    images = pair.images * [1, 0.3]
    assert blind_sdr(images, separate(images.sum(0), sources=2)) > 12


def test_a_lone_talker_is_not_split_between_outputs():
    scene = make_scene(talkers(1, 2), APART[:1], RATE_HZ)
    quiet, loud = np.sort(separate(scene.mixture, sources=2).std(axis=(1, 2)))
    assert quiet < 0.1 * loud


@pytest.mark.parametrize("pause_s", [0, 3])
def test_talkers_keep_their_outputs_across_pieces(monkeypatch, pause_s):
    monkeypatch.setattr(methods, "PIECE_S", 3.0)
    sounds = np.array(talkers(2, 9))
    sounds[:, 3 * RATE_HZ : (3 + pause_s) * RATE_HZ] = 0  # they change sides meanwhile
    scene = make_scene(sounds, [Arc(80, -80), Arc(-80, 80)], RATE_HZ)
    assert blind_sdr(scene.images, separate(scene.mixture, sources=2)) > 10


@EVERY_WAY
@pytest.mark.parametrize("leakage", [0, 0.03])
def test_a_silent_source_stays_quiet(pair, method, options, leakage):
    guides = [*pair.guides(20), leakage * pair.talkers.sum(0)]
    images = separate(pair.mixture, method, guides=guides, iterations=5, **options)
    assert images[2].std() < 0.05 * images[:2].std()


@EVERY_WAY
def test_guides_separate_identical_channels(pair, method, options):
    images = np.repeat(pair.images[:, :RATE_HZ, :1], 2, axis=2)
    guides = pair.guides(20)[:, :RATE_HZ]
    assert sdr(images, separate(images.sum(0), method, guides=guides, iterations=10, **options)) > 5


@EVERY_WAY
@pytest.mark.parametrize(("frames", "level"), [(1, 1), (3000, 0), (3000, 1e-20), (3000, 1e6)])
def test_silence_and_scraps_are_no_trouble(method, options, frames, level):
    noise = level * np.random.default_rng(0).standard_normal((frames + 1, 2))
    for start in {"sources": 2}, {"guides": noise.T}:
        images = separate(noise, method, iterations=3, **start, **options)
        assert images.shape == (2, frames + 1, 2)
        assert np.abs(images).max() <= 10 * level


@pytest.mark.parametrize("rate_hz", [8000, 44_100])
def test_other_rates(pair, rate_hz):
    images = np.array([resample(image, RATE_HZ, rate_hz) for image in pair.images])
    assert sdr(images, separate(images.sum(0), rate_hz=rate_hz, sources=2)) > 12


@pytest.mark.parametrize(
    ("gains", "options", "message"),
    [
        ([1], {"sources": 2}, "is mono"),
        ([1, 1], {"sources": 2}, "copies of one signal"),
        ([1, 0], {"sources": 2}, "copies of one signal"),
        ([1] * 17, {"sources": 2}, "over the limit"),
        ([1, 1], {"sources": 1}, "sources cannot be"),
        ([1, 1], {"guides": np.ones((1, 900))}, "one guide for each"),
        ([1, 1], {"sources": 3, "guides": np.ones((2, 900))}, "need 3 guides"),
    ],
)
def test_refusals(gains, options, message):
    with pytest.raises(OtoloopError, match=message):
        separate(np.outer(np.sin(np.arange(900)), gains), **options)


def test_the_command_writes_images_and_movement(cli, pair, tmp_path):
    write_sound(tmp_path / "mix.wav", pair.mixture, RATE_HZ)
    arguments = ["--method", "vem", "--sources", 2, "--picture", tmp_path / "p.png", "--json"]
    report = cli("separate", tmp_path / "mix.wav", "--out", tmp_path, *arguments).json
    assert sdr(pair.images, [read_sound(path)[0] for path in report["files"].values()]) > 12
    left, right = report["movement"]["delays_ms"].values()
    assert left[0] > left[-1] > 0 > right[0] > right[-1]
    assert (tmp_path / "p.png").stat().st_size > 5000


def test_real_talkers_in_an_office(data):
    files = [data / "speech" / f"libri_{name}.flac" for name in ("f302", "m2136")]
    sounds = [read_sound(file)[0][: 4 * RATE_HZ] for file in files]
    scene = make_scene(sounds, APART, RATE_HZ, load_responses(data / "brir" / "surrey_room_a.npz"))
    assert sdr(scene.images, separate(scene.mixture, sources=2)) > 7
