"""Files of weights: NumPy archives of 16-bit floats, named LAYOUT/LAYER, with no pickles."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from otoloop.beamformer import design as d
from otoloop.errors import OtoloopError

FORMAT = 1
SHIPPED = Path(__file__).with_name("weights.npz")
ROW = 16  # the kernel pads each layer's outputs to a multiple of this

# In the order of `oto_weights` in kernels/stages/network.h. Matrices are [input, output].
SHAPES = {
    "encode": (d.BANDS, d.FEATURES, d.ENCODED),
    "encode_bias": (d.BANDS, d.ENCODED),
    "squeeze": (d.ENCODED, d.SQUEEZED),
    "wide_input": (d.BANDS * d.SQUEEZED, 4 * d.WIDE),
    "wide_hidden": (d.WIDE, 4 * d.WIDE),
    "wide_bias": (4 * d.WIDE,),
    "spread": (d.WIDE, d.BANDS * d.SPREAD),
    "spread_bias": (d.BANDS * d.SPREAD,),
    "narrow_input": (d.ENCODED + d.SPREAD, 4 * d.NARROW),
    "narrow_hidden": (d.NARROW, 4 * d.NARROW),
    "narrow_bias": (4 * d.NARROW,),
    "decode": (d.NARROW, d.DECODED),
    "skip": (d.ENCODED + d.SPREAD, d.DECODED),
    "decode_bias": (d.DECODED,),
    "output": (d.DECODED, d.OUTPUTS),
    "output_bias": (d.BANDS, d.OUTPUTS),
    "noisy": (d.WIDE,),
    "noisy_bias": (1,),
}

Layers = Mapping[str, NDArray[np.floating]]
Weights = Mapping[str, Layers]  # by layout


def save(path: Path, weights: Weights, credit: str) -> None:
    write_layers(path, {f"{k}/{n}": weights[k][n] for k in d.SIGNALS for n in SHAPES}, credit)


def tuned_credit(credit: str) -> str:
    shipped = SHIPPED.with_name("CREDITS.txt").read_text(encoding="utf-8")
    return f"{credit}\nTuned from weights with this credit:\n{shipped}"


def load(path: Path) -> Weights:
    shapes = {f"{layout}/{name}": shape for layout in d.SIGNALS for name, shape in SHAPES.items()}
    layers = read_layers(path, shapes, "otoloop train")
    return {layout: {name: layers[f"{layout}/{name}"] for name in SHAPES} for layout in d.SIGNALS}


def write_layers(path: Path, layers: Layers, credit: str) -> None:
    arrays = {name: np.asarray(layer, np.float16) for name, layer in layers.items()}
    with path.open("wb") as file:
        np.savez(file, allow_pickle=False, format=FORMAT, credit=credit, **arrays)


def read_layers(
    path: Path, shapes: Mapping[str, tuple[int, ...]], command: str
) -> dict[str, NDArray[np.float32]]:
    """`command` is the one that writes such files."""
    try:
        with np.load(path, allow_pickle=False) as file:
            found = int(file["format"])
            layers = {name: file[name].astype(np.float32) for name in shapes if found == FORMAT}
    except OSError as error:
        raise OtoloopError(f"Cannot read the weights {path}: {error.strerror}.") from None
    except ValueError, KeyError, TypeError, EOFError, BadZipFile:
        raise OtoloopError(f"{path} is not a file of weights from `{command}`.") from None
    if found != FORMAT:
        raise OtoloopError(f"{path} has format {found}, and this release reads format {FORMAT}.")
    for name, layer in layers.items():
        if layer.shape != shapes[name] or not np.isfinite(layer).all():
            raise OtoloopError(f"{path} is damaged: see its layer {name}.")
    return layers


def kernel_table(weights: Weights, layouts: Sequence[str]) -> NDArray[np.float32]:
    """An `oto_weights` for each layout."""
    parts = []
    for layout in layouts:
        ears, _, ages = zip(*d.SIGNALS[layout], strict=True)
        mixes = d.mixes(layout)
        parts += [np.array(ears + ages), np.stack([mixes.real, mixes.imag], 2)]
        parts += [d.banding(), d.interpolation(), *(weights[layout][name] for name in SHAPES)]
    rows = [part.reshape(-1, part.shape[-1]) for part in parts]
    padded = [np.pad(part, [(0, 0), (0, -part.shape[1] % ROW)]).ravel() for part in rows]
    return np.concatenate(padded, dtype=np.float32)
