"""The likelihood interface, and the step of expectation propagation that makes any likelihood Gaussian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ddfire_med.likelihoods.quadrature import moments
from ddfire_operators.batch import per_sample

SMALLEST_GAIN = 1e-7
_CHUNK = 2**15  # elements at a time, which keeps a CPU's temporaries in its cache


class Likelihood:
    """`p(y | z)`, the same for every element. A subclass defines `log_density`, or else `moments`."""

    pooled: ClassVar[bool] = True
    """Whether a sample's measurements share one variance where their belief does, as in the paper."""

    def log_density(self, y: Tensor, z: Tensor) -> Tensor:
        """`log p(y | z)` for real `z`, elementwise with broadcasting. Terms without `z` may be left out."""
        raise NotImplementedError(f"{type(self).__name__} must define log_density or moments")

    def moments(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of `z` given `y` and the belief `N(mean, variance)`.

        The arguments are vectors in double precision.
        """
        return moments(self.log_density, y, mean, variance)

    def check(self, y: Tensor) -> None:
        """Raises `InputError` for measurements that cannot have come from this likelihood."""

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """Gaussian measurements of `z`, with their variance, from `y` alone: what classical methods use.

        `vague` gives a belief that says next to nothing.
        """
        return self.extrinsic(y, *vague())

    def extrinsic(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The Gaussian measurements, with their variance, that would change this belief as `y` does."""
        pooled = self.pooled and variance[0].numel() == 1
        # Where `A` sees nothing the belief is certain, and would make a measurement look so too.
        variance = variance.expand(y.shape)
        variance = variance.maximum(per_sample(1e-3 * variance.flatten(1).mean(1), y).clamp(min=1e-20))
        shift, gain = mean.new_empty(y.shape), variance.new_empty(y.shape)
        vectors = (x.reshape(-1) for x in (y, mean, variance, shift, gain))
        size = _CHUNK * (64 if y.is_cuda else 1)
        for each, centre, width, shifts, gains in zip(*(x.split(size) for x in vectors), strict=True):
            each, centre, width = (
                x.to(torch.promote_types(x.dtype, torch.float64)) for x in (each, centre, width)
            )
            after, remaining = self.moments(each, centre, width)
            shifts.copy_(after - centre)
            gains.copy_(1 - remaining / width)

        # `gain` is the share of the variance that a measurement removes.
        if pooled:
            unmasked = (mean != 0).flatten(1) + 1e-9
            gain = per_sample((gain.flatten(1) * unmasked).sum(1) / unmasked.sum(1), y)
            variance = per_sample(variance.flatten(1)[:, 0], y)
        gain = self._guarded(gain, shift, mean, variance).clamp_(SMALLEST_GAIN, 1 - SMALLEST_GAIN)
        return shift.div_(gain).add_(mean), (1 - gain).mul_(variance).div_(gain)

    def _guarded(self, gain: Tensor, shift: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """Where a log-density is not concave, gains fall through zero, and a pull would have nothing to stop
        it. The squared shift has the gain's expectation, and then gives it a floor."""
        doubtful = per_sample(gain.flatten(1).amin(1) < -1e-4, gain)
        moved = shift.abs().square_().div_(variance)
        moved = moved if gain.shape == moved.shape else per_sample(moved.flatten(1).mean(1), gain)
        return gain.maximum(moved.clamp_(max=0.5).mul_(doubtful))


@dataclass(frozen=True, eq=False)
class Shifted(Likelihood):
    """`p(y | z + offset)`, where the offset broadcasts against `y`: a beam's profile, or an image's mean."""

    likelihood: Likelihood
    offset: Tensor

    def check(self, y: Tensor) -> None:
        self.likelihood.check(y)

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        def shifted() -> tuple[Tensor, Tensor]:
            mean, variance = vague()
            return mean + self.offset, variance

        z, variance = self.likelihood.approximate(y, shifted)
        return z - self.offset, variance

    def extrinsic(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        z, variance = self.likelihood.extrinsic(y, mean + self.offset, variance)
        return z.sub_(self.offset), variance
