"""Fittings: audiograms, prescription rules, the compressor and its test box."""

from typing import TYPE_CHECKING

from otoloop.lazy import on_first_use

if TYPE_CHECKING:
    from otoloop.fitting.prescribe import fit
    from otoloop.fitting.verification import verify

__all__ = ["fit", "verify"]

_HOMES = {"fit": "prescribe", "verify": "verification"}
__getattr__ = on_first_use(__name__, _HOMES)
