"""The compiled kernel, and the ownership of its memory."""

from collections.abc import Callable
from functools import cache
from itertools import count, takewhile
from typing import Any

from otoloop._kernel import ffi, lib
from otoloop.errors import OtoloopError

__all__ = ["HOP", "Pointer", "ffi", "floats", "lib", "owned", "vector_target", "vector_targets"]

Pointer = Any
HOP: int = lib.OTO_HOP


def floats(array: object) -> Pointer:
    """To the samples of a contiguous float32 array, which it keeps alive."""
    return ffi.from_buffer("float[]", array)


def owned(
    pointer: Pointer, destroy: Callable[[Pointer], object] = lib.oto_destroy, needs: object = None
) -> Pointer:
    """Free what a `create` function returned once Python no longer refers to it, and keep what it
    `needs` alive until then."""
    if pointer == ffi.NULL:
        raise MemoryError
    return ffi.gc(pointer, lambda dead: (destroy(dead), needs))


@cache
def vector_targets() -> dict[str, Pointer]:
    """The vector targets that this processor can run, fastest first."""
    targets = takewhile(bool, map(lib.oto_vector_target, count()))
    return {ffi.string(lib.oto_vector_name(target)).decode(): target for target in targets}


def vector_target(name: str) -> Pointer:
    targets = vector_targets()
    if name == "auto":
        return next(iter(targets.values()))
    if name not in targets:
        raise OtoloopError(f"This processor cannot run {name}, only: {', '.join(targets)}.")
    return targets[name]
