"""SOAP (Vyas et al., 2024): Adam, along the principal axes of each matrix's gradients."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

MOMENTUM, MEMORY, DECAY = 0.93, 0.99, 0.01
WARM_UP, REFRESH = 100, 25  # steps to the full rate, and between new axes


@dataclass
class Moments:
    mean: Tensor
    square: Tensor  # along the axes
    covariances: list[Tensor]  # of a matrix's rows and columns; none for other shapes
    axes: list[Tensor]
    steps: int = 0

    @classmethod
    def start(cls, weight: Tensor) -> Moments:
        sizes = weight.shape if weight.ndim == 2 else ()
        axes = [torch.eye(size, device=weight.device) for size in sizes]
        return cls(torch.zeros_like(weight), torch.zeros_like(weight), [0 * a for a in axes], axes)

    def turned(self, x: Tensor) -> Tensor:
        return self.axes[0].T @ x @ self.axes[1] if self.axes else x

    def direction(self, gradient: Tensor) -> Tensor:
        self.steps += 1
        for covariance, side in zip(
            self.covariances, (gradient, gradient.t()) if self.axes else (), strict=True
        ):
            covariance.addmm_(side, side.T, beta=MEMORY, alpha=1 - MEMORY)
        self.mean.lerp_(gradient, 1 - MOMENTUM)
        self.square.lerp_(self.turned(gradient) ** 2, 1 - MEMORY)
        scale = (1 - MEMORY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        scale *= min(self.steps / WARM_UP, 1)
        step = scale * self.turned(self.mean) / (self.square.sqrt() + 1e-10)
        if not self.axes:
            return step
        step = self.axes[0] @ step.clamp_(-1, 1) @ self.axes[1].T
        if self.steps % REFRESH == 0 or self.steps < 10:
            self._refresh()
        return step

    def _refresh(self) -> None:
        """One step of power iteration, with the second moments carried onto the new axes."""
        for side, (covariance, old) in enumerate(zip(self.covariances, self.axes, strict=True)):
            moved = covariance @ old + 1e-6 * covariance.diagonal().mean() * old
            order = (old * moved).sum(0).argsort(descending=True)
            self.axes[side] = new = torch.linalg.qr(moved[:, order] / (moved.abs().max() + 1e-30))[
                0
            ]
            overlap = (old.T @ new) ** 2
            self.square = self.square @ overlap if side else overlap.T @ self.square


class Soap:
    def __init__(self, weights: Iterable[Tensor]) -> None:
        self.weights = list(weights)
        self.restart()

    def restart(self) -> None:
        self.moments = [Moments.start(weight) for weight in self.weights]

    def step(self, rate: float) -> None:
        """Follow the gradients, and clear them."""
        for weight, moments in zip(self.weights, self.moments, strict=True):
            if weight.grad is not None:
                weight.detach().mul_(1 - rate * DECAY).sub_(
                    moments.direction(weight.grad), alpha=rate
                )
                weight.grad = None
