import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import non_negative_factorization

from otoloop import OtoloopError, offline
from otoloop.metrics.separation import si_sdr
from otoloop.offline.nmf import beta, phase
from otoloop.offline.nmf.anisotropic import AnisotropicModel, anisotropy
from otoloop.offline.stft import Stft
from otoloop.sound import resample, write_sound

METHODS = ["complex-nmf", "nmf", "euclidean-nmf"]


def random_model(kappa, count=2, taps=1):
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(17, 20)) + 1j * rng.normal(size=(17, 20))
    sources = [beta.Factors(rng.random((17, 3 * taps)), rng.random((3, 20))) for _ in range(count)]
    return spectra, AnisotropicModel(spectra, sources, kappa, beta=0)


def as_matrices(model):
    """Each source's covariance of its real and imaginary parts."""
    a = model.shapes
    matrices = np.moveaxis([[1 + a.real, a.imag], [a.imag, 1 - a.real]], (0, 1), (-2, -1))
    return matrices * model.variances[..., None, None] / 2


@pytest.mark.parametrize("value", [1, 1.5, 2])
def test_updates_equal_scikit_learns(value):
    rng = np.random.default_rng(0)
    data, w, h = rng.random((30, 20)) + 0.1, rng.random((30, 4)), rng.random((4, 20))
    settings = {"init": "custom", "solver": "mu", "beta_loss": value, "tol": 0, "max_iter": 10}
    a, b, _ = non_negative_factorization(data.T, h.T.copy(), w.T.copy(), 4, **settings)
    beta.refine(data, w, h, value, 10)
    np.testing.assert_allclose(w @ h, (a @ b).T, rtol=1e-8)


@given(st.sampled_from([0, 0.3, 0.5, 1, 2]), st.sampled_from([1, 2, 5]))
def test_the_divergence_falls(value, taps):
    spectra, model = random_model(0, taps=taps)
    data, history = np.abs(spectra) ** 2, []
    for _ in range(10):
        history.append(beta.divergence(data, sum(x.model() for x in model.sources), value))
        beta.iterate(data, model.sources, value, True, np.empty((2, *data.shape)))
    assert np.all(np.diff(history) < 0)


def test_anisotropy_has_the_papers_value():
    assert anisotropy(1) == pytest.approx(-0.049282 / (1 - 0.395603**2), rel=1e-4)


def test_kappa_zero_gives_itakura_saito_nmf():
    spectra, model = random_model(0)
    model.expect(update_phases=True)
    masks = model.variances / model.variances.sum(axis=0)
    np.testing.assert_allclose(model.means, masks * spectra)
    expected = np.abs(masks * spectra) ** 2 + (1 - masks) * model.variances
    np.testing.assert_allclose(model.powers, expected)


@given(st.floats(0, 50), st.integers(2, 4))
def test_the_posterior_equals_real_matrix_algebra(kappa, count):
    spectra, model = random_model(kappa, count)
    for source in range(count):
        model.prefer(source, np.exp(1j * np.random.default_rng(source).uniform(0, 7, (17, 20))))
    model.expect()
    priors = as_matrices(model)
    gains = priors @ np.linalg.inv(priors.sum(axis=0))
    means = gains @ np.stack([spectra.real, spectra.imag], axis=-1)[..., None]
    moments = priors - gains @ priors + means @ means.swapaxes(-1, -2)
    powers = model.variances * np.einsum("...ii", np.linalg.solve(priors, moments)) / 2
    np.testing.assert_allclose(model.means, means[..., 0, 0] + 1j * means[..., 1, 0], atol=1e-9)
    np.testing.assert_allclose(model.powers, powers, rtol=1e-8)
    np.testing.assert_allclose(model.means.sum(axis=0), spectra)


@pytest.mark.parametrize("kappa", [0, 1, 5, 20])
def test_the_likelihood_never_falls_at_beta_zero(kappa):
    spectra, model = random_model(kappa, 3)
    x, history = np.stack([spectra.real, spectra.imag], axis=-1)[..., None], []
    for _ in range(30):
        model.expect()
        covariance = as_matrices(model).sum(axis=0)
        misfit = np.sum(x * np.linalg.solve(covariance, x))
        history.append(-np.linalg.slogdet(covariance)[1].sum() - misfit)
        model.expect(update_phases=True)
        model.expect()
        model.maximise(learn=True)
    assert np.all(np.diff(history) > 0)


def test_a_partials_phase_is_predicted():
    stft = Stft(256, 64)
    spectra = stft.forward(np.sin(2 * np.pi * 20.3 / 256 * np.arange(3000)))
    predicted = phase.predicted(spectra, phase.advances(np.abs(spectra) ** 2 + 1e-12, stft))
    assert np.abs(np.angle(predicted / spectra)[19:22, 5:-5]).max() < 0.01


