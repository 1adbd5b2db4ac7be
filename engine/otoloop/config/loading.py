"""Loads a preset or a file, and lays overrides over it."""

from collections.abc import Mapping
from typing import Any

from otoloop.config.model import Config
from otoloop.config.sources import read_source
from otoloop.files import PathLike
from otoloop.settings import validated


def load_config(
    name_or_file: PathLike | Config = "default", overrides: Mapping[str, Any] | None = None
) -> Config:
    """Load a preset or a YAML file, then apply dotted overrides such as `forward.gain_db`."""
    if isinstance(name_or_file, Config):
        return name_or_file.updated(overrides or {})
    config = validated(Config, read_source(name_or_file), name_or_file)
    return config.updated(overrides) if overrides else config
