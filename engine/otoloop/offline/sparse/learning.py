"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2009).

It departs in three ways, all for a lower error in less time: frames are drawn at any offset, the
lasso is solved loosely, and the first codes, which come from poor atoms, are forgotten sooner.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from otoloop.offline import training
from otoloop.offline.models import Model
from otoloop.offline.processor import Options, Progress, no_progress
from otoloop.offline.sparse import products
from otoloop.offline.sparse.coding import Coder, unit_rows
from otoloop.offline.stft import Array
from otoloop.settings import validated

DEFAULT_RATE_HZ = 16_000
MAX_TRAINING_S = 1200.0
LASSO_SLACK = 0.3
FORGETTING = 4  # a batch's weight grows as this power of its number
ATOM_BLOCK = 64
REPLACE_EVERY = 10
UNUSED = 1e-6  # of the mean use of an atom


class DictionaryLearning(Options):
    atoms: int = Field(1024, ge=1, le=8192, description="How many waveforms to learn.")
    atom_samples: int = Field(256, ge=8, le=2048, description="The length of each.")
    coder: Literal["lasso", "vq"] = Field(
        "lasso", description="With vq, each frame takes one atom, which makes a codebook."
    )
    penalty: float = Field(1, ge=1e-3, le=100, description="The lasso's, for sound at unit RMS.")
    batches: int = Field(60, ge=1, le=100_000, description="Updates of the dictionary.")
    batch_frames: int = Field(512, ge=1, le=16_384, description="Frames coded for each update.")


def learn_dictionary(
    sounds: Sequence[training.Source],
    rate_hz: int | None = None,
    progress: Progress = no_progress,
    /,
    **settings: Any,
) -> Model:
    """Sounds are files, folders or arrays. The rate defaults to 16 kHz, or the files' if lower."""
    options = validated(DictionaryLearning, settings, "learn dictionary")
    signals = [signal for group in training.open_sources(sounds, rate_hz) for signal in group]
    rate_hz = rate_hz or min(DEFAULT_RATE_HZ, *(signal.rate_hz for signal in signals))
    samples = training.sample(signals, rate_hz, MAX_TRAINING_S, options.atom_samples)
    draw = _frame_source(samples, options.atom_samples, np.random.default_rng(options.seed))
    return Model("dictionary", _learn(draw, options, progress), rate_hz, options.model_dump())


def _frame_source(samples: Array, size: int, rng: np.random.Generator) -> Callable[[int], Array]:
    """Draws frames at random, each around a sample that is not silent."""
    frames, sounding = sliding_window_view(samples, size), np.flatnonzero(np.abs(samples) > 1e-6)

    def draw(count: int) -> Array:
        starts = rng.choice(sounding, count) - rng.integers(size, size=count)
        return np.asarray(frames[np.clip(starts, 0, len(frames) - 1)])

    return draw


def _learn(draw: Callable[[int], Array], options: DictionaryLearning, progress: Progress) -> Array:
    atoms = unit_rows(draw(options.atoms))
    pairs, targets = np.zeros((len(atoms), len(atoms)), np.float32), np.zeros_like(atoms)
    places = np.zeros(len(atoms) + 1, np.int64)
    for batch in range(1, options.batches + 1):
        frames, coder = draw(options.batch_frames), Coder(atoms)
        if options.coder == "vq":
            codes = coder.matching_pursuit(frames, 1)
        else:
            codes = coder.lasso(frames, options.penalty, LASSO_SLACK)
        # A rising weight on the new is a falling one on the old, without a pass over the sums.
        weight = ((batch + 5) / (options.batches + 5)) ** FORGETTING
        products.accumulate(codes, frames, weight, pairs, targets, places)
        for top in range(0, len(atoms), ATOM_BLOCK):
            block = slice(top, top + ATOM_BLOCK)
            misfits = targets[block] - pairs[block] @ atoms
            within = pairs[block, block].copy()
            products.update_atoms(atoms[block], misfits, within, np.zeros_like(misfits))
        if batch % REPLACE_EVERY == 0 and batch < options.batches:
            unused = np.flatnonzero(pairs.diagonal() <= UNUSED * pairs.diagonal().mean())
            atoms[unused] = unit_rows(draw(len(unused)))
            pairs[unused] = pairs[:, unused] = targets[unused] = 0
        progress(batch / options.batches)
    return atoms
