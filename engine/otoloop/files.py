"""Reading text and writing results without losing anything."""

import hashlib
import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from otoloop.errors import OtoloopError

PathLike = str | os.PathLike[str]
MAX_TEXT_BYTES = 32 << 20


def existing_file(path: PathLike) -> Path:
    path = Path(path)
    if not path.is_file():
        raise OtoloopError(f"{path} is {'a folder' if path.is_dir() else 'missing'}.")
    return path


def read_text(path: PathLike) -> str:
    path = existing_file(path)
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise OtoloopError(f"{path} is over the limit of {MAX_TEXT_BYTES >> 20} MB for text.")
    from bs4 import UnicodeDammit  # goes by a byte-order mark, or else tries these in order

    encodings = ["utf-8", "cp1252", "latin-1"]
    data = path.read_bytes()
    text = UnicodeDammit(data, user_encodings=encodings).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise OtoloopError(f"{path} is not text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the writing succeeds."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    except OtoloopError as error:
        raise OtoloopError(str(error).replace(partial.name, path.name)) from None
    except OSError as error:
        if error.filename and Path(error.filename) != partial:
            raise
        raise OtoloopError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def to_json(value: object) -> str:
    """Strict JSON: arrays become lists, paths strings, and NaN or infinity null."""

    def plain(item: Any) -> Any:
        if hasattr(item, "tolist"):
            item = item.tolist()
        if isinstance(item, dict):
            return {str(key): plain(entry) for key, entry in item.items()}
        if isinstance(item, list | tuple):
            return [plain(entry) for entry in item]
        if isinstance(item, float) and not math.isfinite(item):
            return None
        return os.fspath(item) if isinstance(item, os.PathLike) else item

    return json.dumps(plain(value))
