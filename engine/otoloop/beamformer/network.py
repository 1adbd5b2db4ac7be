"""The network in PyTorch. kernels/stages/network.c runs the same one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from otoloop.beamformer import design as d
from otoloop.beamformer.weights import Layers

TINY = 1e-20
LstmState = tuple[Tensor, Tensor]


@dataclass
class State:
    """What a batch of streams carries from one piece of sound to the next."""

    samples: Tensor  # [stream, channel, sample]
    level: Tensor  # [stream, band + 1]: running sums of each band's level, and of ones
    wide: LstmState | None = None
    narrow: LstmState | None = None
    tail: dict[int, Tensor] = field(default_factory=dict)  # an ear's overlap

    @classmethod
    def start(cls, streams: int, channels: int, device: torch.device | str = "cpu") -> State:
        past = d.WINDOW + d.OLDEST * d.HOP
        zeros = [(streams, channels, past), (streams, d.BANDS + 1)]
        return cls(*(torch.zeros(shape, device=device) for shape in zeros))

    def forget(self, stream: int) -> None:
        self.level[stream] = 0
        for lstm, rows in ((self.wide, 1), (self.narrow, d.BANDS)):
            for part in lstm or ():
                part[:, stream * rows : (stream + 1) * rows] = 0


def _constant(values: d.Table) -> Tensor:
    return nn.Buffer(torch.tensor(values, dtype=torch.float32), persistent=False)


def signals(spectra: Tensor, mixes: Tensor, layout: str) -> Tensor:
    """The layout's microphones [stream, channel, hop, part, bin] to [stream, hop, signal, part,
    bin], less the OLDEST hops."""
    microphones, hops, rows = int(layout[2]), spectra.shape[2] - d.OLDEST, []
    for mix, (ear, is_cardioid, age) in zip(mixes, d.SIGNALS[layout], strict=True):
        own = spectra[:, ear * microphones :, d.OLDEST - age :][:, :, :hops]
        terms = [(*mix[m], *own[:, m].unbind(-2)) for m in range(1 + is_cardioid)]
        rows += [sum(a * re - b * im for a, b, re, im in terms)]
        rows += [sum(a * im + b * re for a, b, re, im in terms)]
    return torch.stack(rows, -2).unflatten(-2, (4, 2))


def products(signals: Tensor) -> Tensor:
    """[..., hop, signal, part, bin] to [..., 16, bin]: powers, then each pair's product."""
    re, im = signals.unbind(-2)
    rows = [re[..., i, :] ** 2 + im[..., i, :] ** 2 for i in range(4)]
    rows += [re[..., i, :] * re[..., j, :] + im[..., i, :] * im[..., j, :] for i, j in d.PAIRS]
    rows += [im[..., i, :] * re[..., j, :] - re[..., i, :] * im[..., j, :] for i, j in d.PAIRS]
    return torch.stack([row[..., 0, :] + row[..., 1, :] for row in rows], -2)


def features(banded: Tensor, level: Tensor, usual: Tensor, width: Tensor) -> Tensor:
    """[stream, frame, 16, band] to FEATURES rows. None depends on the absolute level."""
    rows = banded.unbind(-2)
    total = sum(rows[:4]) + TINY
    both = [rows[i] + rows[j] + TINY for i, j in d.PAIRS]
    likeness = [2 * row / both[k % 6] for k, row in enumerate(rows[4:])]
    shares = [row / total for row in rows[:4]]
    shares += [(both[k] - 2 * rows[4 + k]) / total for k in range(4)]
    logs = [0.5 * torch.log(share.clamp(min=0) + 1e-3) + 1 for share in shares]
    means = usual, usual.mean(-1, keepdim=True)
    levels = [2 * torch.log((level / mean).clamp(0.1, 10)) for mean in means]
    overall = 2 * torch.log((level.mean(-1, keepdim=True) / means[1]).clamp(0.1, 10))
    constant = [overall.expand_as(level), width[:, None, None].expand_as(level)]
    return torch.stack(likeness + logs + levels + constant, -2)


def mixed(weights: Tensor, signals: Tensor) -> Tensor:
    """Weights [..., signal, part, bin] on the two hops of their frame, to [..., hop, 2 * bin]."""
    a, b = weights.unsqueeze(-4).unbind(-2)
    re, im = signals.unbind(-2)
    real = sum(a[..., i, :] * re[..., i, :] - b[..., i, :] * im[..., i, :] for i in range(4))
    imag = sum(a[..., i, :] * im[..., i, :] + b[..., i, :] * re[..., i, :] for i in range(4))
    return torch.cat([real, imag], -1)


