"""What was measured, and with what noise."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_operators import LinearOperator
from ddfire_operators.batch import inner, per_sample


@dataclass(frozen=True, eq=False)
class Problem:
    """A batch of measurements `y = A x + noise`, with `x` on the prior's scale.

    `noise_sigma` is the standard deviation of white Gaussian noise in each real component: one
    number, or one for each sample. For noise that differs between measurements, divide the rows of `A`
    and `y` by it. Masked-out entries of `y` are zero.
    """

    operator: LinearOperator
    y: Tensor
    noise_sigma: float | Tensor
    noise_variance: Tensor = field(init=False)

    def __post_init__(self) -> None:
        if not (self.y.is_floating_point() or self.y.is_complex()) or not self.y.isfinite().all():
            raise InputError("the measurements must be floating point, without NaN or infinity")
        sigma = torch.as_tensor(self.noise_sigma, dtype=self.y.real.dtype, device=self.y.device)
        if sigma.numel() not in (1, len(self.y)) or not (sigma.isfinite() & (sigma >= 0)).all():
            raise InputError("noise_sigma must be finite and not negative, with one value or one per sample")
        object.__setattr__(self, "noise_variance", self._for_images(sigma**2))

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

    def misfit(self, x: Tensor) -> Tensor:
        """`|y - A x|^2`."""
        residual = self.y - self.operator(x)
        return self._for_images(inner(residual, residual))

    def noise_like(self, white: Tensor) -> Tensor:
        """Unit noise in the shape of `y`, scaled to the level of the measurements' own."""
        return per_sample(self.noise_variance.sqrt(), white) * white

    def _for_images(self, values: Tensor) -> Tensor:
        """Every figure above has one value per sample, or one for all, and broadcasts against images."""
        return values.reshape(-1, *[1] * len(self.operator.image_shape))
