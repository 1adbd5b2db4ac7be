"""An upload as a file, for the readers of files."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath

from otoloop.console.folder import NAME
from otoloop.errors import OtoloopError


@contextmanager
def uploaded(content: bytes, name: str) -> Iterator[Path]:
    """Only the suffix of `name` reaches the disk. Errors call the file by the whole of it."""
    own = f"upload{PureWindowsPath(name).suffix}"
    with tempfile.TemporaryDirectory(prefix="otoloop-") as folder:
        file = Path(folder, own if NAME.fullmatch(own) else "upload")
        file.write_bytes(content)
        try:
            yield file
        except OtoloopError as error:
            raise OtoloopError(str(error).replace(str(file), name)) from None
