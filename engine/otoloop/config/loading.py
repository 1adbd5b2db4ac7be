"""Finds a preset or a file, and lays overrides over it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from otoloop import configs
from otoloop.config.model import Config
from otoloop.files import PathLike
from otoloop.settings import merged, named_file, read_yaml, shipped_files, validated


def preset_names() -> list[str]:
    return list(shipped_files(configs))


def load_config(
    name_or_file: PathLike | Config = "default", overrides: Mapping[str, Any] | None = None
) -> Config:
    """Load a preset or a YAML file, then apply dotted overrides such as `forward.gain_db`."""
    if isinstance(name_or_file, Config):
        return name_or_file.updated(overrides or {})
    path = named_file(name_or_file, configs, "preset")
    data = merged({}, read_yaml(path))
    _anchor_files(data, path.parent)
    config = validated(Config, data, name_or_file)
    return config.updated(overrides) if overrides else config


def _anchor_files(data: dict[str, Any], folder: Path) -> None:
    """A file that a configuration names is looked for beside that configuration."""
    canceller = data.get("canceller")
    if isinstance(canceller, dict) and isinstance(canceller.get("start_path"), str):
        canceller["start_path"] = str(folder / Path(canceller["start_path"]).expanduser())
