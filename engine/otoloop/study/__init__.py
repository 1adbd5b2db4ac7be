"""Sweeps: loopback over a grid of configurations, sounds and paths."""

from otoloop.study.results import Results
from otoloop.study.settings import Study
from otoloop.study.sweeping import sweep

__all__ = ["Results", "Study", "sweep"]
