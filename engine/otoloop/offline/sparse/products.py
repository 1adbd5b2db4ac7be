"""Compiled products with codes, which are mostly zeros, and the atoms' update."""

import numpy as np

from otoloop.offline.compiled import compiled
from otoloop.offline.stft import Array


@compiled
def synthesise(codes: Array, atoms: Array, frames: Array) -> None:
    """frames += codes @ atoms."""
    for f in range(len(codes)):
        for atom in range(len(atoms)):
            value = codes[f, atom]
            if value != 0:
                for n in range(atoms.shape[1]):
                    frames[f, n] += value * atoms[atom, n]


@compiled
def accumulate(
    codes: Array, frames: Array, weight: float, pairs: Array, targets: Array, places: Array
) -> None:
    """pairs += weight · codesᵀcodes and targets += weight · codesᵀframes."""
    for f in range(len(codes)):
        count = 0
        for atom in range(len(pairs)):
            places[count] = atom
            count += codes[f, atom] != 0
        for i in range(count):
            atom = places[i]
            value = np.float32(weight) * codes[f, atom]
            for j in range(count):
                pairs[atom, places[j]] += value * codes[f, places[j]]
            for n in range(frames.shape[1]):
                targets[atom, n] += value * frames[f, n]


@compiled
def update_atoms(atoms: Array, misfits: Array, pairs: Array, moves: Array) -> None:
    """Move each atom of a block in turn to its best place on the unit sphere."""
    for k in range(len(atoms)):
        for earlier in range(k):
            weight = pairs[k, earlier]
            for n in range(atoms.shape[1] if weight else 0):
                misfits[k, n] -= weight * moves[earlier, n]
        energy = 0.0
        for n in range(atoms.shape[1]):
            misfits[k, n] += pairs[k, k] * atoms[k, n]
            energy += np.float64(misfits[k, n]) * misfits[k, n]
        if energy > 1e-50:
            scale = np.float32(1 / np.sqrt(energy))
            for n in range(atoms.shape[1]):
                moves[k, n] = misfits[k, n] * scale - atoms[k, n]
                atoms[k, n] = misfits[k, n] * scale
