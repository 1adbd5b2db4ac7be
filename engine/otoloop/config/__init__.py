"""Configurations: what the aid does."""

from otoloop.config.loading import load_config, preset_names
from otoloop.config.model import Config

__all__ = ["Config", "load_config", "preset_names"]