def gated(outputs: Tensor) -> Tensor:
    """[frame, stream, band, OUTPUTS] to weights [ear, stream, frame, signal and part, band]."""
    ears = outputs.float().unflatten(-1, (2, 9)).permute(3, 1, 0, 4, 2)
    return (torch.sigmoid(ears[..., :1, :]) * ears[..., 1:, :]).contiguous()


class Ends(nn.Module):  # type: ignore[misc]
    """The layers that belong to one layout."""

    def __init__(self, layout: str) -> None:
        super().__init__()
        self.encode = nn.Parameter(torch.randn(d.FEATURES, d.ENCODED) / d.FEATURES**0.5)
        self.encode_band = nn.Parameter(torch.zeros(d.BANDS, d.FEATURES, d.ENCODED))
        self.encode_bias = nn.Parameter(0.2 * torch.randn(d.BANDS, 1, d.ENCODED))
        self.output = nn.Parameter(0.01 * torch.randn(d.DECODED, d.OUTPUTS))
        fixed = torch.zeros(d.BANDS, 2, 9)
        for ear in range(2):
            fixed[:, ear, 1 + 4 * ear] = 1
            if layout[2] == "2":
                fixed[:, ear, 3 + 4 * ear] = 0.6
        self.output_bias = nn.Parameter(fixed.flatten(1))
        self.noisy = nn.Linear(d.WIDE, 1)
        mixes = d.mixes(layout)
        self.mixes = _constant(np.stack([mixes.real, mixes.imag], 2))


