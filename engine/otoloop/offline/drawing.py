"""Pictures of learned models and of scores."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from otoloop.offline.models import Model
from otoloop.offline.stft import Array
from otoloop.pictures import literal, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GRID = 8
RANGE_DB = 50


def draw_model(model: Model) -> Figure:
    return _draw_spectra(model) if model.kind == "nmf" else _draw_waveforms(model)


def draw_scores(names: Sequence[str], scores_db: Mapping[str, Sequence[float]]) -> Figure:
    figure = new_figure(8, 4)
    axes, width = figure.subplots(), 0.8 / len(names)
    for index, (name, values) in enumerate(
        zip(names, zip(*scores_db.values(), strict=True), strict=True)
    ):
        places = np.arange(len(values)) + (index + 0.5) * width - 0.4
        axes.bar_label(axes.bar(places, values, width, label=f" {literal(name)}"), fmt="%.1f")
    axes.set_xticks(range(len(scores_db)), list(scores_db))
    axes.set_ylabel("dB, higher is better")
    figure.legend(loc="outside upper center", ncols=min(4, len(names)), frameon=False)
    return figure


def _draw_waveforms(model: Model) -> Figure:
    """An even selection, from the lowest in frequency to the highest."""
    count, size = model.atoms.shape
    order = _by_centroid(np.abs(np.fft.rfft(model.atoms)).T ** 2)
    shown = model.atoms[order[np.linspace(0, count - 1, min(count, GRID**2)).astype(int)]]
    figure = new_figure(10, 6)
    axes = figure.subplots()
    for index, atom in enumerate(shown):
        row, column = divmod(index, GRID)
        height = 0.45 * atom / (np.abs(atom).max() or 1)
        axes.plot(column + np.linspace(0, 0.92, size), height - row, color="C0", linewidth=0.6)
    axes.set_axis_off()
    axes.set_title(
        f"{len(shown)} of {count:,} atoms, each {1000 * size / model.rate_hz:.3g} ms, by frequency"
    )
    return figure


def _draw_spectra(model: Model) -> Figure:
    figure = new_figure(10, 0.5 + 2.5 * len(model.atoms))
    rows = figure.subplots(len(model.atoms), sharex=True, squeeze=False)[:, 0]
    for number, (axes, atoms) in enumerate(zip(rows, model.atoms, strict=True), 1):
        spectra = atoms.mean(axis=1)
        image = axes.imshow(
            10 * np.log10(spectra / spectra.max(axis=0))[:, _by_centroid(spectra)],
            origin="lower",
            aspect="auto",
            extent=(0, spectra.shape[1], 0, model.rate_hz / 2000),
            cmap="magma",
            clim=(-RANGE_DB, 0),
        )
        axes.set_title(f"source{number}", loc="left", fontsize="medium")
        axes.set_ylabel("kHz")
    rows[-1].set_xlabel("Component, by frequency")
    figure.colorbar(image, ax=list(rows), label="dB below the component's peak", aspect=40)
    return figure


def _by_centroid(power: Array) -> Array:
    return np.argsort(np.arange(len(power)) @ power / (power.sum(axis=0) + 1e-30))
