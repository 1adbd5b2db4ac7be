"""Fittings: audiograms, prescription rules, the compressor and its test box."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoloop.fitting.prescribe import fit
    from otoloop.fitting.verification import verify

__all__ = ["fit", "verify"]

_HOMES = {"fit": "prescribe", "verify": "verification"}


def __getattr__(name: str) -> Any:
    """Import on first use: every configuration loads this package, for its settings."""
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