def band(seed):
    """Synthetic notes and clicks, 3 s at 8 kHz."""
    rng, time = np.random.default_rng(seed), np.arange(4000) / 8000
    pitches = rng.permutation([220, 277, 330, 440, 554, 660])
    notes = [np.sin(2 * np.pi * f * time) + np.sin(4 * np.pi * f * time) / 2 for f in pitches]
    hits = rng.normal(size=(12, 2000)) * np.exp(-np.arange(2000) / 150)
    both = np.array([(notes * np.hanning(4000)).ravel(), hits.ravel()])
    return 0.1 * both / both.std(axis=1, keepdims=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "band.npz"
    offline.learn_nmf(band(1), 8000, components=12).save(path)
    return path


def separate(method, samples, rate_hz, model, **options):
    return np.array(list(offline.run(method, samples, rate_hz, model=model, **options).values()))


def test_complex_nmf_beats_both_baselines_and_repeats(model):
    sources = band(2)
    found = [separate(method, sources.sum(axis=0), 8000, model) for method in METHODS]
    scores = [si_sdr(sources, estimates) for estimates in found]
    assert scores[0] > max(scores[1:])
    assert min(scores) > 8
    np.testing.assert_array_equal(found[0], separate(METHODS[0], sources.sum(axis=0), 8000, model))


@pytest.mark.parametrize("training", ["k-means", "nmf"])
def test_other_trainings_separate(training, tmp_path):
    offline.learn_nmf(band(1), 8000, components=12, training=training).save(tmp_path / "m.npz")
    assert si_sdr(band(2), separate("nmf", band(2).sum(axis=0), 8000, tmp_path / "m.npz")) > 10


@pytest.mark.parametrize("rate_hz", [6000, 22050])
def test_another_rate_is_separated_as_well(model, rate_hz):
    sources = resample(band(2).T, 8000, rate_hz).T
    assert si_sdr(sources, separate("complex-nmf", sources.sum(axis=0), rate_hz, model)) > 12


def test_noise_is_learned_from_the_recording(tmp_path):
    offline.learn_nmf(band(1)[:1], 8000, components=12).save(tmp_path / "notes.npz")
    notes = band(2)[0]
    noisy = notes + np.random.default_rng(0).normal(0, 0.056, len(notes))
    found = separate("complex-nmf", noisy, 8000, tmp_path / "notes.npz")
    assert si_sdr(notes, found[0]) > si_sdr(notes, noisy) + 8


@pytest.mark.parametrize("method", METHODS[:2])
@given(st.integers(1, 600), st.sampled_from([0, 1e-20, 1, 1e6]), st.sampled_from([2, 3]))
def test_short_and_silent_sounds_sum_to_the_mixture(model, method, frames, level, sources):
    samples = level * np.random.default_rng(0).normal(size=(frames, 2)) * [1, 0]
    found = separate(method, samples, 8000, model, sources=sources, iterations=3)
    np.testing.assert_allclose(found.sum(axis=0), samples, atol=1e-4 * level)
    assert np.abs(found).max() <= 10 * level


def test_a_model_that_does_not_fit_is_refused(model, tmp_path):
    with pytest.raises(OtoloopError, match="cannot find 5"):
        separate("nmf", np.ones(9), 8000, model, sources=5)
    with pytest.raises(OtoloopError, match="is from `otoloop learn nmf`"):
        separate("denoise", np.ones(9), 8000, model)
    (tmp_path / "cut.npz").write_bytes(model.read_bytes()[:500])
    np.savez(tmp_path / "new.npz", format_version=2)
    for name, message in ("cut", "damaged"), ("new", "format 2"), ("none", "missing"):
        with pytest.raises(OtoloopError, match=message):
            separate("nmf", np.ones(9), 8000, tmp_path / f"{name}.npz")


def test_learn_separate_and_evaluate_from_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sounds = [*band(1), *band(2), band(2).sum(axis=0), np.zeros(9000)]
    for name, samples in zip(["a", "b", "x", "y", "mix", "silent"], sounds, strict=True):
        write_sound(f"{name}.wav", samples, 8000)
    assert cli("learn", "nmf", "a.wav", "b.wav", "--out", "m.npz", "--json").json["rate_hz"] == 8000
    files = cli("separate", "mix.wav", "--model", "m.npz", "--out", "o", "--json").json["files"]
    pairs = ["--reference", "y.wav", "--reference", "x.wav"]
    pairs += ["--estimate", files["source1"], "--estimate", files["source2"]]
    scores = cli("evaluate", *pairs, "--no-hasqi", "--json").json["scores"]
    assert scores[0]["estimate"] == files["source2"]
    assert min(row["sdr_db"] for row in scores) > 12
    steps = ["--step", "method: nmf, model: m.npz, iterations: 5", "--step", "denoise"]
    assert len(cli("post", "mix.wav", "--out", "o", *steps, "--json").json["steps"]) == 2
    assert cli("methods", "complex-nmf", "--json").json["settings"]["beta"]["default"] == 0.5
    assert "is silent" in cli("learn", "nmf", "silent.wav", "--out", "m.npz").err
    assert "ends in .npz" in cli("learn", "nmf", "a.wav", "--out", "b.wav").err
    assert "--model" in cli("separate", "mix.wav", "--out", "o").err
