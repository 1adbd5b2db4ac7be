"""Users' own stages and cancellers, as Python or C files.

A child process (`worker`) runs, compiles and checks each file. This process only loads the machine
code that passed (`loading`), and hands it to the engine (`parts`).
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from otoloop.plugins.authoring import Canceller, Meter, Parameter, Setting, Stage

if TYPE_CHECKING:
    from otoloop.plugins.parts import check_file, create_canceller, stage_type

__all__ = [
    "Canceller",
    "Meter",
    "Parameter",
    "Setting",
    "Stage",
    "check_file",
    "create_canceller",
    "stage_type",
]


def __getattr__(name: str) -> Any:
    """The child imports this package for the user's file, and needs none of `parts`."""
    if name in __all__:
        return getattr(import_module("otoloop.plugins.parts"), name)
    raise AttributeError(f"module 'otoloop.plugins' has no attribute {name!r}")
