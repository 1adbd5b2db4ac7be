"""A real-time hearing-aid DSP engine for research. Not a medical device."""

from importlib import import_module
from typing import Any

from otoloop.errors import OtoloopError

__all__ = ["OtoloopError"]

_PACKAGES = ("offline",)


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for what it runs."""
    if name in _PACKAGES:
        return import_module(f"otoloop.{name}")
    raise AttributeError(f"module 'otoloop' has no attribute {name!r}")
