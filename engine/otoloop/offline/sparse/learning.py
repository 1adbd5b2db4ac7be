"""Online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2009).

It departs in two ways, both for a lower error after fewer batches: the lasso is solved loosely,
and the past is forgotten faster, since the early codes come from a poor dictionary.
"""

from collections.abc import Callable

import numpy as np

from otoloop.offline.processor import Progress, no_progress
from otoloop.offline.sparse import products
from otoloop.offline.sparse.coding import Coder
from otoloop.offline.stft import Array

LASSO_SLACK = 0.2
FORGETTING = 4
ATOM_BLOCK = 64
UNUSED = 1e-4  # of the mean use of an atom


def learn_atoms(
    draw_frames: Callable[[int], Array],
    atoms: int,
    batches: int,
    batch_frames: int = 256,
    penalty: float = 1.0,
    progress: Progress = no_progress,
) -> Array:
    """Learn unit-norm atoms from random frames, none of them silent, of sound at unit RMS."""
    dictionary = unit_rows(draw_frames(atoms))
    pairs, targets = np.zeros((atoms, atoms), np.float32), np.zeros_like(dictionary)
    places = np.zeros(atoms + 1, np.int64)
    for batch in range(1, batches + 1):
        frames = draw_frames(batch_frames)
        codes = Coder(dictionary).lasso(frames, penalty, LASSO_SLACK)
        # A rising weight on the new is the same as a falling one on the old, and costs no pass.
        products.accumulate(codes, frames, ((batch + 5) / (batches + 5)) ** FORGETTING, pairs, targets, places)
        for top in range(0, atoms, ATOM_BLOCK):
            block = slice(top, top + ATOM_BLOCK)
            misfits = targets[block] - pairs[block] @ dictionary
            moves = np.zeros_like(misfits)
            products.update_atoms(dictionary[block], misfits, pairs[block, block].copy(), moves)
        progress(batch / batches)
    return dictionary


def unit_rows(rows: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
    return np.asarray(rows / np.maximum(norms, 1e-300), dtype=np.float32)
