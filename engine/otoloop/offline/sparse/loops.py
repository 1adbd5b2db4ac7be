"""Compiled coders. They share a file because numba's cache watches only a function's own file.

Each takes frames' correlations with the unit-norm atoms, and writes their codes. They work on the
atoms' Gram matrix, so their cost is in `_add_rows`. Its rows and the scratch `rows` are padded with
zeros to whole blocks.
"""

import numpy as np

from otoloop.offline.compiled import compiled, inner
from otoloop.offline.sparse.lanes import (
    LANES,
    add_scaled,
    load,
    peak,
    reaching,
    store,
    trailing_zeros,
    zeros,
)
from otoloop.offline.stft import Array

NEGLIGIBLE = 1e-6  # of a frame's norm: single precision cannot tell smaller correlations apart
DEPENDENT = 1e-5  # an atom with less energy than this outside the chosen ones adds nothing new
RESIDUAL, CODE, SLOPE = range(3)  # the rows of `exact`, OMP's double-precision scratch
MAX_ROUNDS = 1000
NEW_A_ROUND = 16
SWEEPS_A_ROUND = 10


@inner
def _add_rows(
    total: Array, gram: Array, chosen: Array, weights: Array, count: int, peaks: Array
) -> float:
    """total += Σ weights[i] · gram[chosen[i]]. Notes each block's peak, and returns the highest."""
    width, highest = gram.shape[1], np.float32(0)
    blocks = width // LANES
    for step in range(blocks):
        # Successive calls run in opposite directions, to start on what is still in the cache.
        block = step if count % 2 else blocks - 1 - step
        sums = load(total, block * LANES)
        for i in range(count):
            sums = add_scaled(sums, weights[i], load(gram, chosen[i] * width + block * LANES))
        store(total, block * LANES, sums)
        peaks[block] = peak(sums)
        highest = peaks[block] if peaks[block] > highest else highest
    return highest  # type: ignore[return-value]


