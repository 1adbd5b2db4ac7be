"""Live mode: the engine between a real microphone and a real receiver."""

from typing import TYPE_CHECKING

from otoloop.lazy import on_first_use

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
__getattr__ = on_first_use(__name__, _HOMES)
