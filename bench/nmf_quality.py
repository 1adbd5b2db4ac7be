"""Magron and Virtanen's harmonic/percussive experiment: 10 s train, and the next 10 s are mixed."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from offline_data import RATE_HZ, TUNING_SONGS, parser, print_table, read
from otoloop import offline
from otoloop.metrics.separation import source_scores
from otoloop.pictures import new_figure, save_figure

HALF = 10 * RATE_HZ
MODELS = {
    "paper": {"training": "k-means", "components": 50, "taps": 1, "window_ms": 96},
    "ours": {},
}
EM_ALONE = {"warm_iterations": 0, "adapt_iterations": 0, "consistency_iterations": 0}
PAPER = EM_ALONE | {"iterations": 100, "kappa": 1, "phase": "free"}
METHODS = {
    "β-NMF, Wiener masks": ("paper", "nmf", {}),
    "Complex Euclidean NMF": ("paper", "euclidean-nmf", {"dictionaries": "power"}),
    "Complex Euclidean NMF, magnitude dictionaries": ("paper", "euclidean-nmf", {}),
    "Complex β-NMF as published": ("paper", "complex-nmf", PAPER),
    "Complex β-NMF with the phase constraint": (
        "paper",
        "complex-nmf",
        EM_ALONE | {"iterations": 100},
    ),
    "Complex β-NMF, default settings": ("paper", "complex-nmf", {}),
    "β-NMF, Wiener masks, default model": ("ours", "nmf", {}),
    "Complex β-NMF, all defaults but `kappa=0`": ("ours", "complex-nmf", {"kappa": 0}),
    "Complex β-NMF, all defaults": ("ours", "complex-nmf", {}),
}
BETAS = (0, 0.25, 0.5, 0.75, 1, 1.5)


def prepare(song: Path, folder: Path, models) -> np.ndarray:
    stems = np.array([read(song / f"{x}.flac")[: 2 * HALF] for x in ("harmonic", "percussive")])
    for name in models:
        model = offline.learn_nmf(stems[:, :HALF], RATE_HZ, **MODELS[name])
        model.save(folder / f"{song.name}-{name}.npz")
    return stems[:, HALF:] / stems[:, HALF:].std(axis=1, keepdims=True)


def score(songs, folder: Path, model: str, method: str, options) -> np.ndarray:
    """[song, SDR SIR SAR], each the mean of the two sources."""
    rows = []
    for name, sources in songs.items():
        path = folder / f"{name}-{model}.npz"
        found = offline.run(method, sources.sum(axis=0), RATE_HZ, model=path, **options)
        scores = source_scores(sources, list(found.values()))
        rows.append([scores.sdr.mean(), scores.sir.mean(), scores.sar.mean()])
    return np.array(rows)


def table(songs, folder: Path) -> None:
    rows, baseline = [], None
    for label, recipe in METHODS.items():
        scores = score(songs, folder, *recipe)
        baseline = scores[:, 0] if baseline is None else baseline
        gains = scores[:, 0] - baseline
        spread = f"{gains.mean():+.2f} ({gains.min():+.2f} to {gains.max():+.2f})"
        rows.append([label, *(f"{x:.2f}" for x in np.median(scores, axis=0)), spread])
    print_table(["Method", "SDR", "SIR", "SAR", "SDR over β-NMF: mean (range)"], rows)


def curve(songs, folder: Path, picture: Path) -> None:
    options = [PAPER | {"beta": beta} for beta in BETAS]
    medians = [np.median(score(songs, folder, "paper", "complex-nmf", x), axis=0) for x in options]
    figure = new_figure(7.5, 2.4)
    rows = list(zip(["SDR", "SIR", "SAR"], np.transpose(medians), strict=True))
    for axes, (name, values) in zip(figure.subplots(1, 3), rows, strict=True):
        axes.plot(BETAS, values, marker="o")
        axes.set(xlabel="β", title=f"{name} (dB)")
    save_figure(figure, picture)
    print_table(["β", *map(str, BETAS)], [[k, *(f"{x:.2f}" for x in v)] for k, v in rows])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--curve", type=Path, help="Draw the curve over β here instead.")
    given = arguments.parse_args()
    held_out = [x for x in sorted((given.data / "stems").iterdir()) if x.name not in TUNING_SONGS]
    with TemporaryDirectory() as temporary:
        folder, models = Path(temporary), ["paper"] if given.curve else MODELS
        songs = {song.name: prepare(song, folder, models) for song in held_out}
        curve(songs, folder, given.curve) if given.curve else table(songs, folder)