@inner
def _find(values: Array, peaks: Array, bound: float, found: Array) -> int:
    """List the places whose magnitude is `bound` or more, and count them."""
    count = 0
    for start in range(0, len(values) // LANES, LANES):
        blocks = reaching(load(peaks, start), bound)
        while blocks:
            first = (start + trailing_zeros(blocks)) * LANES
            lanes = reaching(load(values, first), bound)
            while lanes:
                found[count] = first + trailing_zeros(lanes)
                count += 1
                lanes &= lanes - 1
            blocks &= blocks - 1
    return count


@inner
def _combine(total: Array, matrix: Array, weights: Array, count: int) -> None:
    """total = Σ weights[i] · matrix[i], as far as the block that holds column `count`."""
    for start in range(0, count + 1, LANES):
        sums = zeros()
        for i in range(count):
            sums = add_scaled(sums, weights[i], load(matrix, i * matrix.shape[1] + start))
        store(total, start, sums)


@inner
def _residual(frame: Array, atoms: Array, support: Array, exact: Array, count: int) -> None:
    for n in range(len(frame)):
        exact[RESIDUAL, n] = frame[n]
    for i in range(count):
        weight, atom = exact[CODE, i], support[i]
        for n in range(len(frame)):
            exact[RESIDUAL, n] -= weight * atoms[atom, n]


@inner
def _pull(atoms: Array, atom: int, exact: Array) -> float:
    """An atom's correlation with the residual, in double precision."""
    total = 0.0
    for n in range(atoms.shape[1]):
        total += exact[RESIDUAL, n] * atoms[atom, n]
    return total


@inner
def _polish(
    frame: Array, atoms: Array, support: Array, inverse: Array, exact: Array, count: int
) -> None:
    """Bring the code towards double precision by a step of iterative refinement."""
    _residual(frame, atoms, support, exact, count)
    for i in range(count):
        exact[SLOPE, i], along = _pull(atoms, support[i], exact), 0.0
        for j in range(i + 1):
            along += inverse[i, j] * exact[SLOPE, j]
        for j in range(i + 1):
            exact[CODE, j] += along * inverse[i, j]


@compiled
def orthogonal_pursuit(
    correlations: Array,
    codes: Array,
    gram: Array,
    atoms: Array,
    frames: Array,
    max_errors: Array,
    order_recursive: bool,
    support: Array,
    inverse: Array,
    transposed: Array,
    exact: Array,
    found: Array,
    rows: Array,
) -> None:
    """Batch OMP (Rubinstein and others, 2008), keeping the inverse of the Cholesky factor.

    Row t of `inverse` holds the t-th orthonormal direction as a sum of atoms, so nothing is solved.
    The search is in single precision, and a near tie is settled in double.
    """
    size, max_atoms = len(gram), len(support)
    left, direction, outside, gains = rows[0], rows[1], rows[2], rows[3]
    weights, along, peaks = rows[4], rows[5], rows[6]
    scores, slack = (gains, 0.0) if order_recursive else (left, NEGLIGIBLE)
    for f in range(len(frames)):
        frame, count, none, energy = frames[f], np.int64(0), np.int64(0), 0.0
        for n in range(len(frame)):
            energy += np.float64(frame[n]) * frame[n]
        norm = np.sqrt(energy)
        to_unit = np.float32(1 / (norm + 1e-30))
        for m in range(size):
            left[m] = correlations[f, m] * to_unit
        for m in range(size if order_recursive else 0):
            gains[m], outside[m] = left[m] * left[m], 1
        while count < max_atoms and energy > max_errors[f]:
            top = _add_rows(
                scores, gram, support, weights, none if order_recursive else count, peaks
            )
            if top <= 2 * slack:
                break
            ties = _find(scores, peaks, np.float32(top - slack), found)
            best = found[0]
            if ties > 1 and not order_recursive:
                _polish(frame, atoms, support, inverse, exact, count)
                _residual(frame, atoms, support, exact, count)
                for i in range(1, ties):
                    if abs(_pull(atoms, found[i], exact)) > abs(_pull(atoms, best, exact)):
                        best = found[i]
            spare = np.float32(1)
            for i in range(count):
                weights[i] = gram[support[i], best]
            _combine(along, transposed, weights, count)
            for i in range(count):
                spare -= along[i] * along[i]
            if spare < DEPENDENT / 2 or abs(left[best]) <= NEGLIGIBLE:
                break
            _combine(weights, inverse, along, count)
            support[count], exact[CODE, count], weights[count] = best, 0, -1
            scale = np.float32(1) / np.sqrt(spare)
            step = left[best] * scale
            energy -= (step * norm) * (step * norm)
            for i in range(count + 1):
                part = inverse[count, i] = transposed[i, count] = -scale * weights[i]
                exact[CODE, i] += step * norm * part
                weights[i] = part if order_recursive else -step * part
            count += 1
            if order_recursive and count < max_atoms:
                _add_rows(direction, gram, support, weights, count, peaks)
                outside[best] = 0
                for m in range(size):
                    now = left[m] - step * direction[m]
                    rest = outside[m] - direction[m] * direction[m]
                    left[m], outside[m], direction[m] = now, rest, 0
                    gains[m] = now * now / rest if rest > np.float32(DEPENDENT) else np.float32(0)
        if codes.itemsize == 8:
            _polish(frame, atoms, support, inverse, exact, count)
        for m in range(size):
            codes[f, m] = 0
        for i in range(count):
            codes[f, support[i]] = exact[CODE, i]


@compiled
def matching_pursuit(
    codes: Array,
    gram: Array,
    energies: Array,
    max_steps: int,
    max_errors: Array,
    found: Array,
    rows: Array,
) -> None:
    """Mallat and Zhang's pursuit, which never refits the atoms that it has chosen."""
    left, weights, peaks = rows[0], rows[1], rows[2]
    for f in range(len(codes)):
        energy = energies[f]
        for m in range(len(gram)):
            left[m], codes[f, m] = codes[f, m], 0
        for steps in range(max_steps):
            top = _add_rows(left, gram, found, weights, 1 if steps else 0, peaks)
            if energy <= max_errors[f] or top <= 0:
                break
            _find(left, peaks, top, found)
            weights[0] = -left[found[0]]
            codes[f, found[0]] -= weights[0]
            energy -= np.float64(top) * top


@compiled
def lasso(
    codes: Array,
    gram: Array,
    penalty: float,
    slack: float,
    members: Array,
    found: Array,
    rows: Array,
) -> None:
    """Minimise ½‖x − Dγ‖² + penalty·‖γ‖₁ by coordinate descent on a growing working set.

    It ends when the optimality conditions hold to within `slack` times the penalty.
    """
    size, limit, tolerance = len(gram), np.float32(penalty), np.float32(slack * penalty)
    left, trial, code, change = rows[-1], rows[-2], rows[-3], rows[-4]
    pull, peaks, is_member = rows[-5], rows[-6], rows[-7]
    for f in range(len(codes)):
        count = none = np.int64(0)
        for m in range(size):
            left[m], codes[f, m], is_member[m] = codes[f, m], 0, 0
        for _ in range(MAX_ROUNDS):
            kept, worst = count, np.float32(0)
            for m in range(size):
                trial[m] = left[m]
            for i in range(count):
                worst = max(worst, abs(left[members[i]] - np.copysign(limit, code[i])))
                trial[members[i]] = 0
            top = _add_rows(trial, gram, found, change, none, peaks)
            if top <= limit + tolerance and worst <= tolerance:
                break
            # Greedy trial steps choose the newcomers, which keeps their near copies out.
            for _ in range(NEW_A_ROUND + kept // 4):
                if top <= limit + tolerance or count == len(members):
                    break
                _find(trial, peaks, top, found)
                best = found[0]
                change[0] = np.copysign(top - limit, -trial[best])
                if not is_member[best]:
                    members[count], code[count], is_member[best] = best, 0, 1
                    count += 1
                top = _add_rows(trial, gram, found, change, none + 1, peaks)
            for i in range(count):
                change[i], pull[i] = code[i], left[members[i]]
                for j in range(count):
                    rows[i, j] = gram[members[i], members[j]]
            _descend(rows, pull, code, count, limit, tolerance)
            for i in range(count):
                change[i] -= code[i]
            _add_rows(left, gram, members, change, count, peaks)
            total, count = count, none
            for i in range(total):
                is_member[members[i]] = code[i] != 0
                if code[i] != 0:
                    members[count], code[count] = members[i], code[i]
                    count += 1
        for i in range(count):
            codes[f, members[i]] = code[i]


@inner
def _descend(
    gram: Array, pull: Array, code: Array, count: int, limit: float, tolerance: float
) -> None:
    for _ in range(SWEEPS_A_ROUND):
        largest = np.float32(0)
        for i in range(count):
            free = pull[i] + code[i]
            step = code[i] - (free - min(max(free, -limit), limit))
            if step != 0:
                code[i] -= step
                largest = max(largest, abs(step))
                for j in range(0, count, LANES):
                    row = load(gram, i * gram.shape[1] + j)
                    store(pull, j, add_scaled(load(pull, j), step, row))
        if largest <= tolerance / 2:
            break


@compiled
def mirror(gram: Array, block: int) -> None:
    """Copy what lies right of the diagonal blocks to below them, in tiles that stay in cache."""
    size = np.uint64(len(gram))
    for top in range(0, len(gram), 16):
        for column in range(np.uint64((top // block + 1) * block), size):
            for row in range(np.uint64(top), np.uint64(top + 16)):
                gram[column, row] = gram[row, column]
