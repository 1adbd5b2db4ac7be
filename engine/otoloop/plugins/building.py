"""Has the child describe or build a file, and keeps what passed in a cache on disk."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, file_digest, read_text
from otoloop.plugins.loading import Code, load
from otoloop.plugins.source import Description, Source, Target

KEPT_ENTRIES = 500

_revisions: Counter[tuple[str, str]] = Counter()
_used: defaultdict[Source, list[dict[str, Any]]] = defaultdict(list)


def read_source(path: PathLike) -> Source:
    """The file as it is now. It equals an earlier one only if all that it reads is the same too."""
    path = Path(path)
    key = path.name, read_text(path)
    source = Source(*key, str(path.parent.resolve()), _revisions[key])
    if not all(_reads_the_same(result, source) for result in _used[source]):
        _revisions[key] += 1
    return replace(source, revision=_revisions[key])


def files_read() -> dict[str, str]:
    """The digest of each data file and uninstalled module that users' code here has read."""
    paths = {path for results in list(_used.values()) for r in results for path in r["own"]}
    return {path: file_digest(Path(path)) for path in sorted(paths) if Path(path).is_file()}


@cache
def describe(source: Source) -> Description:
    return Description(**_entry(source, None)[1]["description"])


@cache  # which also keeps the code loaded for as long as anything might call it
def build(source: Source, target: Target) -> Code:
    folder, result = _entry(source, target)
    return load(source, target, describe(source), folder, result["layout"])


def stamp(path: str) -> list[int] | None:
    """Differs once the file has been written to."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return [status.st_size, status.st_mtime_ns]


def _entry(source: Source, target: Target | None) -> tuple[Path, dict[str, Any]]:
    job = {"source": asdict(source), "target": target and asdict(target)}
    key = json.dumps([source.name, source.text, job["target"], _toolchain(source.is_c)])
    home = _cache_folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    for folder in home.glob("*"):
        if result := _still_valid(folder, source):
            _used[source].append(result)
            return folder, result
    _prune(home.parent)
    with tempfile.TemporaryDirectory(prefix=".", dir=home.parent) as scratch:
        draft = Path(scratch, Path(scratch).name[1:])
        draft.mkdir()
        result = _run_child(source, job, draft)
        _used[source].append(result)
        home.mkdir(exist_ok=True)
        return draft.rename(home / draft.name), result


def _still_valid(folder: Path, source: Source) -> dict[str, Any] | None:
    """An entry holds while its own files, and any that the user's code read, are the same."""
    try:
        result: dict[str, Any] = json.loads((folder / "result.json").read_bytes())
        whole = all(file_digest(folder / name) == was for name, was in result["made"].items())
    except OSError, ValueError:
        return None
    return result if whole and _reads_the_same(result, source) else None


def _reads_the_same(result: dict[str, Any], source: Source) -> bool:
    moved = result["own"] and result["places"] != source.places
    return not moved and all(stamp(path) == was for path, was in result["read"].items())


def _run_child(source: Source, job: dict[str, Any], folder: Path) -> dict[str, Any]:
    child = subprocess.run(
        [sys.executable, "-P", "-m", "otoloop.plugins.worker", folder],
        input=json.dumps(job).encode(),
        capture_output=True,
        check=False,
    )
    if not (folder / "result.json").exists():
        if child.returncode < 0:
            ending = f"crashed ({signal.strsignal(-child.returncode)})"
        else:
            last = child.stderr.decode(errors="replace").strip().splitlines()[-1:]
            ending = " ".join([f"ended with status {child.returncode}", *last])
        raise OtoloopError(f"{source.name} is refused: when tried offline, it {ending}.")
    result: dict[str, Any] = json.loads((folder / "result.json").read_bytes())
    if "reason" not in result:
        return result
    lines, line = source.text.split("\n"), result["line"]
    if line and line <= len(lines):
        where, quoted = f", line {line}", f"\n    {lines[line - 1].strip()}"
    else:
        where = quoted = ""
    raise OtoloopError(f"{source.name}{where} is refused: {result['reason']}{quoted}")


@cache
def _toolchain(is_c: bool) -> list[Any]:
    """What else the machine code depends on: the processor, and this version of otoloop."""
    from llvmlite import binding

    from otoloop import _kernel, include

    ours = [*Path(__file__).parent.glob("*.py"), *Path(include.__path__[0]).glob("*.h")]
    return [
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        os.environ.get("CC") if is_c else sys.version,
        [file_digest(file) for file in [*sorted(ours), Path(_kernel.__file__)]],
    ]


@cache
def _cache_folder() -> Path:
    usual = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.cache"
    folder = Path(os.environ.get("OTOLOOP_CACHE") or Path(usual, "otoloop")).expanduser()
    try:
        (folder / "plugins").mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OtoloopError(
            f"Compiled code cannot be kept in {folder}: {error.strerror}. Set OTOLOOP_CACHE to a"
            " folder that you can write to."
        ) from None
    return folder.resolve() / "plugins"


def _prune(folder: Path) -> None:
    """Every save of a file makes entries. Drop the oldest."""
    homes = list(folder.glob("[0-9a-f]" * 32))
    if len(homes) > KEPT_ENTRIES:
        with suppress(FileNotFoundError):  # another process is at it too
            for home in sorted(homes, key=os.path.getmtime)[: KEPT_ENTRIES // 2]:
                shutil.rmtree(home, ignore_errors=True)
