"""How far the output is from the talker's direct sound."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from otoloop.beamformer.design import RATE_HZ

SIZE, WINDOW, HOP = 512, 408, 204  # ESTOI's frames, at this rate
SEGMENT = 30
POWER = 0.4
SPECTRAL_WEIGHT, LEVEL_WEIGHT, MEAN_LEVEL_WEIGHT = 1.6, 0.2, 0.4


def compared(heard: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For spectra [clip, frame, part, bin]: the error once compressed, and both powers."""
    powers = [x[..., 0, :] ** 2 + x[..., 1, :] ** 2 + 1e-5 for x in (heard, wanted)]
    a, b = (torch.exp(POWER / 2 * power.log()) for power in powers)
    product = heard[..., 0, :] * wanted[..., 0, :] + heard[..., 1, :] * wanted[..., 1, :]
    cosine = product * torch.rsqrt(powers[0] * powers[1])
    error = (a - b) ** 2 + 0.7 * a * b * (1 - cosine)
    return error.mean((1, 2)), powers[0], powers[1]


class Loss(nn.Module):  # type: ignore[misc]
    """One less ESTOI (Jensen and Taal, 2016), plus the errors of the spectra and of the level."""

    def __init__(self) -> None:
        super().__init__()
        hz = np.fft.rfftfreq(SIZE, 1 / RATE_HZ)[: SIZE // 2, None]
        thirds = np.round(3 * np.log2(np.maximum(hz, 1) / 150)) == np.arange(15)
        self.thirds = nn.Buffer(torch.tensor(thirds, dtype=torch.float32))
        phase = 2 * np.pi * np.arange(WINDOW)[:, None] * hz.T / RATE_HZ
        window = np.hanning(WINDOW + 2)[1:-1, None]
        waves = np.hstack([np.cos(phase), np.sin(phase)]) * window / np.linalg.norm(window)
        self.waves = nn.Buffer(torch.tensor(waves, dtype=torch.float32))
        self.compared: Callable[[Tensor, Tensor], tuple[Tensor, Tensor, Tensor]] = compared

    def fuse(self) -> None:
        self.compared = torch.compile(compared, dynamic=False)

    def forward(self, heard: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
        """The loss and ESTOI of each of [clip, sample]. The talker's usual level is about 1."""
        spectra = [x.unfold(-1, WINDOW, HOP).contiguous() @ self.waves for x in (heard, wanted)]
        error, *powers = self.compared(*(x.unflatten(-1, (2, -1)) for x in spectra))
        envelopes = [(power @ self.thirds).sqrt() for power in powers]
        speaking = (powers[1].mean(-1) > 1e-3).float()
        counted = speaking.unfold(1, SEGMENT, 4)[:, :, None]
        a, b = (_normalised(envelope.unfold(1, SEGMENT, 4), counted) for envelope in envelopes)
        estoi = (a * b).sum((1, 2, 3)) / (counted.sum((1, 2, 3)) + 1)
        # Pulls against turning the talker down along with the noise.
        gain = ((heard * wanted).mean(1) + 0.05) / ((wanted**2).mean(1) + 0.05)
        bias = gain.detach().median() - 1  # a median, as a clip may have no talker to keep
        level = LEVEL_WEIGHT * (gain - 1) ** 2 + MEAN_LEVEL_WEIGHT * (gain - 1) * 2 * bias
        return speaking.mean(1) * (1 - estoi) + SPECTRAL_WEIGHT * error + level, estoi


def _normalised(segments: Tensor, counted: Tensor) -> Tensor:
    """[clip, segment, band, frame], with zero mean and unit norm along frames and then bands."""
    mean = (segments * counted).sum(3, keepdim=True) / (counted.sum(3, keepdim=True) + 1e-6)
    rows = (segments - mean) * counted
    rows = rows * torch.rsqrt((rows**2).sum(3, keepdim=True) + 1e-6)
    columns = rows - rows.mean(2, keepdim=True)
    return columns * torch.rsqrt((columns**2).sum(2, keepdim=True) + 1e-4)
