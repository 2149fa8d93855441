"""Operators from images to images: blur, downsampling, and filters that whiten noise."""

import math

import torch
from torch import Tensor

from ddfire_operators.batch import geometric_mean
from ddfire_operators.generic import Diagonal
from ddfire_operators.linear import LinearOperator, Map, SpectralOperator

FWHM = math.sqrt(8 * math.log(2))  # of a Gaussian, in sigmas


class Separable(SpectralOperator):
    """`rows @ x @ columns.T` for each channel, with two real matrices. Nothing wraps around."""

    def __init__(
        self, rows: Tensor, columns: Tensor, channels: int = 1, dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__((channels, rows.shape[1], columns.shape[1]), dtype, rows.device)
        self.rows, self.columns = _Axis(rows), _Axis(columns)

    def forward(self, x: Tensor) -> Tensor:
        return _sandwich(self.rows.matrix, x, self.columns.matrix.T)

    def adjoint(self, y: Tensor) -> Tensor:
        return _sandwich(self.rows.matrix.T, y, self.columns.matrix)

    def normal(self, x: Tensor) -> Tensor:
        return _sandwich(self.rows.gram, x, self.columns.gram)

    def spectral(self, function: Map, x: Tensor) -> Tensor:
        gains = function(torch.outer(self.rows.squares, self.columns.squares)[None, None])
        coefficients = gains * _sandwich(self.rows.basis.T, x, self.columns.basis)
        return _sandwich(self.rows.basis, coefficients, self.columns.basis.T)

    def direct_inverse(self, y: Tensor) -> Tensor:
        """Bicubic interpolation."""

        def resized(part: Tensor) -> Tensor:
            return torch.nn.functional.interpolate(part, self.image_shape[1:], mode="bicubic")

        return torch.complex(resized(y.real), resized(y.imag)) if y.is_complex() else resized(y)

    def trace(self) -> Tensor:
        parts = self.image_shape[0] * (2 if self.dtype.is_complex else 1)
        return parts * self.rows.squares.sum()[None] * self.columns.squares.sum()

    def squared_norm(self) -> Tensor:
        return self.rows.squares[-1:] * self.columns.squares[-1:]


def gaussian_blur(size: int, sigma: float) -> Tensor:
    """The matrix that blurs one axis. At the borders, the part of the kernel that is inside sums to 1."""
    distance = torch.arange(size)[:, None] - torch.arange(size)
    return (-((distance / max(sigma, 1e-6)) ** 2) / 2).clamp(min=-40).softmax(1)


def averaging(size: int, factor: int) -> Tensor:
    """The matrix that makes each of `size` pixels the mean of `factor` finer ones."""
    return torch.eye(size).repeat_interleave(factor, dim=1) / factor


def bicubic(size: int, factor: int) -> Tensor:
    """The matrix that shrinks an axis to `size` as image editors do, with a cubic as wide as the step."""
    pixels = torch.eye(size * factor)[None, None]
    return torch.nn.functional.interpolate(pixels, (size, size * factor), mode="bicubic", antialias=True)[
        0, 0
    ]


class Whitened(LinearOperator):
    """A real `inner` operator, divided by the `level` of its noise and then by the noise's colour.

    `power` is the noise's spectrum on the layout of `rfft2`, with a mean of 1. Both broadcast against `A x`.
    """

    scaling: Tensor
    gains: Tensor

    def __init__(self, inner: LinearOperator, level: Tensor, power: Tensor) -> None:
        super().__init__(inner.image_shape, inner.dtype, inner.device)
        self.inner = inner
        self.register_buffer("scaling", 1 / level)
        self.register_buffer("gains", power.rsqrt())

    def whiten(self, y: Tensor) -> Tensor:
        return _filtered(self.scaling * y, self.gains)

    def forward(self, x: Tensor) -> Tensor:
        return self.whiten(self.inner(x))

    def adjoint(self, y: Tensor) -> Tensor:
        return self.inner.adjoint(self.scaling * _filtered(y, self.gains))

    def normal(self, x: Tensor) -> Tensor:
        return self.inner.adjoint(self.scaling * _filtered(self.scaling * self.inner(x), self.gains**2))

    def direct_inverse(self, y: Tensor) -> Tensor:
        return self.inner.direct_inverse(_filtered(y, 1 / self.gains) / self.scaling)

    def preconditioner(self, ridge: Tensor) -> Map:
        if isinstance(self.inner, Diagonal):
            return self.inner.weighted(self.scaling).preconditioner(ridge)
        return self.inner.preconditioner(ridge / geometric_mean(self.scaling**2))


class _Axis(torch.nn.Module):
    matrix: Tensor
    gram: Tensor
    squares: Tensor
    basis: Tensor

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        gram = matrix.double().T @ matrix.double()
        squares, basis = torch.linalg.eigh(gram)
        squares = squares.where(squares > 1e-12 * squares[-1], 0)
        for name, value in {"matrix": matrix, "gram": gram, "squares": squares, "basis": basis}.items():
            # Numbers too small for float32's normal range would slow every product down.
            self.register_buffer(name, value.where(value.abs() > 1e-12, 0).float())


def _sandwich(left: Tensor, x: Tensor, right: Tensor) -> Tensor:
    return torch.complex(left @ x.real @ right, left @ x.imag @ right) if x.is_complex() else left @ x @ right


def _filtered(x: Tensor, gains: Tensor) -> Tensor:
    return torch.fft.irfft2(torch.fft.rfft2(x) * gains, s=x.shape[-2:])
