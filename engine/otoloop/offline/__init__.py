"""Post-processors: methods that take a finished recording and return named signals."""

from importlib import import_module
from typing import Any

_HOMES = {
    "run": "runner",
    "run_file": "runner",
    "run_chain": "chain",
    "methods": "registry",
    "PostProcessor": "processor",
    "Options": "processor",
    "Piece": "processor",
    "Plan": "processor",
    "omp": "sparse.coding",
    "Coder": "sparse.coding",
    "learn_dictionary": "sparse.learning",
    "learn_nmf": "nmf.learning",
    "load_model": "models",
    "evaluate": "evaluation",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that no method is loaded unless it is asked for."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module '{__name__}' has no attribute {name!r}")
