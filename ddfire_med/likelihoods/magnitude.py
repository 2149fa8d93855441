"""Measurements that have lost their phase."""

from collections.abc import Callable

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.likelihoods.base import Likelihood
from ddfire_operators.batch import per_sample


class Magnitude(Likelihood):
    """`y = |z|`, for phase retrieval. With complex `z`, the problem's `noise_sigma` makes `y` Rician."""

    def check(self, y: Tensor) -> None:
        if y.is_complex() or (y < 0).any():
            raise InputError("magnitudes must be real and not negative")

    def moments(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """The phase of `z` follows a von Mises distribution; for real `z`, only its sign is in doubt."""
        certainty = y * mean.abs() / variance
        if not mean.is_complex():
            return y * mean.sgn() * certainty.tanh(), (y / certainty.cosh()) ** 2
        length = torch.special.i1e(certainty) / torch.special.i0e(certainty)
        doubt = torch.where(certainty > 1e8, 1 / certainty, 1 - length**2)
        return y * mean.sgn() * length, y**2 * doubt / 2

    def extrinsic(self, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
        """Always pooled, since a single magnitude often leaves more doubt than it found."""
        return super().extrinsic(y, mean, per_sample(variance.flatten(1).mean(1), y))

    def approximate(self, y: Tensor, vague: Callable[[], tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The magnitudes with the phase of the belief's mean: that of an offset, or else zero."""
        mean = vague()[0]
        return y * mean.sgn().where(mean != 0, 1), y.new_zeros([1] * y.ndim)
