"""Post-processors: methods that take a finished recording and return named signals."""

from otoloop.lazy import on_first_use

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
__getattr__ = on_first_use(__name__, _HOMES)
