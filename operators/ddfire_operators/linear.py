"""The operator interface."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import torch
from torch import Tensor, nn

from ddfire_operators.batch import as_real, geometric_mean, inner, per_sample

Map = Callable[[Tensor], Tensor]


class LinearOperator(nn.Module, ABC):
    """A linear map `A` from images (batch, *image_shape) to measurements (batch, ...).

    A subclass defines `forward` and `adjoint`, and may replace the other methods with faster or
    exact ones. It may differ from sample to sample, as coil maps do; a batch of one then broadcasts.
    Counts, traces and variances are per real component: a complex number is two real ones.
    """

    _empty_image: Tensor

    def __init__(
        self,
        image_shape: Sequence[int],
        dtype: torch.dtype = torch.float32,
        device: torch.device | None = None,
    ) -> None:
        """`image_shape` is (channel, *space), and `dtype` is the images' type."""
        super().__init__()
        self.image_shape = tuple(image_shape)
        self.register_buffer("_empty_image", torch.empty(0, dtype=dtype, device=device), persistent=False)

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """`A x`."""

    @abstractmethod
    def adjoint(self, y: Tensor) -> Tensor:
        """`A' y`."""

    def normal(self, x: Tensor) -> Tensor:
        """`A'A x`, where solvers spend most of their time outside the prior."""
        return self.adjoint(self(x))

    def direct_inverse(self, y: Tensor) -> Tensor:
        """The classical one-pass image, such as the zero-filled one or FBP.

        By default the multiple of `A' y` that best explains `y`.
        """
        x = self.adjoint(y)
        fitted = self(x)
        return x * per_sample((inner(fitted, y) / inner(fitted, fitted)).nan_to_num(0), x)

    def preconditioner(self, ridge: Tensor) -> Map:
        """A cheap positive definite map, roughly proportional to `(A'A + ridge)^-1`.

        `ridge` is positive and broadcasts against the images.
        """
        return lambda x: x

    def weighted(self, weights: Tensor) -> "LinearOperator":
        """This operator followed by real `weights` that broadcast against the measurements."""
        return _Weighted(self, weights)

    def compact(self, y: Tensor) -> tuple["LinearOperator", Tensor]:
        """An operator and measurements that say as much about the image under white noise, at less cost."""
        return self, y

    def variance(self, pixels: Tensor) -> Tensor | None:
        """The variance of each element of `A x`, from that of independent pixels, if it is easily had."""
        return None

    def measurements(self) -> Tensor:
        """The number of real measurements, (batch,) or (1,). Masked-out samples do not count."""
        y = self(next(self._probes()))
        return (y != 0).flatten(1).sum(1) * (2 if y.is_complex() else 1)

    def trace(self) -> Tensor:
        """`|A|_F^2`, (batch,) or (1,). By default Hutchinson's estimate, good to a few percent."""
        count = min(max(2**17 // math.prod(self.image_shape), 4), 256)
        responses = (self(x.sgn()) for x in islice(self._probes(), count))
        return torch.stack([inner(y, y) for y in responses]).mean(0) * (2 if self.dtype.is_complex else 1)

    def squared_norm(self) -> Tensor:
        """`|A|_2^2`, (batch,) or (1,). By default the power method, which approaches it from below."""
        x = next(self._probes()) + 1  # most imaging operators respond best to a flat image
        for _ in range(12):
            x = self.normal(x / per_sample(_length(x).clamp(min=1e-30), x))
        return _length(x)

    @property
    def device(self) -> torch.device:
        return self._empty_image.device

    @property
    def dtype(self) -> torch.dtype:
        """The type of the images."""
        return self._empty_image.dtype

    def _probes(self) -> Iterator[Tensor]:
        """Random images, the same on every call and for every sample."""
        generator = torch.Generator(self.device).manual_seed(0)
        while True:
            yield torch.randn(1, *self.image_shape, generator=generator, dtype=self.dtype, device=self.device)


class SpectralOperator(LinearOperator):
    """An operator that can apply any function of `A'A`, which gives solvers a closed-form step."""

    @abstractmethod
    def spectral(self, function: Map, x: Tensor) -> Tensor:
        """`V function(s^2) V' x`, where `A'A = V s^2 V'`.

        `function` receives all the eigenvalues, zeros included, with as many axes as `x`.
        """

    def preconditioner(self, ridge: Tensor) -> Map:
        typical = geometric_mean(ridge)
        return lambda x: self.spectral(lambda squares: 1 / (squares + typical), x)


class _Weighted(LinearOperator):
    weights: Tensor

    def __init__(self, inner: LinearOperator, weights: Tensor) -> None:
        super().__init__(inner.image_shape, inner.dtype, inner.device)
        self.inner = inner
        self.register_buffer("weights", weights)

    def forward(self, x: Tensor) -> Tensor:
        return self.weights * self.inner(x)

    def adjoint(self, y: Tensor) -> Tensor:
        return self.inner.adjoint(self.weights * y)

    def direct_inverse(self, y: Tensor) -> Tensor:
        return self.inner.direct_inverse(torch.where(self.weights > 0, y / self.weights, 0))

    def preconditioner(self, ridge: Tensor) -> Map:
        return self.inner.preconditioner(ridge / per_sample(self.weights.square().flatten(1).mean(1), ridge))


def adjoint_error(operator: LinearOperator) -> float:
    """The relative gap between `<A x, y>` and `<x, A' y>` for random `x` and `y`.

    A matched pair gives rounding error, about 1e-6 in float32.
    """
    x = next(operator._probes())
    measured = operator(x)
    generator = torch.Generator(operator.device).manual_seed(1)
    y = torch.empty_like(measured).normal_(generator=generator)
    # Dividing by the typical size of the products keeps the test equally strict at every size.
    gap = inner(measured, y) - inner(x, operator.adjoint(y))
    return float((gap.abs() / _length(measured)).max())


def _length(x: Tensor) -> Tensor:
    """The norm of each sample, in double precision so that no choice of units overflows it."""
    parts = as_real(x).flatten(1)
    return torch.linalg.vector_norm(parts, dim=1, dtype=torch.float64).to(parts.dtype)
