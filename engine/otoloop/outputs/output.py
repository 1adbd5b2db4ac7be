"""Checks where a result will go, and puts it there whole or not at all."""

import os
import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, file_digest
from otoloop.outputs.ledger import Entry, add_to_ledger, read_ledger
from otoloop.outputs.recognising import recognise

UNREPEATABLE = ("recording", "measurement")  # not even their own kind replaces these unasked


class Output:
    """The files of one result. Making it, before the work, refuses whatever would lose something.

    The result is `folder`, or else the first of `files`. Of the earlier result there, all files in
    that folder go. With `apart`, each file is a result of its own. `None` among `files` and
    `inputs` is skipped. Inside `with`, write each file to its `draft`; they take their places when
    the block ends well.
    """

    def __init__(
        self,
        kind: str,
        files: Iterable[PathLike | None],
        *,
        folder: PathLike | None = None,
        inputs: Iterable[PathLike | None] = (),
        apart: bool = False,
        overwrite: bool = False,
    ) -> None:
        self.kind, self.files = kind, [Path(file) for file in files if file is not None]
        main = self.files[0] if self.files else Path()
        self._home = None if apart else (main.parent if folder is None else Path(folder)).resolve()
        self._head = main.name if folder is None else ""
        self._names: dict[Path, dict[str, Path]] = {}  # by folder
        self._drafts: dict[Path, Path] = {}  # a hidden folder in each
        self._stale: list[Path] = []
        self._inputs = {_identity(Path(file)) for file in inputs if file} - {None}
        for file in self.files:
            self._claim(file)
        for parent in self._names:
            self._check(parent, overwrite)

    def draft(self, file: PathLike) -> Path:
        """Where to write `file`: under its own name, in a hidden folder."""
        return self._drafts[Path(file).parent.resolve()] / Path(file).name

    def clear(self) -> None:
        """Remove what is replaced. Only a result that is written in place needs to call this."""
        for file in (*self._stale, *self.files):
            file.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            for parent in self._names:
                for made in reversed([x for x in (parent, *parent.parents) if not x.exists()]):
                    made.mkdir(exist_ok=True)
                    cleanup.callback(_remove_if_empty, made)
                try:
                    self._drafts[parent] = Path(mkdtemp(prefix=".otoloop-draft-", dir=parent))
                except OSError as error:
                    raise OtoloopError(f"Cannot write in {parent}: {error.strerror}.") from None
                cleanup.callback(shutil.rmtree, self._drafts[parent], ignore_errors=True)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._cleanup:
            if error is None:
                self._commit()
            elif isinstance(error, OtoloopError):  # name the files as the user does
                for draft in self._drafts.values():
                    error.args = (str(error).replace(f"{os.sep}{draft.name}", ""),)

    def _claim(self, file: Path) -> None:
        names = self._names.setdefault(file.parent.resolve(), {})
        if file.name in names:
            raise OtoloopError(f"Two results would both be written to {file}.")
        names[file.name] = file
        if _identity(file) in self._inputs:
            raise OtoloopError(f"{file} is also an input. Choose another name for the result.")
        if file.exists() and not file.is_file():
            raise OtoloopError(f"{file} is a folder or a device, but should name a file.")
        if not (nearest := next(x for x in file.parents if x.exists())).is_dir():
            raise OtoloopError(f"{nearest} is a file, but should name a folder.")

    def _check(self, parent: Path, overwrite: bool) -> None:
        names = self._names[parent]
        taken = [name for name, file in names.items() if file.exists()]
        listed = read_ledger(parent)
        found = recognise(parent, (name for name in taken if name not in listed))
        known = found | listed | {n: x for n, x in found.items() if x.kind in UNREPEATABLE}
        for name in () if overwrite else taken:
            if why := self._why_kept(names[name], known.get(name)):
                raise OtoloopError(
                    f"{names[name]} {why}. Choose another name, or pass --overwrite."
                )
        if parent == self._home:
            kinds = {known[n].kind for n in taken if n in known and known[n].head == self._head}
            kinds |= {self.kind} if overwrite or self.kind not in UNREPEATABLE else set()
            self._stale = [
                parent / name
                for name, entry in known.items()
                if entry.kind in kinds and entry.head == self._head and name not in names
                if _identity(parent / name) not in self._inputs and entry.is_intact(parent / name)
            ]

    def _why_kept(self, file: Path, entry: Entry | None) -> str | None:
        if entry is None:
            return "exists, and is not known to be an earlier result of this kind"
        if entry.kind in UNREPEATABLE:
            return f"exists, and is part of a {entry.kind}, which cannot be made again"
        if entry.kind != self.kind:
            return f"exists, and is another kind of result ({entry.kind})"
        return None if entry.is_intact(file) else "has been changed since otoloop wrote it"

    def _commit(self) -> None:
        """The ledger goes first: it is the only step that a full disk can stop."""
        written = []
        for parent, names in self._names.items():
            drafts = [draft for name in names if (draft := self._drafts[parent] / name).exists()]
            heads = [self._head if parent == self._home else draft.name for draft in drafts]
            entries = {
                draft.name: Entry(self.kind, head, file_digest(draft))
                for draft, head in zip(drafts, heads, strict=True)
            }
            if entries:
                add_to_ledger(parent, entries)
            written += [(draft, parent / draft.name) for draft in drafts]
        unwritten = set(self.files) - {self._names[x.parent][x.name] for _, x in written}
        for file in (*self._stale, *unwritten):
            file.unlink(missing_ok=True)
        for draft, file in written:
            draft.replace(file)


def _identity(file: Path) -> tuple[int, int] | None:
    """The same for every name and link of one file."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
