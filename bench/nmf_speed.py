"""One NMF iteration beside scikit-learn's: 2049 × 431, 100 components, β = 0.5, float32."""

from functools import partial

import numpy as np
from sklearn.decomposition import non_negative_factorization
from threadpoolctl import threadpool_limits

from offline_data import best_times_s, print_table
from otoloop.offline.nmf import beta
from otoloop.offline.nmf.anisotropic import AnisotropicModel

ITERATIONS = 20

rng = np.random.default_rng(0)
SPECTRA = (rng.normal(size=(2049, 431)) + 1j * rng.normal(size=(2049, 431))).astype(np.complex64)
POWER = np.abs(SPECTRA) ** 2
W, H = rng.random((2049, 100), np.float32), rng.random((100, 431), np.float32) / 12


def peer() -> None:
    settings = {"init": "custom", "solver": "mu", "beta_loss": 0.5, "tol": 0}
    non_negative_factorization(POWER, W.copy(), H.copy(), 100, max_iter=ITERATIONS, **settings)


def plain() -> None:
    beta.refine(POWER, W.copy(), H.copy(), 0.5, ITERATIONS)


def anisotropic(learn: bool) -> None:
    sources = [beta.Factors(W[:, x].copy(), H[x].copy()) for x in (slice(50), slice(50, None))]
    model = AnisotropicModel(SPECTRA, sources, kappa=1, beta=0.5)
    for _ in range(ITERATIONS):
        model.expect(update_phases=True)
        model.maximise(learn)


if __name__ == "__main__":
    jobs = {
        "scikit-learn, W and H": peer,
        "β-NMF, W and H": plain,
        "Complex β-NMF, W and H": partial(anisotropic, True),
        "Complex β-NMF, fixed W": partial(anisotropic, False),
    }
    with threadpool_limits(1):
        times_ms = 1000 * best_times_s(list(jobs.values()), 5) / ITERATIONS
    rows = [[k, f"{x:.1f}", f"{times_ms[0] / x:.2f}×"] for k, x in zip(jobs, times_ms, strict=True)]
    print_table(["One thread", "ms an iteration", "Speed"], rows)
