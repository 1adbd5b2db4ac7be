import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import hadamard
from sklearn.linear_model import Lasso, orthogonal_mp

from otoloop import OtoloopError, offline
from otoloop.core.kernel import vector_targets
from otoloop.metrics.separation import si_sdr
from otoloop.offline import compiled


def problem(atoms=150, size=40, frames=30, seed=0):
    """Smoothed atoms, which resemble each other as learned ones do."""
    rng = np.random.default_rng(seed)
    dictionary = rng.normal(size=(atoms, size)) + 0.3 * rng.normal(size=(atoms, size)).cumsum(1)
    dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
    return dictionary, rng.normal(size=(frames, size))


@given(st.integers(20, 300), st.integers(16, 140), st.integers(0, 99), st.sampled_from([1e-9, 1e6]))
def test_omp_equals_scikit_learn(atoms, size, seed, level):
    dictionary, frames = problem(atoms, size, 5, seed)
    count = min(atoms, size) // 2
    expected = orthogonal_mp(dictionary.T, frames.T, n_nonzero_coefs=count).T
    codes = offline.omp(dictionary, level * frames, n_atoms=count) / level
    np.testing.assert_array_equal(codes != 0, expected != 0)
    np.testing.assert_allclose(codes, expected, atol=1e-7)


@pytest.mark.parametrize("target", vector_targets())
def test_every_vector_target_finds_the_same_codes(monkeypatch, target):
    dictionary, frames = problem(300, 50, 8)
    frames = frames.astype("f4")

    def codes():
        coder = offline.Coder(dictionary)
        pursuits = [coder.omp(frames, 20, None, x) for x in (False, True)]
        return [*pursuits, coder.matching_pursuit(frames, 20), coder.lasso(frames, 0.5, 1e-5)]

    expected = codes()
    monkeypatch.setattr(compiled, "vector_target", lambda _: vector_targets()[target])
    np.testing.assert_allclose(codes(), expected, atol=1e-3)


@pytest.mark.parametrize("target", vector_targets())
@given(st.integers(0, 999), st.sampled_from(["even", "coherent"]))
def test_the_shortlist_never_misses_the_best_atom(target, seed, kind):
    """Flat atoms round alike in every sample, near copies have large codes, and quiet is left."""
    rng = np.random.default_rng(seed)
    if kind == "even":
        dictionary = np.vstack([hadamard(128) / 128**0.5, np.eye(128)])
        weights = 1 + 1e-3 * rng.normal(size=(3, 256))
        frames = (weights * (rng.random((3, 256)) < 0.03)) @ dictionary
    else:
        dictionary = rng.normal(size=(200, 128)).cumsum(1).cumsum(1)
        dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
        dictionary += 0.003 * rng.normal(size=dictionary.shape)
        dictionary /= np.linalg.norm(dictionary, axis=1, keepdims=True)
        frames = rng.normal(size=(3, 128)).cumsum(1)
    frames += 1e-4 * rng.normal(size=frames.shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "vector_target", lambda _: vector_targets()[target])
        codes = offline.omp(dictionary, frames, 16)
    expected = orthogonal_mp(dictionary.T, frames.T, n_nonzero_coefs=16).T
    np.testing.assert_array_equal(codes != 0, expected != 0)


def test_a_near_tie_is_settled_in_double_precision():
    assert offline.omp(np.eye(3), [1, 1 + 1e-10, 1], 1).nonzero()[0] == [1]


def test_the_error_constraint_equals_scikit_learn():
    dictionary, frames = problem()
    expected = orthogonal_mp(dictionary.T, frames.T, tol=5).T
    codes = offline.omp(dictionary.astype("f4"), frames.astype("f4"), max_error=5)
    assert codes.dtype == np.float32
    np.testing.assert_allclose(codes, expected, atol=1e-4)
    assert not offline.omp(dictionary, frames / 100, max_error=5).any()


def test_order_recursive_equals_an_exhaustive_forward_search():
    dictionary, frames = problem(70, 20, 3)
    for frame, code in zip(frames, offline.omp(dictionary, frames, 6, None, True), strict=True):
        chosen = []
        for _ in range(6):
            others = [k for k in range(70) if k not in chosen]
            errors = [np.linalg.lstsq(dictionary[[*chosen, k]].T, frame)[1][0] for k in others]
            chosen.append(others[np.argmin(errors)])
        assert set(code.nonzero()[0]) == set(chosen)


@pytest.mark.parametrize("order_recursive", [False, True])
def test_copied_scaled_and_empty_atoms_and_silent_frames(order_recursive):
    dictionary = problem(30)[0]
    dictionary = np.vstack([3 * dictionary, dictionary, np.zeros(40)])
    frames = np.array([dictionary[2] - dictionary[40], np.zeros(40)])
    codes = offline.omp(dictionary, frames, 100, order_recursive=order_recursive)
    np.testing.assert_allclose(codes @ dictionary, frames, atol=1e-9)
    assert np.count_nonzero(codes, axis=1).tolist() == [2, 0]


