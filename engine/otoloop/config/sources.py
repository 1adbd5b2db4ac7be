"""Reads a preset or a configuration file as plain data, and finds the files that it names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from otoloop import configs
from otoloop.config.steps import names_code
from otoloop.files import PathLike
from otoloop.settings import merged, named_file, parse_yaml, read_yaml, shipped_files


def preset_names() -> list[str]:
    return list(shipped_files(configs))


def read_source(name_or_file: PathLike) -> dict[str, Any]:
    path = named_file(name_or_file, configs, "preset")
    if path in shipped_files(configs).values():  # its encoding is known, which spares an import
        return merged({}, parse_yaml(path.read_text(encoding="utf-8"), path))
    return anchored(merged({}, read_yaml(path)), path.parent)


def anchored(data: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A file that a configuration names is looked for beside that configuration."""

    def beside(name: str) -> str:
        return str((folder / Path(name).expanduser()).absolute())

    def if_file(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: item if key == "name" else if_file(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(if_file, value))
        is_data = isinstance(value, str) and Path(value).suffix and Path(beside(value)).is_file()
        return beside(value.strip()) if names_code(value) or is_data else value

    canceller = data.get("canceller")
    if isinstance(canceller, dict):
        if isinstance(canceller.get("start_path"), str):
            canceller["start_path"] = beside(canceller["start_path"])
        if "rule" in canceller:
            canceller["rule"] = if_file(canceller["rule"])
    if "stages" in data:
        data["stages"] = if_file(data["stages"])
    if isinstance(programs := data.get("programs"), dict):
        for name, program in programs.items():
            if isinstance(program, dict):
                anchored(program, folder)
            elif isinstance(program, str) and Path(program).suffix:
                programs[name] = beside(program)
    return data
