"""The network, written once for NumPy, which runs it, and PyTorch, which trains it.

The spectrum is cut into bands that share their weights. Each block looks earlier and later in a
band, and across all bands in a frame. The result is a filter over three frames of each bin.
"""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from otoloop.beamformer.weights import read_layers
from otoloop.offline.stft import Array, Stft

SHIPPED = Path(__file__).with_name("weights.npz")
RATE_HZ = 16_000
STFT = Stft(512, 256, "sine")
BINS = 256  # the one at 8 kHz is dropped
GROUPS = {4: 12, 8: 6, 16: 2, 32: 4}  # bins in a band: such bands
BANDS = sum(GROUPS.values())
FEATURES, OUTPUTS = 8, 7  # of a bin
WIDTH, SQUEEZED, WIDE = 64, 8, 256
DILATIONS = (1, 2, 4, 8, 16, 1, 32, 2)  # in frames, one a block
CONTEXT_FRAMES = 187  # levels are measured against those of 3 s around
TURN = (-1.0) ** np.arange(BINS, dtype=np.float32)  # undoes a bin's own phase advance in a hop

Tensor = Any  # of `xp`, which is the module numpy or torch


def shapes() -> dict[str, tuple[int, ...]]:
    """Matrices are [input, output]."""
    found: dict[str, tuple[int, ...]] = {"encode_bias": (BANDS, WIDTH)}
    for bins in GROUPS:
        found[f"encode{bins}"] = (FEATURES * bins, WIDTH)
        found[f"decode{bins}"] = (WIDTH, OUTPUTS * bins)
    for block in range(len(DILATIONS)):
        found[f"squeeze/{block}"] = (WIDTH, SQUEEZED)
        found[f"wide/{block}"] = (BANDS * SQUEEZED, WIDE)
        found[f"wide_bias/{block}"] = (WIDE,)
        found[f"spread/{block}"] = (WIDE, BANDS * SQUEEZED)
        found[f"narrow/{block}"] = (3 * WIDTH + SQUEEZED, 2 * WIDTH)
        found[f"narrow_bias/{block}"] = (BANDS, 2 * WIDTH)
        found[f"output/{block}"] = (WIDTH, WIDTH)
    return found


def load(path: Path) -> dict[str, Array]:
    return read_layers(path, shapes(), "otoloop train --network denoise")


def features(spectra: Array) -> Array:
    """spectra[clip, frame, bin] to [clip, frame, feature, bin]. None depends on the level."""
    from scipy.ndimage import uniform_filter1d

    def around(values: Array) -> Array:
        return np.asarray(uniform_filter1d(values, CONTEXT_FRAMES, axis=1))

    power = spectra.real**2 + spectra.imag**2
    usual = np.maximum(around(power.mean(2, keepdims=True)), 1e-12)
    power = power / usual + 1e-7
    level, magnitude = np.log(power), np.sqrt(power)
    relative = level - around(level)
    quiet = around(np.minimum(relative, 0))  # further below the mean where speech lifts that
    phase = spectra / (magnitude * np.sqrt(usual))
    advance, slope = np.zeros_like(phase), np.zeros_like(phase)
    advance[:, 1:] = phase[:, 1:] * phase[:, :-1].conj() * TURN
    slope[..., 1:] = phase[..., 1:] * phase[..., :-1].conj()
    levels = 0.4 * (relative - quiet) - 0.3, 0.25 * level + 1, np.sqrt(magnitude) - 0.5, quiet + 1
    return np.stack([*levels, advance.real, advance.imag, slope.real, slope.imag], 2)


def outputs(xp: Any, weights: Mapping[str, Tensor], inputs: Tensor) -> Tensor:
    """From `features` to [clip, frame, output, bin]."""
    clips, frames = inputs.shape[:2]
    edges = [0, *accumulate(bins * bands for bins, bands in GROUPS.items())]
    encoded = []
    for first, (bins, bands) in zip(edges, GROUPS.items(), strict=False):
        part = inputs[..., first : first + bins * bands].reshape(-1, FEATURES, bands, bins)
        part = _times(part.swapaxes(1, 2).reshape(-1, FEATURES * bins), weights[f"encode{bins}"])
        encoded.append(part.reshape(clips, frames, bands, WIDTH))
    x = xp.concatenate(encoded, 2) + weights["encode_bias"]
    for block, dilation in enumerate(DILATIONS):
        layers = {
            name.split("/")[0]: w for name, w in weights.items() if name.endswith(f"/{block}")
        }
        x = x + _block(xp, layers, _normalised(x), dilation)
    x, decoded = _normalised(x), []
    for first, (bins, bands) in zip(
        [0, *accumulate(GROUPS.values())], GROUPS.items(), strict=False
    ):
        part = _times(x[:, :, first : first + bands], weights[f"decode{bins}"])
        part = part.reshape(-1, bands, OUTPUTS, bins).swapaxes(1, 2)
        decoded.append(part.reshape(clips, frames, OUTPUTS, bands * bins))
    return xp.concatenate(decoded, 3)


def filtered(
    xp: Any, out: Tensor, inputs: Tensor, real: Tensor, imag: Tensor
) -> tuple[Tensor, Tensor]:
    """The real and imaginary parts of the spectra, cleaned by `outputs`."""
    # The slope on a bin's own level gives detail that a wide band's few values cannot hold.
    gain = 0.55 + 0.55 * xp.tanh(out[:, :, 0] + out[:, :, 1] * inputs[:, :, 0])
    new_real, new_imag = real - out[:, :, 2] * imag, imag + out[:, :, 2] * real
    turn = xp.asarray(TURN, device=real.device)
    for tap, frames in ((3, 1), (5, -1)):
        a, b = (_delayed(xp, part, frames) * turn for part in (real, imag))
        new_real = new_real + 0.5 * (out[:, :, tap] * a - out[:, :, tap + 1] * b)
        new_imag = new_imag + 0.5 * (out[:, :, tap] * b + out[:, :, tap + 1] * a)
    return gain * new_real, gain * new_imag


def _block(xp: Any, layers: Mapping[str, Tensor], x: Tensor, dilation: int) -> Tensor:
    clips, frames = x.shape[:2]
    wide = _times(_times(x, layers["squeeze"]).reshape(clips, frames, -1), layers["wide"])
    spread = _times((wide + layers["wide_bias"]).clip(0), layers["spread"])
    around = [_delayed(xp, x, dilation), x, _delayed(xp, x, -dilation)]
    narrow = xp.concatenate([*around, spread.reshape(clips, frames, BANDS, SQUEEZED)], 3)
    narrow = _times(narrow, layers["narrow"]) + layers["narrow_bias"]
    return _times(narrow[..., :WIDTH] * narrow[..., WIDTH:].clip(0), layers["output"])


def _times(x: Tensor, matrix: Tensor) -> Tensor:
    """As one large product; NumPy would make a small one of every frame."""
    return (x.reshape(-1, x.shape[-1]) @ matrix).reshape(*x.shape[:-1], -1)


def _normalised(x: Tensor) -> Tensor:
    return x * ((x * x).mean(-1)[..., None] + 1e-4) ** -0.5


def _delayed(xp: Any, x: Tensor, frames: int) -> Tensor:
    if frames > 0:
        return xp.concatenate([xp.zeros_like(x[:, :frames]), x[:, :-frames]], 1)
    return xp.concatenate([x[:, -frames:], xp.zeros_like(x[:, :-frames])], 1)
