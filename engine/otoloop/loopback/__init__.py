"""The engine in a closed loop, with recorded or modelled feedback paths and any sound."""

from otoloop.loopback.own import Canceller
from otoloop.loopback.result import Result
from otoloop.loopback.running import run
from otoloop.loopback.scene import Scene
from otoloop.loopback.schedule import Change, PathChange

__all__ = ["Canceller", "Change", "PathChange", "Result", "Scene", "run"]
