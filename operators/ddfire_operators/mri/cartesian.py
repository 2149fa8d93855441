"""Fourier encoding on a Cartesian grid."""

import math

import torch
from torch import Tensor

from ddfire_operators.linear import Map, SpectralOperator


class MaskedFourier(SpectralOperator):
    """The centred, orthonormal 2D FFT of each channel, zero where k-space was not sampled.

    `weights` is (rows, columns), with the origin at `n // 2`: a mask, or the number of averages. As in
    SigPy, its square root multiplies the samples.
    """

    before: Tensor
    after: Tensor
    sampled: Tensor

    def __init__(self, weights: Tensor) -> None:
        super().__init__((1, *weights.shape), torch.complex64, weights.device)
        weights = weights.float()
        (row_in, row_out), (column_in, column_out) = (_centring(n, weights.device) for n in weights.shape)
        self.register_buffer("before", row_in[:, None] * column_in)
        self.register_buffer("after", row_out[:, None] * column_out * weights.sqrt())
        # A'A is a circular convolution, so it needs no centring, and no FFT along an axis on which
        # the weights are constant.
        self.axes = tuple(a for a in (-2, -1) if (weights != weights.narrow(a, 0, 1)).any()) or (-1,)
        self.register_buffer("sampled", torch.fft.ifftshift(weights)[None, None].to(self.dtype))

    def forward(self, x: Tensor) -> Tensor:
        return torch.fft.fft2(self.before * x, norm="ortho").mul_(self.after)

    def adjoint(self, y: Tensor) -> Tensor:
        return torch.fft.ifft2(self.after.conj() * y, norm="ortho").mul_(self.before.conj())

    def normal(self, x: Tensor) -> Tensor:
        return self._filter(self.sampled, x)

    def spectral(self, function: Map, x: Tensor) -> Tensor:
        return self._filter(function(self.sampled.real), x)

    def direct_inverse(self, y: Tensor) -> Tensor:
        return self.adjoint(y * (self.after.abs() ** -2).nan_to_num(posinf=0))

    def measurements(self) -> Tensor:
        return 2 * self.sampled.count_nonzero()[None]

    def trace(self) -> Tensor:
        return 2 * self.sampled.real.sum()[None]

    def _filter(self, gains: Tensor, x: Tensor) -> Tensor:
        # Scaling the gains spares the transforms a pass over every coil.
        gains = gains / math.prod(x.shape[axis] for axis in self.axes)
        return torch.fft.ifftn(torch.fft.fftn(x, dim=self.axes).mul_(gains), dim=self.axes, norm="forward")


def _centring(n: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Phase ramps to apply before and after a plain FFT to centre it, which is cheaper than shifting."""
    index = torch.arange(n, device=device)
    turns = torch.stack([index, index - n // 2]) * (n // 2) % n
    before, after = torch.exp(2j * math.pi / n * turns.double()).to(torch.complex64)
    return before, after
