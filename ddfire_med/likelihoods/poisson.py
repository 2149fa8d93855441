"""Photon counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_med.errors import InputError
from ddfire_med.likelihoods.base import Likelihood


@dataclass(frozen=True)
class PoissonTransmission(Likelihood):
    """`y ~ Poisson(incident exp(-z) + background)`, plus electronic noise of that sigma.

    Electronic noise is modelled by adding its variance to both sides, which matches mean and variance.
    """

    pooled: ClassVar[bool] = False
    incident: float
    background: float = 0.0
    electronic_noise: float = 0.0

    def __post_init__(self) -> None:
        if not (self.incident > 0 and self.background >= 0 <= self.electronic_noise):
            raise InputError("incident must be positive, and background and noise not negative")

    def log_density(self, y: Tensor, z: Tensor) -> Tensor:
        shift = self.electronic_noise**2
        counts, exponent = (y + shift).clamp(min=0), -z
        rate = exponent.clamp(max=200).exp_().mul_(self.incident)
        if extra := self.background + shift:
            exponent = rate.add_(extra).log()
        return exponent.mul_(counts).sub_(rate)

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The logarithm. Each ray's variance comes from three neighbours along the last axis, since its own
        count would give more weight to the rays whose noise happens to be positive."""
        photons = (neighbourly_mean(y) - self.background).clamp_(min=0.5)
        variance = (photons + self.background + self.electronic_noise**2).div_(photons.square_())
        integrals = (y - self.background).clamp_(min=0.5).div_(self.incident).log_()
        return integrals.neg_(), variance

    def _guarded(self, gain: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """Half of Fisher's expected gain is the floor. Only starved rays with a background fall below it."""
        if not (extra := self.background + self.electronic_noise**2):
            return gain
        rate = (mean + shift).neg_().clamp_(max=30).exp_().mul_(self.incident)
        information = (rate / (rate + extra)).mul_(rate).mul_(variance)
        return gain.maximum(information.div_(2 + 2 * information))


@dataclass(frozen=True)
class PoissonEmission(Likelihood):
    """`y ~ Poisson(gain z + background)`, where that rate cannot be negative."""

    pooled: ClassVar[bool] = False
    gain: float
    background: float = 0.0

    def __post_init__(self) -> None:
        if not self.gain > 0:
            raise InputError("gain must be positive")

    def check(self, y: Tensor) -> None:
        if (y < 0).any():
            raise InputError("counts must not be negative")

    def log_density(self, y: Tensor, z: Tensor) -> Tensor:
        # The softplus is the rate itself from 0.1 counts up, and keeps the density smooth below zero.
        scaled = 50 * (self.gain * z + self.background)
        rate = F.softplus(scaled)
        return y * torch.where(scaled < -30, scaled, rate.log()) - rate / 50

    def moments(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """After a count, the root of the rate is nearly Gaussian, about a mode that is known."""
        spread = self.gain**2 * variance
        pulled, power = self.gain * mean + self.background - spread, 2 * y + 1
        reach = (pulled**2 + 2 * power * spread).sqrt()
        mode = torch.where(pulled > 0, (reach + pulled) / 2, power * spread / (reach - pulled)).sqrt()
        width = 6 * (spread / (4 * reach)).sqrt()
        nodes = torch.arange(0.5, 14, dtype=y.dtype, device=y.device)[:, None] / 14
        root = torch.lerp((mode - width).clamp(min=0), mode + width, nodes)
        rate = root**2
        weights = root.log_().mul_(power).sub_((rate - pulled).square_().div_(2 * spread)).softmax(0)
        after = (weights * rate).sum(0)
        remaining = rate.sub_(after).square_().mul_(weights).sum(0) / self.gain**2
        after = (after - self.background) / self.gain
        if (dark := y < 1).any():
            after[dark], remaining[dark] = super().moments(y[dark], mean[dark], variance[dark])
        return after, remaining

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        return (y - self.background) / self.gain, neighbourly_mean(y).clamp(min=0.5) / self.gain**2

    def _guarded(self, gain: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """Fisher's expected gain. The actual one grows with the count, which would darken the image."""
        spread = self.gain**2 * variance
        return spread / (spread + (self.gain * mean + self.background).maximum(spread.sqrt()))


def neighbourly_mean(values: Tensor) -> Tensor:
    """The mean over three neighbours along the last axis."""
    rows = F.pad(values.reshape(-1, 1, values.shape[-1]), (1, 1), "replicate")
    return F.avg_pool1d(rows, 3, stride=1).view(values.shape)