def test_matching_pursuit_follows_its_definition():
    dictionary, frames = problem()
    residual, rows = frames.copy(), np.arange(len(frames))
    for _ in range(12):
        inner = residual @ dictionary.T
        best = np.abs(inner).argmax(axis=1)
        residual -= inner[rows, best][:, None] * dictionary[best]
    coder = offline.Coder(dictionary)
    rebuilt = coder.synthesise(coder.matching_pursuit(frames, 12))
    np.testing.assert_allclose(frames - rebuilt, residual, atol=1e-4)


@pytest.mark.parametrize("penalty", [0.05, 1])
def test_the_lasso_reaches_scikit_learns_minimum(penalty):
    dictionary, frames = problem(300, 90, 4)
    peer = Lasso(penalty / 90, fit_intercept=False, tol=1e-8, max_iter=100_000)
    both = offline.Coder(dictionary).lasso(frames, penalty), peer.fit(dictionary.T, frames.T).coef_
    costs = [((frames - x @ dictionary) ** 2).sum() / 2 + penalty * np.abs(x).sum() for x in both]
    assert costs[0] == pytest.approx(costs[1], rel=1e-4)


@pytest.mark.parametrize(
    ("frames", "n_atoms", "message"),
    [(np.ones((40, 3)), 2, "Rows are frames"), ([np.nan] * 40, 2, "NaN"), ([1] * 40, None, "Give")],
)
def test_bad_frames_are_refused(frames, n_atoms, message):
    with pytest.raises(OtoloopError, match=message):
        offline.omp(problem()[0], frames, n_atoms)


def tones(seed, seconds=3):
    """Synthetic syllables: harmonic bursts with pauses between."""
    rng, time = np.random.default_rng(seed), np.arange(2000) / 8000
    bursts = [
        sum(np.sin(2 * np.pi * pitch * k * time) / k for k in range(1, 6)) * np.hanning(2000)
        for pitch in rng.uniform(120, 250, 2 * seconds)
    ]
    return 0.1 * np.pad(bursts, [(0, 0), (0, 2000)]).ravel()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "atoms.npz"
    sizes = {"atoms": 96, "atom_samples": 64, "batches": 30, "batch_frames": 128}
    offline.learn_dictionary([tones(1, 20)], 8000, **sizes).save(path)
    return path


def test_learning_beats_its_start_and_more_atoms_beat_one(model, tmp_path):
    sizes = {"atoms": 96, "atom_samples": 64, "batches": 1, "batch_frames": 1}
    offline.learn_dictionary([tones(1, 20)], 8000, **sizes).save(tmp_path / "start.npz")

    def score(path, **options):
        return si_sdr(tones(2), offline.run("code", tones(2), 8000, model=path, **options)["coded"])

    assert score(model, coder="lasso") > score(tmp_path / "start.npz", coder="lasso")
    assert score(model, atoms=8) > score(model, atoms=8, coder="mp") > score(model, coder="vq")
    assert score(model, atoms=2) > score(model, atoms=2, overlap=1) + 1
    assert 15 < score(model, snr_db=15, overlap=1) < 20


@pytest.mark.parametrize("coder", ["lasso", "omp", "ormp", "mp"])
@pytest.mark.parametrize("smoothing", [1, 4])
def test_dictionary_finds_white_and_coloured_noise_itself(model, coder, smoothing):
    clean = np.pad(tones(2), (24000, 0))
    noise = np.convolve(np.random.default_rng(0).normal(size=24000), np.ones(smoothing), "same")
    noisy = clean + np.pad(noise, (24000, 0)) * 0.56 * tones(2).std() / noise.std()
    for options in {}, {"model": model}:
        denoised = offline.run("dictionary", noisy, 8000, coder=coder, **options)["denoised"]
        assert si_sdr(clean, denoised) > si_sdr(clean, noisy) + 5


def test_dictionary_turns_down_a_knock_in_noise():
    rng = np.random.default_rng(0)
    noisy = tones(2) + rng.normal(0, 0.02, 24000)
    noisy[7000:7200] += rng.normal(0, 0.5, 200) * np.exp(-np.arange(200) / 60)
    kept, removed = (offline.run("dictionary", noisy, 8000, knocks=x) for x in ("keep", "auto"))
    assert si_sdr(tones(2), removed["denoised"]) > si_sdr(tones(2), kept["denoised"]) + 6


def test_dictionary_leaves_clean_sound_alone():
    assert si_sdr(tones(2), offline.run("dictionary", tones(2), 8000)["denoised"]) > 40


@pytest.mark.parametrize("method", ["code", "denoise", "dictionary"])
@settings(max_examples=10)
@given(st.integers(1, 400), st.sampled_from([4000, 8000, 44100]), st.sampled_from([0, 1e-20, 1e4]))
def test_short_silent_and_resampled_sounds_add_up(model, method, frames, rate_hz, level):
    samples = level * np.random.default_rng(0).normal(size=(frames, 2))
    signals = offline.run(method, samples, rate_hz, model=model)
    np.testing.assert_allclose(sum(signals.values()), samples, atol=1e-4 * level)
