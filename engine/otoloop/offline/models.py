"""Learned models on disk: NPZ files of plain arrays, with a format version, rate and settings."""

import json
import zlib
from dataclasses import dataclass
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile

import numpy as np

from otoloop.errors import OtoloopError
from otoloop.files import PathLike, existing_file, replacing, to_json
from otoloop.offline.stft import Array
from otoloop.outputs import Output
from otoloop.sound import RATES_HZ

FORMAT_VERSION = 1
MAX_BYTES = 1 << 30

Kind = Literal["nmf", "dictionary"]


@dataclass(frozen=True, eq=False)
class Model:
    """`atoms` is [atom, sample] for a dictionary, and [source, bin, tap, component] for NMF."""

    kind: Kind
    atoms: Array
    rate_hz: int
    settings: dict[str, Any]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        output = Output(f"{self.kind} model", [path], overwrite=overwrite)
        with output, replacing(output.draft(path)) as partial, partial.open("wb") as file:
            np.savez(
                file,
                format_version=FORMAT_VERSION,
                kind=self.kind,
                atoms=self.atoms,
                rate_hz=self.rate_hz,
                settings=to_json(self.settings),
            )


def load_model(path: PathLike, kind: Kind) -> Model:
    path, command = existing_file(path), f"`otoloop learn {kind}`"
    try:
        with ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size > MAX_BYTES:
            raise OtoloopError(f"{path} is over the limit of {MAX_BYTES >> 30} GB for a model.")
        with np.load(path, allow_pickle=False) as file:
            if (version := int(file["format_version"])) != FORMAT_VERSION:
                raise OtoloopError(
                    f"{path} has format {version}; this otoloop reads {FORMAT_VERSION}."
                )
            if (found := str(file["kind"])) != kind:
                raise OtoloopError(f"{path} is from `otoloop learn {found}`, not {command}.")
            atoms = np.ascontiguousarray(file["atoms"], np.float32)
            model = Model(kind, atoms, int(file["rate_hz"]), json.loads(str(file["settings"])))
    except OtoloopError:
        raise
    except BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError:
        raise OtoloopError(f"{path} is damaged, or is not a model from {command}.") from None
    if not _is_sound(model):
        raise OtoloopError(f"{path} holds values that {command} never writes.")
    return model


def _is_sound(model: Model) -> bool:
    atoms = model.atoms
    if model.rate_hz not in RATES_HZ or not (np.isfinite(atoms).all() and atoms.any()):
        return False
    if model.kind == "nmf":
        return atoms.ndim == 4 and atoms.shape[1] >= 5 and bool(atoms.min() > 0)
    return atoms.ndim == 2 and atoms.shape[1] >= 8
