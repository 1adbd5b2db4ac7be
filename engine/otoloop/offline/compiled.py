"""Where the inner loops are: among the kernel's vector routines, or compiled by numba."""

from collections.abc import Callable
from typing import Any, cast

from otoloop.core.kernel import Pointer, lib, vector_target


def routines() -> Pointer:
    """Those of kernels/include/offline.h, for this processor."""
    return lib.oto_offline_routines(vector_target("auto"))


def succeeded(had_memory: bool) -> None:
    if not had_memory:
        raise MemoryError


def compiled[F: Callable[..., Any]](function: F) -> F:
    """Cached on disk, and free of the GIL. Array expressions would take far longer to compile."""
    import numba

    jit = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
    return cast(F, jit(function))
