"""Operators that belong to no modality: a dense matrix, elementwise weights and a product."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_operators.linear import LinearOperator, Map, SpectralOperator


class Matrix(SpectralOperator):
    """A dense (measurements, pixels) matrix acting on flattened images, for small problems."""

    matrix: Tensor
    squares: Tensor
    basis: Tensor

    def __init__(self, matrix: Tensor, image_shape: Sequence[int]) -> None:
        super().__init__(image_shape, matrix.dtype, matrix.device)
        _, singular, basis = torch.linalg.svd(matrix)
        self.register_buffer("matrix", matrix)
        self.register_buffer("squares", torch.nn.functional.pad(singular**2, (0, len(basis) - len(singular))))
        self.register_buffer("basis", basis)

    def forward(self, x: Tensor) -> Tensor:
        return x.flatten(1) @ self.matrix.T

    def adjoint(self, y: Tensor) -> Tensor:
        return (y @ self.matrix.conj()).unflatten(1, self.image_shape)

    def spectral(self, function: Map, x: Tensor) -> Tensor:
        gains = function(self.squares.view(1, *self.image_shape)).flatten(1)
        return ((gains * (x.flatten(1) @ self.basis.T)) @ self.basis.conj()).unflatten(1, self.image_shape)

    def trace(self) -> Tensor:
        return self.squares.sum()[None] * (2 if self.dtype.is_complex else 1)

    def squared_norm(self) -> Tensor:
        return self.squares[:1]


class Diagonal(SpectralOperator):
    """Multiplies by `weights`, (batch or 1, channel, *space): a mask, or 1 / sigma to whiten noise."""

    weights: Tensor

    def __init__(self, weights: Tensor) -> None:
        super().__init__(weights.shape[1:], weights.dtype, weights.device)
        self.register_buffer("weights", weights)

    def forward(self, x: Tensor) -> Tensor:
        return self.weights * x

    def adjoint(self, y: Tensor) -> Tensor:
        return self.weights.conj() * y

    def spectral(self, function: Map, x: Tensor) -> Tensor:
        return function(self.weights.abs() ** 2) * x

    def direct_inverse(self, y: Tensor) -> Tensor:
        """Holes are filled smoothly, since a prior would take a sharp blank for part of the image."""
        known = self.weights != 0
        x = torch.where(known, y / self.weights, 0)
        if x.ndim != 4:
            return x
        return (
            torch.complex(_filled(x.real, known), _filled(x.imag, known))
            if x.is_complex()
            else _filled(x, known)
        )

    def weighted(self, weights: Tensor) -> "Diagonal":
        return Diagonal(self.weights * weights)

    def preconditioner(self, ridge: Tensor) -> Map:
        inverse = 1 / (self.weights.abs() ** 2 + ridge)
        return lambda x: inverse * x

    def variance(self, pixels: Tensor) -> Tensor:
        return self.weights.abs() ** 2 * pixels

    def squared_norm(self) -> Tensor:
        return self.weights.abs().flatten(1).amax(1) ** 2


class Composed(LinearOperator):
    """`outer(inner(x))`."""

    def __init__(self, outer: LinearOperator, inner: LinearOperator) -> None:
        super().__init__(inner.image_shape, inner.dtype, inner.device)
        self.outer, self.inner = outer, inner

    def forward(self, x: Tensor) -> Tensor:
        return self.outer(self.inner(x))

    def adjoint(self, y: Tensor) -> Tensor:
        return self.inner.adjoint(self.outer.adjoint(y))

    def normal(self, x: Tensor) -> Tensor:
        return self.inner.adjoint(self.outer.normal(self.inner(x)))


def _filled(x: Tensor, share: Tensor) -> Tensor:
    """`x` is an image times the known `share` of each pixel. The rest comes from ever coarser versions."""
    share = share.to(x.dtype)
    if max(size := x.shape[-2:]) == 1:
        return x / share.clamp(min=1e-12)
    half = (size[0] + 1) // 2, (size[1] + 1) // 2
    coarse, covered = F.adaptive_avg_pool2d(x, half), F.adaptive_avg_pool2d(share, half)
    boost = (1 / covered).clamp(max=4)
    return x + (1 - share) * F.interpolate(_filled(boost * coarse, boost * covered), size, mode="bilinear")
