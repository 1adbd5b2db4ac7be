"""Steps of training, on streams of scenes that are heard a second at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import nn

from otoloop.beamformer import design
from otoloop.beamformer.excerpts import LENGTH
from otoloop.beamformer.loss import Loss
from otoloop.beamformer.network import Network, State
from otoloop.beamformer.optimizer import Soap
from otoloop.beamformer.scenes import COLUMNS, Scene, Scenes
from otoloop.errors import OtoloopError

PIECE = 200 * design.FRAME  # 0.8 s
LONE_WEIGHT, ODDS_WEIGHT = 5.0, 0.08


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise OtoloopError(f"PyTorch cannot use '{device}': {str(error).splitlines()[0]}") from None


class Trainer:
    def __init__(self, scenes: Scenes, streams: int, device: str, fast: bool) -> None:
        check_device(device)
        torch.manual_seed(int(scenes.rng.integers(2**31)))
        self.scenes, self.device, self.fast = scenes, device, fast
        self.network, self.loss = Network().to(device), Loss().to(device)
        if fast:
            self.network.fuse()
            self.loss.fuse()
        self.optimizer = Soap(self.network.parameters())
        self.states = {k: State.start(streams, len(c), device) for k, c in COLUMNS.items()}
        self.streams = {k: [self._stream(k, n) for n in range(streams)] for k in COLUMNS}

    def _stream(self, layout: str, index: int) -> Iterator[tuple[Scene, int]]:
        """The state runs on from scene to scene, as it must in use. Streams change in turn."""
        first = index * PIECE % LENGTH
        while True:
            scene = self.scenes.draw(layout)
            yield from ((scene, start) for start in range(first, LENGTH, PIECE))
            first = 0

    def step(self, layout: str, rate: float) -> dict[str, float]:
        pieces = [next(stream) for stream in self.streams[layout]]

        def batch(values: list[np.typing.ArrayLike]) -> torch.Tensor:
            return torch.as_tensor(np.array(values, np.float32), device=self.device)

        heard = batch([scene.heard[:, start : start + PIECE] for scene, start in pieces])
        wanted = batch([scene.wanted[:, start : start + PIECE] for scene, start in pieces])
        width_deg, lone, ahead = batch([(s.width_deg, s.lone, s.ahead) for s, _ in pieces]).T
        state = self.states[layout]
        for stream, (_, start) in enumerate(pieces):
            if start == 0 and self.scenes.rng.random() < 0.3:
                state.forget(stream)
        played, odds = self.network(layout, heard, width_deg.contiguous(), state, self.fast)
        late = design.HOP
        losses, estoi = self.loss(
            played[..., late:].flatten(0, 1), wanted[..., :-late].flatten(0, 1)
        )
        wrong = nn.functional.binary_cross_entropy_with_logits(
            odds, (1 - lone).expand_as(odds), 1 + (LONE_WEIGHT - 1) * lone
        )
        loss = (losses.view(len(pieces), -1) * ahead[:, None]).mean()
        (loss + ODDS_WEIGHT * wrong).backward()
        if torch.isfinite(nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)):
            self.optimizer.step(rate)
        self.network.zero_grad()
        return {"loss": loss.item(), "estoi": estoi.mean().item(), "odds": wrong.item()}
