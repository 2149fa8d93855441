"""What was measured, and with what noise."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.likelihoods import Likelihood
from ddfire_operators import LinearOperator
from ddfire_operators.batch import inner, per_sample


@dataclass(frozen=True, eq=False)
class Problem:
    """A batch of measurements `y = A x + noise`, with `x` on the prior's scale.

    `noise_sigma` is the standard deviation of white Gaussian noise in each real component: one
    number, or one for each sample. For noise that differs between measurements, divide the rows of `A`
    and `y` by it. Masked-out entries of `y` are zero.

    With a `likelihood`, `y` is drawn from `p(y | A x + noise)` instead.
    """

    operator: LinearOperator
    y: Tensor
    noise_sigma: float | Tensor = 0.0
    likelihood: Likelihood | None = None

    def __post_init__(self) -> None:
        if not (self.y.is_floating_point() or self.y.is_complex()) or not self.y.isfinite().all():
            raise InputError("the measurements must be floating point, without NaN or infinity")
        sigma = torch.as_tensor(self.noise_sigma)
        if sigma.numel() not in (1, len(self.y)) or not (sigma.isfinite() & (sigma >= 0)).all():
            raise InputError("noise_sigma must be finite and not negative, with one value or one per sample")
        if self.likelihood:
            self.likelihood.check(self.y)

    @property
    def gaussian(self) -> "Problem":
        """The classical Gaussian approximation, such as weighted least squares on the logarithm of counts."""
        return self._gaussian(*self.approximation()) if self.likelihood else self

    def compact(self) -> "Problem":
        """The same problem in its cheapest form, which may leave out what no image could explain."""
        A, y = (self.operator, self.y) if self.likelihood else self.operator.compact(self.y)
        return self if A is self.operator else Problem(A, y, self.noise_sigma)

    def approximation(self) -> tuple[Tensor, Tensor]:
        """Gaussian stand-ins for `y`, and their variance besides `noise_variance`."""
        assert self.likelihood is not None
        return self.likelihood.approximate(self.y, self._vague_belief)

    def near(self, mean: Tensor, variance: Tensor) -> "Problem":
        """The Gaussian problem that tells a belief about the image what this one does, by expectation
        propagation."""
        if self.likelihood is None:
            return self
        spread = self.operator.variance(variance)
        if spread is None:
            typical = self._for_images(variance.flatten(1).mean(1))
            spread = per_sample(typical * self.trace / self.measurements, self.y)
        spread = spread + per_sample(self.noise_variance, self.y)
        return self._gaussian(*self.likelihood.extrinsic(self.y, self.operator(mean), spread))

    @cached_property
    def noise_variance(self) -> Tensor:
        sigma = torch.as_tensor(self.noise_sigma, dtype=self.y.real.dtype, device=self.y.device)
        return self._for_images(sigma**2)

    @cached_property
    def measurements(self) -> Tensor:
        """`m`, the number of real measurements."""
        return self._for_images(self.operator.measurements())

    @cached_property
    def trace(self) -> Tensor:
        """`|A|_F^2`."""
        return self._for_images(self.operator.trace())

    @cached_property
    def squared_norm(self) -> Tensor:
        """`|A|_2^2`, kept above zero so that it can divide."""
        return self._for_images(self.operator.squared_norm().clamp(min=1e-30))

    def direct_inverse(self) -> Tensor:
        """The classical one-pass image."""
        classical = self.gaussian
        return classical.operator.direct_inverse(classical.y)

    def misfit(self, x: Tensor) -> Tensor:
        """`|y - A x|^2`."""
        residual = self.y - self.operator(x)
        return self._for_images(inner(residual, residual))

    def noise_like(self, white: Tensor) -> Tensor:
        """Unit noise in the shape of `y`, scaled to the level of the measurements' own."""
        return per_sample(self.noise_variance.sqrt(), white) * white

    def _gaussian(self, z: Tensor, variance: Tensor) -> "Problem":
        variance = variance + per_sample(self.noise_variance, z)
        if variance[0].numel() == 1:
            return _Approximation(self.operator, z, variance.sqrt().flatten(), original=self)
        weights = variance.rsqrt_()
        power = self._for_images(inner(weights, weights) / weights[0].numel())
        return _Approximation(self.operator.weighted(weights), weights * z, 1.0, original=self, power=power)

    def _vague_belief(self) -> tuple[Tensor, Tensor]:
        """A belief about `A x` that fits any image on the prior's scale, rough or flat."""
        A = self.operator
        flat = A(torch.ones(len(self.y), *A.image_shape, dtype=A.dtype, device=A.device))
        variance = (self.trace + self._for_images(inner(flat, flat))) / self.measurements
        return torch.zeros_like(flat), per_sample(variance, flat)

    def _for_images(self, values: Tensor) -> Tensor:
        """Every figure above has one value per sample, or one for all, and broadcasts against images."""
        return values.reshape(-1, *[1] * len(self.operator.image_shape))


@dataclass(frozen=True, eq=False, kw_only=True)
class _Approximation(Problem):
    """Solvers make one in every iteration, so it borrows the costly figures of the original."""

    original: Problem
    power: Tensor | float = 1.0
    """The mean square of the weights on the original's operator."""

    def __post_init__(self) -> None:
        """Nothing here is the user's input."""

    @cached_property
    def measurements(self) -> Tensor:
        return self.original.measurements

    @cached_property
    def squared_norm(self) -> Tensor:
        return self.power * self.original.squared_norm
