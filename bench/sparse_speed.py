"""OMP and dictionary learning beside scikit-learn and SPAMS, on one thread and held-out talkers."""

from functools import partial

import numpy as np
import spams
from sklearn.decomposition import MiniBatchDictionaryLearning, sparse_encode
from threadpoolctl import threadpool_limits

from offline_data import RATE_HZ, best_times_s, parser, print_table, talkers, timed
from otoloop import offline

SIZE, ATOMS, SPARSITY = 256, 1024, 20


def frames_of(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // SIZE * SIZE].reshape(-1, SIZE)


def snr_db(frames: np.ndarray, rebuilt: np.ndarray) -> str:
    return f"{10 * np.log10(np.sum(frames**2) / np.sum((frames - rebuilt) ** 2)):.3f}"


def spams_omp(atoms: np.ndarray, frames: np.ndarray):
    return spams.omp(frames.T, atoms.T, L=SPARSITY, eps=0.0, lambda1=0.0, numThreads=1).T


def coding(dictionary: np.ndarray, frames: np.ndarray) -> None:
    def peer(atoms, rows):
        return sparse_encode(rows, atoms, algorithm="omp", n_nonzero_coefs=SPARSITY)

    coders = {
        "OMP": partial(offline.omp, n_atoms=SPARSITY),
        "scikit-learn's OMP": peer,
        "Order-recursive OMP": partial(offline.omp, n_atoms=SPARSITY, order_recursive=True),
        "SPAMS's OMP (order-recursive)": spams_omp,
    }
    inputs = [(dictionary.astype(kind), frames.astype(kind)) for kind in (np.float32, np.float64)]
    chosen, rows = peer(*inputs[1]) != 0, []
    jobs = [partial(coder, *x) for coder in coders.values() for x in inputs]
    times_ms = 1000 * best_times_s(jobs, 10).reshape(len(coders), -1)
    for (label, coder), own_ms in zip(coders.items(), times_ms, strict=True):
        codes = coder(*inputs[0])
        codes = codes.toarray() if hasattr(codes, "toarray") else codes
        same = np.all((codes != 0) == chosen, axis=1).mean()
        cells = [f"{x:.1f}" for x in own_ms]
        rows.append([label, *cells, snr_db(frames, codes @ dictionary), f"{same:.1%}"])
    print_table(["625 frames", "float32 ms", "float64 ms", "SNR dB", "Same as scikit-learn"], rows)


def learning(speech: np.ndarray, held_out: np.ndarray, epochs: int) -> None:
    def ours(**settings):
        return offline.learn_dictionary([speech], RATE_HZ, **settings).atoms

    def by_spams():
        settings = {"K": ATOMS, "lambda1": 1.0, "iter": 100, "batchsize": 256, "verbose": False}
        return spams.trainDL(frames_of(speech).T, numThreads=1, **settings).T

    def by_scikit_learn():
        settings = {"fit_algorithm": "cd", "max_iter": epochs, "tol": 0, "random_state": 0}
        return MiniBatchDictionaryLearning(ATOMS, **settings).fit(frames_of(speech)).components_

    ours(batches=1)
    learners = {
        "Default": ours,
        "With `batches=30`": partial(ours, batches=30),
        "SPAMS, 100 batches of 256": by_spams,
        f"scikit-learn, {epochs} pass(es) in batches of 256": by_scikit_learn,
    }
    rows = []
    for label, learner in learners.items():
        atoms, time_s = timed(learner)
        coder = offline.Coder(atoms)
        codes = coder.lasso(held_out, 1)
        cost = np.sum((held_out - codes @ atoms) ** 2) / 2 + np.abs(codes).sum()
        error = snr_db(held_out, coder.omp(held_out, SPARSITY) @ atoms)
        rows.append([label, f"{time_s:.2f}", error, f"{cost / len(held_out):.2f}"])
    print_table(["Learning", "Seconds", "Held-out SNR dB, 20 atoms", "Held-out lasso cost"], rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("job", choices=["omp", "learning"])
    arguments.add_argument("--epochs", type=int, default=1, help="scikit-learn's passes.")
    given = arguments.parse_args()
    training, held_out = (np.concatenate(x) for x in talkers(given.data))
    training, held_out = training[: 120 * RATE_HZ], frames_of(held_out)
    with threadpool_limits(1):
        if given.job == "omp":
            atoms = offline.learn_dictionary([training], RATE_HZ).atoms
            coding(atoms, held_out[:: len(held_out) // 625][:625].copy())
        else:
            learning(training, held_out, given.epochs)
