import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoloop import OtoloopError, offline
from otoloop.config.steps import PostStep
from otoloop.offline import registry
from otoloop.offline.post import check_post, run_post
from otoloop.sound import read_sound, write_sound

PLUGIN = """
from otoloop.offline import Options, Plan, PostProcessor

class ShareOptions(Options):
    share: float = 0.25
    own_hz: int | None = None

class Share(PostProcessor):
    options_type = ShareOptions
    takes_guides = True

    def names(self):
        return ["part", "rest"]

    def plan(self, recording):
        return Plan(self.options.own_hz, piece_s=0.1, overlap_s=0.02)

    def process(self, piece):
        part = piece.guides[0] if piece.guides else self.options.share * piece.samples
        return [part, piece.samples - part]
"""


@pytest.fixture(scope="module", autouse=True)
def installed_plugin(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "share_plugin.py").write_text(PLUGIN)
    (site / "share-1.dist-info").mkdir()
    (site / "share-1.dist-info/METADATA").write_text("Name: share\nVersion: 1\n")
    (site / "share-1.dist-info/entry_points.txt").write_text(
        f"[{registry.ENTRY_POINT_GROUP}]\nshare = share_plugin:Share\nbroken = no_such:Thing\n"
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        yield


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.1, shape).astype(np.float32)


@given(st.integers(1, 5000), st.integers(1, 3), st.sampled_from([None, 4000]))
def test_pieces_join_without_a_seam_and_keep_the_high_band(frames, channels, rate_hz):
    samples, seen = noise(frames, channels), []
    signals = offline.run("share", samples, 8000, own_hz=rate_hz, progress=seen.append)
    np.testing.assert_allclose(signals["part"], samples / 4, atol=1e-6)
    assert seen == sorted(seen)
    assert seen[-1] == 1


def test_guides_line_up_with_their_pieces():
    samples = noise(5000)
    signals = offline.run("share", samples, 8000, guides=[samples[::-1]])
    np.testing.assert_allclose(signals["part"], samples[::-1], atol=1e-6)
    with pytest.raises(OtoloopError, match="must line up"):
        offline.run("share", samples, 8000, guides=[samples[:100]])


def test_a_post_list_chains_and_leaves_the_recording_alone(tmp_path):
    samples = noise(3000, 2)
    for gain, name in enumerate(["cancelled", "microphone", "receiver"], 1):
        write_sound(tmp_path / f"{name}.wav", gain * samples, 16000)
    entries = [
        "share",
        {"method": "Share", "share": 0.5},
        {"method": "share", "input": "1-share-rest"},
        {"method": "share", "input": "receiver"},
    ]
    steps = [PostStep.model_validate(entry) for entry in entries]
    assert [PostStep.model_validate(step.model_dump(mode="json")) for step in steps] == steps
    check_post(steps)
    written = run_post(steps, tmp_path)
    for path, gain in zip(written[::2], [1 / 4, 1 / 8, 3 / 16, 3 / 4], strict=True):
        np.testing.assert_allclose(read_sound(path)[0], gain * samples, atol=1e-6)
    np.testing.assert_array_equal(read_sound(tmp_path / "cancelled.wav")[0], samples)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("denoize", "Did you mean 'denoise'"),
        ("broken", "Cannot load"),
        ({"method": "share", "shar": 1}, "Did you mean 'share'"),
        ({"method": "share", "input": "mic"}, "no signal is called 'mic'"),
        ({"method": "share", "guides": ["none.wav"]}, "none.wav is missing"),
    ],
)
def test_a_bad_post_list_is_refused_before_the_run(entry, message):
    with pytest.raises(OtoloopError, match=message):
        check_post([PostStep.model_validate(entry)])


def test_a_result_never_replaces_its_input(cli, tmp_path):
    write_sound(tmp_path / "part.wav", noise(100), 8000)
    outcome = cli("separate", tmp_path / "part.wav", "--method", "share", "--out", tmp_path)
    assert outcome.failed
    assert "also an input" in outcome.err


def test_a_fault_late_in_a_file_leaves_nothing_behind(cli, tmp_path):
    write_sound(tmp_path / "in.wav", np.append(noise(5000), np.nan), 8000)
    outcome = cli("separate", tmp_path / "in.wav", "--method", "share", "--out", tmp_path)
    assert "NaN" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.wav"]


@pytest.mark.parametrize("threads", [2, 3])
def test_independent_pieces_give_the_same_in_threads(monkeypatch, threads):
    class Normalise(offline.PostProcessor):
        def names(self):
            return ["even"]

        def plan(self, recording):
            return offline.Plan(piece_s=0.3, overlap_s=0.05, independent=True)

        def process(self, piece):
            return [piece.samples / piece.samples.std()]

    sound, results = np.random.default_rng(0).normal(size=16_000).cumsum(), []
    for count in 1, threads:
        monkeypatch.setattr("otoloop.offline.threads._blas_threads", lambda count=count: count)
        results.append(offline.run(Normalise, sound, 8000)["even"])
    np.testing.assert_array_equal(*results)
