"""The kernels against dense linear algebra, and the guarantees of EM."""

from itertools import product

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoloop.core.kernel import vector_targets
from otoloop.offline import compiled
from otoloop.offline.vem.model import MovingModel, StaticModel
from otoloop.offline.vem.paths import SUBCELLS, Motion
from otoloop.offline.vem.spectra import Nmf

BINS = 32
problems = given(
    seed=st.integers(0, 1000),
    frames=st.integers(1, 9),
    sources=st.integers(1, 4),
    microphones=st.integers(1, 3),
)


def normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def model_of(kind, seed, frames, sources, microphones, real=np.float64):
    rng = np.random.default_rng(seed)
    factors = (rng.uniform(0.1, 1, x) for x in [(sources, frames, 3), (sources, 3, BINS)])
    model = kind(
        normal(rng, frames, microphones, BINS).astype(np.result_type(real, np.complex64)),
        Nmf(*(factor.astype(real) for factor in factors)),
        normal(rng, frames if kind is MovingModel else 1, sources, microphones, BINS),
        noise=rng.uniform(0.5, 2, BINS),
        noise_floor=0,
    )
    if kind is MovingModel:
        model.start_walk(0.5, 1.0)
    return model


@problems
def test_free_energy_never_falls(seed, frames, sources, microphones):
    model, energies = model_of(MovingModel, seed, frames + 3, sources, microphones), []
    for _ in range(30):
        model.iterate()
        energies.append(model.free_energy())
    assert np.diff(energies).min() > -1e-9
    assert energies[-1] > energies[0] + 1


@problems
def test_static_likelihood_never_falls(seed, frames, sources, microphones):
    model, likelihoods = model_of(StaticModel, seed, frames + 8, sources, microphones), []
    for _ in range(15):
        a, x = model.filters, model.mixture.swapaxes(1, 2)[..., None]
        covariance = np.einsum("tjif,jtf,tjkf->tfik", a, model.spectra.variances, a.conj())
        covariance += model.noise[..., None, None] * np.eye(microphones)
        misfit = (x.conj() * np.linalg.solve(covariance, x)).real.sum()
        likelihoods.append(-np.linalg.slogdet(covariance)[1].sum() - misfit)
        model.iterate()
    assert np.diff(likelihoods).min() > -1e-9


@problems
def test_smoother_matches_dense_inversion(seed, frames, sources, microphones):
    model = model_of(MovingModel, seed, frames, sources, microphones)
    model.iterate()  # so that the walk's covariance is full
    model.infer_sources()
    evolution, size, f = model.evolution, sources * microphones, seed % BINS
    model.smooth_filters()

    steps = np.kron(np.eye(frames) - np.eye(frames, k=-1), np.eye(size))
    prior = steps.T @ np.kron(np.eye(frames), np.linalg.inv(evolution[..., f]))
    drift = model.drift[..., f].ravel()
    precision, information = prior @ steps, prior @ drift
    spans = [slice(t * size, (t + 1) * size) for t in range(frames)]
    for t, span in enumerate(spans):
        noise = model.noise[t, f]
        precision[span, span] += np.kron(model.moments[t, ..., f].T, np.eye(microphones)) / noise
        information[span] += np.kron(model.means[t, :, f].conj(), model.mixture[t, :, f]) / noise
    covariance = np.linalg.inv(precision)
    mean = covariance @ information
    surprise = steps @ mean - drift
    moments = steps @ covariance @ steps.T + np.outer(surprise, surprise.conj())
    moments[:size, :size] = covariance[:size, :size]  # the prior mean moves to the first frame's
    blocks = np.array([covariance[x, x] for x in spans]).reshape(-1, *(sources, microphones) * 2)
    volume = frames * np.linalg.slogdet(evolution[..., f])[1]

    assert model.filters[..., f].ravel() == pytest.approx(mean, abs=1e-10)
    assert model.uncertainty[..., f] == pytest.approx(np.einsum("triji->tjr", blocks), abs=1e-10)
    assert model.scatter[..., f] == pytest.approx(sum(moments[x, x] for x in spans), abs=1e-10)
    assert volume - np.log(model.filter_determinants[:, f]).sum() == pytest.approx(
        np.linalg.slogdet(covariance)[1]
    )


@problems
def test_known_filters_give_the_wiener_filter(seed, frames, sources, microphones):
    model = model_of(StaticModel, seed, frames, sources, microphones)
    t, f = seed % frames, seed % BINS
    a, p = model.filters[t, ..., f].T, model.spectra.variances[:, t, f]
    covariance = a * p @ a.conj().T + model.noise[t, f] * np.eye(microphones)
    expected = a * (p * (a.conj().T @ np.linalg.solve(covariance, model.mixture[t, :, f])))
    assert model.images()[:, t, :, f] == pytest.approx(expected.T)


def test_nmf_step_matches_the_one_over_components():
    model = model_of(StaticModel, 0, 7, 2, 2)
    h, w = model.spectra.activations[..., None], model.spectra.patterns[:, None]
    p = model.spectra.variances[:, :, None]
    model.infer_sources()
    model.update_spectra()
    u, q = h * w, np.einsum("tjjf->jtf", model.moments).real[:, :, None]
    powers = u * (1 - u / p) + (u / p) ** 2 * q
    w = (powers / h).mean(1, keepdims=True)
    h = (powers / w).mean(3, keepdims=True)
    assert model.spectra.variances == pytest.approx((h * w).sum(2))


def test_single_precision_follows_double_on_any_number_of_threads(monkeypatch):
    results = []
    for real, threads in (np.float64, 1), (np.float32, 1), (np.float32, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        model = model_of(MovingModel, 1, 30, 3, 2, real)
        for _ in range(10):
            model.iterate()
        results.append(model.images())
    assert results[1] == pytest.approx(results[0], abs=1e-3)
    assert np.array_equal(results[1], results[2])


@pytest.mark.parametrize("seed", [0, 1, 57])
def test_best_path_matches_exhaustive_search(seed):
    evidence = np.random.default_rng(seed).uniform(0, 5, (4, 3))
    motion = Motion(1, top_speed=2, acceleration_cost=0.3, turn_cost=0.7, speed_cost=0)

    def worth(path):
        gains = [np.interp(cell, range(3), row) for cell, row in zip(path, evidence, strict=True)]
        return sum(gains) - motion.cost(path)

    moves = product(range(2 * SUBCELLS + 1), *[range(-2, 3)] * 3)
    paths = np.cumsum(list(moves), axis=1) / SUBCELLS
    best = max(worth(path) for path in paths if path.min() >= 0 and path.max() <= 2)
    assert worth(motion.best_path(evidence)) == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize("target", vector_targets())
def test_every_vector_target_follows_double_precision(monkeypatch, target):
    monkeypatch.setattr(compiled, "vector_target", lambda _: vector_targets()[target])
    models = [model_of(MovingModel, 2, 12, 3, 2, real) for real in (np.float64, np.float32)]
    for model in models * 3:
        model.iterate()
    assert models[1].images() == pytest.approx(models[0].images(), abs=1e-3)
