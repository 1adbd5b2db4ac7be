"""Configurations: what the aid does."""

from otoloop.config.loading import load_config
from otoloop.config.model import Config
from otoloop.config.sources import preset_names

__all__ = ["Config", "load_config", "preset_names"]
