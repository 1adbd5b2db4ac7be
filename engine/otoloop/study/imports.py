"""Loads a researcher's code, and tells which files it imported, so that a change to any is seen."""

import importlib
import site
import sys
import sysconfig
from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from otoloop.errors import OtoloopError
from otoloop.files import file_digest

INSTALLED = "installed at "  # a library is too large to hash, so its time of installing stands in

_OURS = ("otoloop", "__main__", "__mp_main__")  # a class's own file is part of its run's key
_LIBRARIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_seen: dict[str, tuple[object, str]] = {}  # by file: its module's spec, and its stamp as first seen
_before: set[str] = set()  # the modules that were there before any was loaded here


def imported_files() -> dict[str, str]:
    """A stamp for each module of the user's and each library that this process has imported."""
    for name, (file, spec) in _modules().items():
        is_new = file not in _seen or _seen[file][0] is not spec
        if is_new and not ("." in name and file.startswith(_LIBRARIES)):
            _seen[file] = spec, _stamp(file)
    return {file: stamp for file, (_, stamp) in _seen.items() if stamp}


def unchanged(stamps: dict[str, str]) -> bool:
    """A library that is missing here was a cluster's, and is taken on trust."""
    return all(
        _stamp(file) in ((stamp, "") if stamp.startswith(INSTALLED) else (stamp,))
        for file, stamp in stamps.items()
    )


def load(reference: str, source: str) -> Any:
    """What `FILE.py:Name` names, with the modules that it imports as they are now."""
    _before.update(() if _before else sys.modules)
    changed = [file for file, stamp in imported_files().items() if not unchanged({file: stamp})]
    if changed:
        for name, (file, _) in _modules().items():
            if not file.startswith(_LIBRARIES) and (file in changed or name not in _before):
                del sys.modules[name]
        _seen.clear()
        _execute.cache_clear()
    return _execute(reference, source)


@cache
def _execute(reference: str, source: str) -> Any:
    file, _, name = reference.rpartition(":")
    folder = Path(file).parent
    for other, (origin, _) in _modules().items():  # another folder may have a module of this name
        is_namesake = (folder / f"{other}.py").is_file() and Path(origin).parent != folder
        if is_namesake and not origin.startswith(_LIBRARIES):
            del sys.modules[other]
    spec = spec_from_file_location(f"otoloop_own_{Path(file).stem}", file)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    libraries = [place for place in sys.path if place.startswith(_LIBRARIES)]
    sys.path.insert(sys.path.index(libraries[-1]) + 1, str(folder))  # for the modules beside it
    importlib.invalidate_caches()
    # Cached bytecode misses an edit that keeps the file's size and comes within a second.
    writes, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(source, file, "exec"), vars(module))
    finally:
        sys.dont_write_bytecode = writes
    imported_files()
    if not hasattr(module, name):
        raise OtoloopError(f"{file} defines no '{name}'.")
    return getattr(module, name)


def _modules() -> dict[str, tuple[str, object]]:
    """The file and spec of each module but Python's and otoloop's, by name."""
    specs = {
        name: getattr(module, "__dict__", {}).get("__spec__")
        for name, module in list(sys.modules.items())
        if (top := name.partition(".")[0]) not in sys.stdlib_module_names
        and not top.startswith(_OURS)
    }
    return {name: (x.origin, x) for name, x in specs.items() if x and x.has_location}


def _stamp(file: str) -> str:
    try:
        if file.startswith(_LIBRARIES):
            return f"{INSTALLED}{Path(file).stat().st_mtime_ns}"
        return file_digest(Path(file))
    except OSError:
        return ""
