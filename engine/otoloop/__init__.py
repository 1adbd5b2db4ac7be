"""A real-time hearing-aid DSP engine for research. Not a medical device."""

from typing import TYPE_CHECKING

from otoloop.errors import OtoloopError
from otoloop.lazy import on_first_use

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
__getattr__ = on_first_use(__name__, _HOMES, _PACKAGES)
