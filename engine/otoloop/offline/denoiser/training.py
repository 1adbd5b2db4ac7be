"""Training, paced by the clock. It alone needs PyTorch."""

import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from otoloop.beamformer.loss import Loss
from otoloop.beamformer.optimizer import Soap
from otoloop.beamformer.trainer import check_device
from otoloop.beamformer.training import Report
from otoloop.beamformer.weights import tuned_credit, write_layers
from otoloop.offline.denoiser import network
from otoloop.offline.denoiser.examples import Examples
from otoloop.offline.denoiser.network import BINS, STFT
from otoloop.offline.stft import Array

FIRST_RATE, TUNING_RATE, LAST_RATE = 2.5e-3, 5e-4, 1e-5
SAVE_STEPS = 500
SNR_WEIGHT = 0.14  # a dB, beside ESTOI and the spectra's error
BEST_SNR_DB = 30.0  # a closer match earns little, so that clean sound does not steer the training


class Trainer:
    def __init__(self, examples: Examples, clips: int, device: str, fast: bool) -> None:
        check_device(device)
        torch.manual_seed(int(examples.rng.integers(2**31)))
        self.examples, self.clips, self.device = examples, clips, device
        self.weights = {
            name: _start(name, shape).to(device).requires_grad_()
            for name, shape in network.shapes().items()
        }
        self.optimizer, self.loss = Soap(self.weights.values()), Loss().to(device)
        self.precision = torch.bfloat16 if fast else torch.float32
        self.cleaned: Callable[..., tuple[Tensor, Tensor]] = self._cleaned
        if fast:
            self.cleaned = torch.compile(self._cleaned, dynamic=False)
            self.loss.fuse()

    def trained(self) -> dict[str, Array]:
        return {name: weight.detach().cpu().numpy() for name, weight in self.weights.items()}

    def step(self, rate: float) -> dict[str, float]:
        heard, wanted = np.array([self.examples.draw() for _ in range(self.clips)]).swapaxes(0, 1)
        spectra = STFT.analyse(heard)[..., :BINS]
        parts = wanted, network.features(spectra), spectra.real, spectra.imag
        target, *inputs = (torch.tensor(x, dtype=torch.float32, device=self.device) for x in parts)
        frames = torch.fft.irfft(torch.complex(*self.cleaned(*inputs)), STFT.size)
        frames = frames * torch.tensor(STFT.window, device=self.device)
        played = (frames[:, :-1, STFT.hop :] + frames[:, 1:, : STFT.hop]).flatten(1)
        snr_db = -10 * torch.log10(((played - target) ** 2).mean(1) + 10 ** (-BEST_SNR_DB / 10))
        losses, estoi = self.loss(played, target)
        (losses - SNR_WEIGHT * snr_db).mean().backward()
        if not torch.isfinite(torch.nn.utils.clip_grad_norm_(self.weights.values(), 1.0)):
            for weight in self.weights.values():
                weight.grad = None
        self.optimizer.step(rate)
        return {"estoi": estoi.mean().item(), "snr_db": snr_db.mean().item()}

    def _cleaned(self, inputs: Tensor, real: Tensor, imag: Tensor) -> tuple[Tensor, Tensor]:
        weights = {name: weight.to(self.precision) for name, weight in self.weights.items()}
        out = network.outputs(torch, weights, inputs.to(self.precision)).float()
        return network.filtered(torch, out, inputs, real, imag)


def run(
    trainer: Trainer, seconds: float, tuning: bool, report: Report, out: Path, credit: str
) -> None:
    if tuning:
        for name, layer in network.load(network.SHIPPED).items():
            trainer.weights[name].detach().copy_(torch.from_numpy(layer))
    first_rate, credit = (TUNING_RATE, tuned_credit(credit)) if tuning else (FIRST_RATE, credit)
    start = time.monotonic()
    for step in count(1):
        done = min((time.monotonic() - start) / seconds, 1)
        report("1x1", trainer.step(first_rate + (LAST_RATE - first_rate) * done))
        if done == 1 or step % SAVE_STEPS == 0:
            write_layers(out, trainer.trained(), credit)
        if done == 1:
            return


def _start(name: str, shape: tuple[int, ...]) -> Tensor:
    scale = 0.05 if name.startswith("decode") else 0.3 if name.startswith("output") else 1
    return torch.randn(shape) * (0.1 if "bias" in name else scale * shape[0] ** -0.5)
