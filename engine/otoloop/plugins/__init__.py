"""Users' own stages and cancellers, as Python or C files.

A child process (`worker`) runs, compiles and checks each file. This process only loads the machine
code that passed (`loading`), and hands it to the engine (`parts`).
"""

from typing import TYPE_CHECKING

from otoloop.lazy import on_first_use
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

# The child imports this package for the user's file, and needs none of `parts`.
__getattr__ = on_first_use(__name__, dict.fromkeys(__all__, "parts"))
