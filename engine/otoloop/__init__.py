"""A real-time hearing-aid DSP engine for research. Not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from otoloop.errors import OtoloopError

if TYPE_CHECKING:
    from otoloop.config import Config, load_config
    from otoloop.core.engine import Engine

__all__ = ["Config", "Engine", "OtoloopError", "load_config"]

_HOMES = {"Config": "config", "load_config": "config", "Engine": "core.engine"}
_PACKAGES = (
    "demo",
    "eardrum",
    "fitting",
    "live",
    "loopback",
    "metrics",
    "offline",
    "paths",
    "stimuli",
    "study",
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command pays only for what it runs."""
    if name in _HOMES:
        return getattr(import_module(f"otoloop.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return import_module(f"otoloop.{name}")
    raise AttributeError(f"module 'otoloop' has no attribute {name!r}")
