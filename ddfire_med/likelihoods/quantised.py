"""Measurements of which only the interval is known."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.likelihoods.base import Likelihood
from ddfire_operators.batch import per_sample


@dataclass(frozen=True)
class Quantised(Likelihood):
    """`z` lies between the same two rising `thresholds` as `y`. The outer intervals are open: they saturate.

    Noise that is added before quantising is the problem's `noise_sigma`.
    """

    thresholds: Sequence[float]

    def __post_init__(self) -> None:
        edges = self._edges(torch.zeros(()))
        if len(edges) < 3 or not (edges.diff() > 0).all():
            raise InputError("thresholds must be one or more finite numbers that rise")

    @classmethod
    def uniform(cls, bits: int, low: float, high: float) -> Self:
        """`2^bits` equal intervals from `low` to `high`."""
        if not 1 <= bits <= 16:
            raise InputError("bits must be from 1 to 16")
        return cls(torch.linspace(low, high, 2**bits + 1, dtype=torch.float64)[1:-1].tolist())

    def quantise(self, z: Tensor) -> Tensor:
        """The middle of each value's interval. An outer one counts as wide as its neighbour, or as 1."""
        low, high = self._interval(z, closed=True)
        return ((low + high) / 2).to(z.dtype)

    def check(self, y: Tensor) -> None:
        if y.is_complex():
            raise InputError("quantised measurements must be real; put the two parts on an axis of their own")

    def moments(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Of a truncated Gaussian, mirrored if need be and divided by its density at the nearer edge."""
        sigma = variance.sqrt()
        low, high = (((edge - mean) / sigma).clamp(-1e100, 1e100) for edge in self._interval(y))
        sign = torch.where(low + high < 0, -1, 1)
        near, far = torch.stack([sign * low, sign * high]).aminmax(dim=0)
        near = near.clamp(min=-30)
        fall = ((near - far) * (near + far) / 2).exp()
        tails = torch.special.erfcx(torch.stack([near, far]) / math.sqrt(2)) * math.sqrt(math.pi / 2)
        mass = tails[0] - fall * tails[1]
        shift = (1 - fall) / mass
        spread = 1 + (near - far * fall) / mass - shift**2
        # Rounding takes over in the narrowest intervals and the farthest tails, where these bounds are tight.
        bound = torch.minimum((far - near) ** 2 / 12, near.clamp(min=1) ** -2)
        spread = torch.where(bound < 1e-6, bound, spread)
        return mean + sign * sigma * shift.clamp(near, far), variance * spread

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        low, high = self._interval(y, closed=True)
        variance = ((high - low) ** 2 / 12).flatten(1).mean(1)
        return self.quantise(y), per_sample(variance.to(y.dtype), y)

    def _interval(self, values: Tensor, closed: bool = False) -> tuple[Tensor, Tensor]:
        edges = self._edges(values)
        index = torch.bucketize(values.double(), edges, right=True)
        if closed:
            widths = edges[1:-1].diff() if len(edges) > 3 else edges.new_ones(1)
            edges[0], edges[-1] = edges[1] - widths[0], edges[-2] + widths[-1]
        return edges[index - 1], edges[index]

    def _edges(self, like: Tensor) -> Tensor:
        return torch.tensor([-math.inf, *self.thresholds, math.inf], dtype=torch.float64, device=like.device)
