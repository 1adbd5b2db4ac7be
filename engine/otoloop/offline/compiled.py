"""How the inner loops are compiled: cached on disk, vectorised, and free of the GIL.

The loops index single elements and avoid array expressions, which take far longer to compile.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime, a loop cannot allocate, and counts no references.
_OPTIONS: Any = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def compiled(function: F) -> F:
    return cast(F, numba.jit(nopython=True, cache=True, nogil=True, **_OPTIONS)(function))


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function that only compiled code calls, and so is cached inside its callers."""
    jit = numba.jit(nopython=True, forceinline=True, **_OPTIONS | {"no_cpython_wrapper": True})
    return cast(Callable[..., Any], jit(function))