class Network(nn.Module):  # type: ignore[misc]
    """One LSTM hears all bands, and informs another, which the bands share."""

    def __init__(self) -> None:
        super().__init__()
        self.ends = nn.ModuleDict({layout: Ends(layout) for layout in d.SIGNALS})
        self.squeeze = nn.Linear(d.ENCODED, d.SQUEEZED, bias=False)
        self.wide = nn.LSTM(d.BANDS * d.SQUEEZED, d.WIDE)
        self.spread = nn.Linear(d.WIDE, d.BANDS * d.SPREAD)
        self.narrow = nn.LSTM(d.ENCODED + d.SPREAD, d.NARROW)
        self.decode = nn.Linear(d.NARROW, d.DECODED)
        self.skip = nn.Linear(d.ENCODED + d.SPREAD, d.DECODED, bias=False)
        with torch.no_grad():
            for lstm in (self.wide, self.narrow):  # memories from one frame to a hundred
                size = lstm.hidden_size
                lstm.bias_hh_l0[size : 2 * size] = torch.linspace(-1, 4, size)
                lstm.bias_hh_l0[:size] = torch.linspace(0.5, -2, size)
        analysis, synthesis = d.transforms()
        self.analysis = _constant(analysis)
        self.synthesis = _constant(synthesis)
        self.interpolation = _constant(d.interpolation())
        self.banding = _constant(d.banding())
        self.steps: dict[object, Any] = {
            step: step for step in (signals, products, features, gated, mixed)
        }

    def fuse(self) -> None:
        """Compile the long chains of small operations. It needs a C++ compiler."""
        self.steps = {step: torch.compile(step, dynamic=False) for step in self.steps}

    def layers(self, layout: str) -> Layers:
        """One layout's weights, as a file holds them."""
        parts = self._parts(layout).items()
        return {name: sum(others, first.clone()).cpu().numpy() for name, (first, *others) in parts}

    def take(self, layout: str, layers: Layers) -> None:
        for name, (first, *others) in self._parts(layout).items():
            first.copy_(torch.as_tensor(layers[name]))
            for other in others:
                other.zero_()

    def _parts(self, layout: str) -> dict[str, list[Tensor]]:
        """For each of a file's layers, views of the parameters that add up to it."""
        ends = self.ends[layout]
        parts: dict[str, list[Tensor]] = {
            "encode": [ends.encode_band, ends.encode],
            "encode_bias": [ends.encode_bias[:, 0]],
            "output": [ends.output],
            "output_bias": [ends.output_bias],
            "noisy": [ends.noisy.weight[0]],
            "noisy_bias": [ends.noisy.bias],
            "spread_bias": [self.spread.bias],
            "decode_bias": [self.decode.bias],
        }
        for name in ("squeeze", "spread", "decode", "skip"):
            parts[name] = [self.get_parameter(f"{name}.weight").T]
        for name in ("wide", "narrow"):
            inputs, hidden, *biases = self.get_submodule(name).parameters()
            parts |= {f"{name}_input": [inputs.T], f"{name}_hidden": [hidden.T]}
            parts[f"{name}_bias"] = list(biases)
        return {name: [view.detach() for view in views] for name, views in parts.items()}

    def forward(
        self, layout: str, sound: Tensor, width_deg: Tensor, state: State, rough: bool = False
    ) -> tuple[Tensor, Tensor]:
        """From [stream, microphone, sample] to [stream, ear, sample], one hop late.

        Also [frame, stream], the log odds that there is more to hear than a lone talker.
        `rough` runs the layers in 16 bits.
        """
        ends = self.ends[layout]
        with torch.no_grad():
            samples = torch.cat([state.samples, sound], -1)
            state.samples = samples[..., -state.samples.shape[-1] :]
            spectra = samples.unfold(-1, d.WINDOW, d.HOP).contiguous() @ self.analysis
            hops = self.steps[signals](spectra.unflatten(-1, (2, -1)), ends.mixes, layout)
            inputs = self._features(hops[:, :-1].unflatten(1, (-1, 2)), width_deg, state)
        with torch.autocast(sound.device.type, torch.bfloat16, enabled=rough):
            outputs, noisy = self._layers(ends, inputs, state)
        # Weights serve the later of the two hops that they were made from, and the next.
        served = hops[:, 1:].unflatten(1, (-1, 2))
        weights = self.steps[gated](outputs).unbind()
        ears = [self._play(weights[ear], served, state, ear) for ear in range(int(layout[0]))]
        return torch.stack(ears, 1), noisy.float()

    def _features(self, hops: Tensor, width_deg: Tensor, state: State) -> Tensor:
        banded = self.steps[products](hops) @ self.banding
        level = (banded[:, :, :4].sum(2) + TINY).sqrt().sqrt()
        frames = torch.arange(1, 1 + level.shape[1], device=level.device)
        decay = ((1 - 1 / d.LEVEL_FRAMES) ** frames)[:, None]
        counted = nn.functional.pad(level, (0, 1), value=1)
        sums = decay * (state.level[:, None] + (counted / decay).cumsum(1))
        state.level = sums[:, -1]
        width = (width_deg - d.USUAL_DEG) / 50
        return self.steps[features](banded, level, sums[..., :-1] / sums[..., -1:], width)

    def _layers(self, ends: Ends, inputs: Tensor, state: State) -> tuple[Tensor, Tensor]:
        streams, frames = inputs.shape[:2]
        by_band = inputs.permute(3, 1, 0, 2).flatten(1, 2)
        encoded = torch.baddbmm(ends.encode_bias, by_band, ends.encode + ends.encode_band).relu_()
        encoded = encoded.transpose(0, 1).contiguous().view(frames, streams, d.BANDS, -1)
        wide, kept = self.wide(self.squeeze(encoded).flatten(2), state.wide)
        state.wide = kept[0].detach(), kept[1].detach()
        both = torch.cat([encoded, self.spread(wide).unflatten(-1, (d.BANDS, -1))], -1)
        narrow, kept = self.narrow(both.flatten(1, 2), state.narrow)
        state.narrow = kept[0].detach(), kept[1].detach()
        decoded = (
            self.decode(narrow).view(frames, streams, d.BANDS, -1).add(self.skip(both)).relu_()
        )
        outputs = decoded @ ends.output
        return outputs + ends.output_bias.to(outputs.dtype), ends.noisy(wide)[..., 0]

    def _play(self, weights: Tensor, hops: Tensor, state: State, ear: int) -> Tensor:
        spectra = self.steps[mixed]((weights @ self.interpolation).unflatten(-2, (4, 2)), hops)
        early, late = (spectra.flatten(1, 2) @ self.synthesis).split(d.HOP, -1)
        before = state.tail.get(ear, torch.zeros_like(late[:, :1]))
        state.tail[ear] = late[:, -1:].detach()
        return (early + torch.cat([before, late[:, :-1]], 1)).flatten(1)
