"""Additive noise with outliers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.likelihoods.base import Likelihood
from ddfire_operators.batch import per_sample


@dataclass(frozen=True)
class StudentT(Likelihood):
    """`y = z + scale * t`, for Student's t with `freedom` degrees: 1 gives Cauchy noise."""

    pooled: ClassVar[bool] = False
    scale: float
    freedom: float = 2.0

    def __post_init__(self) -> None:
        if not self.scale > 0 < self.freedom:
            raise InputError("scale and freedom must be positive")

    def log_density(self, y: Tensor, z: Tensor) -> Tensor:
        return ((y - z) / self.scale).square_().div_(self.freedom).log1p_().mul_(-(self.freedom + 1) / 2)

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The values with the wildest hundredth clipped, and the variance that says as much."""
        ordered, wild = y.flatten(1).sort(1).values, y[0].numel() // 200
        low, high = per_sample(ordered[:, wild], y), per_sample(ordered[:, -1 - wild], y)
        variance = self.scale**2 * (self.freedom + 3) / (self.freedom + 1)
        return y.clamp(low, high), torch.full_like(low, variance)
