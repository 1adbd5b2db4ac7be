"""Live mode: the engine between a real microphone and a real receiver."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otoloop.live.conversion import conversion_delay_ms
    from otoloop.live.earpiece import SoftwareEarpiece
    from otoloop.live.measuring import measure
    from otoloop.live.replaying import replay
    from otoloop.live.reprocessing import reprocess
    from otoloop.live.rig import Rig, load_rig
    from otoloop.live.session import Session

__all__ = [
    "Rig",
    "Session",
    "SoftwareEarpiece",
    "conversion_delay_ms",
    "load_rig",
    "measure",
    "replay",
    "reprocess",
]

_HOMES = {
    "Rig": "rig",
    "Session": "session",
    "SoftwareEarpiece": "earpiece",
    "conversion_delay_ms": "conversion",
    "load_rig": "rig",
    "measure": "measuring",
    "replay": "replaying",
    "reprocess": "reprocessing",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
