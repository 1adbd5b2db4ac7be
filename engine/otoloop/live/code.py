"""Users' stage and canceller files. The engine runs private copies, which change only when a saved
file has passed its checks. So a broken save breaks nothing, and a recording knows what ran."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from otoloop.config import Config
from otoloop.config.steps import names_code
from otoloop.files import existing_file
from otoloop.settings import validated

CODE = "code"


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


def map_strings(data: Any, convert: Callable[[str, str], str], key: str = "") -> Any:
    """Plain data with each string replaced by `convert(the key that it stands under, string)`."""
    if isinstance(data, dict):
        return {name: map_strings(item, convert, str(name)) for name, item in data.items()}
    if isinstance(data, list):
        return [map_strings(item, convert, key) for item in data]
    return convert(key, data) if isinstance(data, str) else data


def map_code(data: Any, convert: Callable[[str], str]) -> Any:
    """Plain data with the name of each code file converted."""
    return map_strings(data, lambda key, x: convert(x) if names_code(x) and key != "name" else x)


def with_code(config: Config, convert: Callable[[str], str]) -> Config:
    data = config.model_dump(mode="json", exclude_unset=True)
    return validated(Config, data | map_code({k: data[k] for k in data if k != "post"}, convert))


class WorkingCopies:
    """Each copy has a name such as code/1/softer.py, which is also its place in a recording."""

    def __init__(self) -> None:
        self.originals: dict[str, Path] = {}  # by name
        self.digests: dict[str, str] = {}  # of what each holds now
        self.sources: dict[str, bytes] = {}  # every version, by digest
        self.on_write: Callable[[str, str], None] = lambda name, digest: None
        self._folder: TemporaryDirectory[str] | None = None

    def path(self, name: str) -> str:
        self._folder = self._folder or TemporaryDirectory(prefix="otoloop-")
        return str(Path(self._folder.name, name))

    def name(self, path: str) -> str:
        """The reverse of `path`. Any other text stays as it is."""
        return next((name for name in list(self.digests) if self.path(name) == path), path)

    def original(self, path: str) -> str:
        """The reverse of `adopt`."""
        return str(self.originals.get(self.name(path), path))

    def adopt(self, file: str) -> str:
        """The path of the file's copy, which is made when it is first named."""
        if self.name(file) != file:
            return file
        original = Path(file.strip()).expanduser().absolute()
        name = next((n for n, known in self.originals.items() if known == original), None)
        if name is None:
            name = f"{CODE}/{len(self.originals) + 1}/{original.name}"
            self.write(name, existing_file(original).read_bytes())
            self.originals[name] = original
        return self.path(name)

    def write(self, name: str, source: bytes) -> None:
        copy = Path(self.path(name))
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(source)
        self.sources[digest(source)] = source
        self.digests[name] = digest(source)
        self.on_write(name, digest(source))

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


def check_code(config: Config, files: dict[str, str] | None = None) -> None:
    """Compile and check the files that it names, so that the engine later finds them ready. With
    `files`, only those, each by the file that would replace it."""
    kinds = {step.stage: "stage" for step in config.stages} | {config.canceller.rule: "canceller"}
    for file, kind in kinds.items():
        if names_code(file) and (files is None or file in files):
            from otoloop.plugins import check_file

            check_file(Path(files[file] if files else file), config, kind)
