"""Sparse codes of frames. Rows are atoms and rows are frames, so frames ≈ codes @ dictionary."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from otoloop.core.kernel import Pointer, ffi, floats, lib
from otoloop.errors import OtoloopError
from otoloop.offline.compiled import routines, succeeded
from otoloop.offline.stft import Array

MAX_ATOMS = 16_384  # the Gram matrix then takes 1 GB
GRAM_BLOCK: int = lib.OTO_GRAM_BLOCK
CACHE_LINE = 64  # bytes


class Coder:
    """A dictionary made ready, once, for any number of calls. Atoms may have any norm."""

    def __init__(self, dictionary: ArrayLike) -> None:
        atoms = _matrix(dictionary, "The dictionary")
        if not 1 <= len(atoms) <= MAX_ATOMS:
            raise OtoloopError(f"A dictionary holds 1 to {MAX_ATOMS:,} atoms, not {len(atoms):,}.")
        norms = np.sqrt(_energies(atoms, "The dictionary"))
        self._given, self._to_unit = atoms, None
        if np.abs(norms - 1).max() > 4 * np.finfo(atoms.dtype).eps:
            self._to_unit = 1 / np.where(norms > 0, norms, np.inf).astype(atoms.dtype)
            atoms = atoms * self._to_unit[:, None]
        self._atoms, self._single = atoms, atoms.astype(np.float32, copy=False)

    def omp(
        self,
        frames: ArrayLike,
        n_atoms: int | None = None,
        max_error: ArrayLike | None = None,
        order_recursive: bool = False,
    ) -> Array:
        """Orthogonal matching pursuit, until `n_atoms` or a squared error of `max_error`."""
        rows, _ = self._frames(frames)
        steps, errors = _stop_rules(n_atoms, max_error, len(rows), min(self._atoms.shape))
        is_double = rows.dtype != np.float32
        atoms = self._atoms.astype(float, copy=False) if is_double else self._single
        if order_recursive:
            correlations = self._correlations(rows)
            dictionary, recursive = self._dictionary(), self._coding(correlations)
        else:
            dictionary, recursive = self._rounded[0], ffi.NULL
        in_place = order_recursive and not is_double
        codes = correlations if in_place else np.empty((len(rows), len(atoms)), rows.dtype)
        arrays = [ffi.from_buffer(x) for x in (atoms, rows, codes)]
        rules = min(steps, *atoms.shape), _doubles(errors)
        job = ffi.new("oto_pursuit *", (len(rows), is_double, *arrays, *rules))
        succeeded(routines().orthogonal_pursuit(dictionary, job, recursive))
        return self._finish(codes, frames)

    def matching_pursuit(
        self, frames: ArrayLike, n_atoms: int | None = None, max_error: ArrayLike | None = None
    ) -> Array:
        """Plain matching pursuit. A step may choose an atom again, and `n_atoms` counts steps."""
        rows, energies = self._frames(frames)
        codes = self._correlations(rows)
        steps, errors = _stop_rules(n_atoms, max_error, len(rows), 16 * rows.shape[1])
        rules = _doubles(energies.astype(float)), min(steps, 2**31 - 1), _doubles(errors)
        succeeded(routines().matching_pursuit(self._coding(codes), *rules))
        return self._finish(codes, frames)

    def lasso(self, frames: ArrayLike, penalty: float, slack: float = 1e-3) -> Array:
        """Basis pursuit denoising: minimise ½‖x − γD‖² + penalty·‖γ‖₁ over unit-norm atoms."""
        if not penalty > 0:
            raise OtoloopError(f"The penalty must be above 0, not {penalty}.")
        rows, _ = self._frames(frames)
        codes, members = self._correlations(rows), min(len(self._atoms), 2 * rows.shape[1] + 32)
        succeeded(routines().lasso(self._coding(codes), members, penalty, slack))
        return self._finish(codes, frames)

    def synthesise(self, codes: Array) -> Array:
        """The frames that codes[frame, atom] stand for, in single precision."""
        if codes.shape[1:] != (len(self._atoms),):
            raise OtoloopError(f"Codes should be [frame, {len(self._atoms)}], not {codes.shape}.")
        from otoloop.offline.sparse import products  # numba is slow to import

        frames = np.zeros((len(codes), self._given.shape[1]), np.float32)
        products.synthesise(np.ascontiguousarray(codes, np.float32), self._given, frames)
        return frames

    def _frames(self, frames: ArrayLike) -> tuple[Array, Array]:
        """As rows, with their energies."""
        rows = _matrix(np.atleast_2d(frames), "The frames")
        if rows.shape[1] != self._atoms.shape[1]:
            raise OtoloopError(
                f"The frames have {rows.shape[1]} samples but the atoms have "
                f"{self._atoms.shape[1]}. Rows are frames, and rows are atoms."
            )
        return rows, _energies(rows, "The frames")

    def _correlations(self, rows: Array) -> Array:
        return rows.astype(np.float32, copy=False) @ self._single.T

    @cached_property
    def _gram(self) -> Array:
        """Half by BLAS and half mirrored: numpy's own mirroring costs as much as the product."""
        atoms, size = self._single, len(self._single)
        gram = _aligned(size, _stride(size, np.float32), np.float32)
        gram[:, size:] = 0
        for top in range(0, size, GRAM_BLOCK):
            rows = slice(top, top + GRAM_BLOCK)
            np.matmul(atoms[rows], atoms[top:].T, out=gram[rows, top:size])
        lib.oto_mirror(floats(gram), *gram.shape)
        return gram

    @cached_property
    def _rounded(self) -> tuple[Pointer, Pointer]:
        """For plain OMP, with the memory that it points to."""
        dictionary = self._dictionary()
        padded, stride = dictionary.padded_samples, dictionary.stride
        store = ffi.from_buffer("int16_t[]", _aligned(padded + stride, stride, np.int16))
        dictionary.single = floats(self._single)
        dictionary.panels, dictionary.gram = store, store + padded * stride
        succeeded(routines().round_dictionary(dictionary))
        return dictionary, store

    def _dictionary(self) -> Pointer:
        (atoms, samples), hop = self._single.shape, lib.OTO_HOP
        sizes = atoms, samples, -(-samples // hop) * hop, _stride(atoms, np.int16)
        return ffi.new("oto_dictionary *", sizes)

    def _coding(self, codes: Array) -> Pointer:
        arrays = floats(self._gram), floats(codes)
        return ffi.new("oto_coding *", (len(self._gram), len(codes), self._gram.shape[1], *arrays))

    def _finish(self, codes: Array, frames: ArrayLike) -> Array:
        if self._to_unit is not None:
            codes *= self._to_unit
        return codes[0] if np.ndim(frames) == 1 else codes


def omp(
    dictionary: ArrayLike,
    frames: ArrayLike,
    n_atoms: int | None = None,
    max_error: ArrayLike | None = None,
    order_recursive: bool = False,
) -> Array:
    """Codes[frame, atom] by orthogonal matching pursuit. See `Coder.omp`."""
    return Coder(dictionary).omp(frames, n_atoms, max_error, order_recursive)


def unit_rows(rows: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
    return np.asarray(rows / np.maximum(norms, 1e-300), dtype=np.float32)


def _stride(atoms: int, kind: DTypeLike) -> int:
    """Whole blocks, and a cache line more so that rows differ in set."""
    return -(-atoms // GRAM_BLOCK) * GRAM_BLOCK + CACHE_LINE // np.dtype(kind).itemsize


def _aligned(rows: int, columns: int, kind: DTypeLike) -> Array:
    """Empty, and starting on a cache line."""
    store = np.empty(rows * columns + CACHE_LINE, kind)
    skip = -store.ctypes.data % CACHE_LINE // store.itemsize
    return store[skip : skip + rows * columns].reshape(rows, columns)


def _doubles(values: Array) -> Pointer:
    return ffi.from_buffer("double[]", values)


def _matrix(values: ArrayLike, name: str) -> Array:
    array = np.asarray(values)
    if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind not in "fiu":
        raise OtoloopError(f"{name} should be rows of real numbers, not of shape {array.shape}.")
    return np.ascontiguousarray(array, np.float32 if array.dtype == np.float32 else np.float64)


def _energies(rows: Array, name: str) -> Array:
    energies: Array = np.einsum("ij,ij->i", rows, rows)
    if not (energies < 1e37).all():
        raise OtoloopError(f"{name} must not hold values that are NaN, infinite or huge.")
    return energies


def _stop_rules(
    n_atoms: int | None, max_error: ArrayLike | None, frames: int, unlimited: int
) -> tuple[int, Array]:
    if n_atoms is None and max_error is None:
        raise OtoloopError("Give n_atoms, max_error or both.")
    if n_atoms is not None and (n_atoms < 0 or n_atoms != int(n_atoms)):
        raise OtoloopError(f"n_atoms must be a whole number from 0, not {n_atoms}.")
    errors = np.asarray(0 if max_error is None else max_error, float)
    if errors.shape not in ((), (frames,)) or not (errors >= 0).all():
        raise OtoloopError("max_error must be 0 or more: one number, or one for each frame.")
    return unlimited if n_atoms is None else int(n_atoms), np.full(frames, errors)
