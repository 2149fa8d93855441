"""Cartesian MRI, for one coil and for many."""

import math

import torch
from torch import Tensor

from ddfire_operators.batch import inner
from ddfire_operators.linear import LinearOperator, Map, SpectralOperator


class MaskedFourier(SpectralOperator):
    """The centred, orthonormal 2D FFT of each channel, zero where k-space was not sampled.

    `mask` is (rows, columns), true where sampled, with the origin at `n // 2`.
    """

    before: Tensor
    after: Tensor
    sampled: Tensor

    def __init__(self, mask: Tensor) -> None:
        super().__init__((1, *mask.shape), torch.complex64, mask.device)
        mask = mask != 0
        (row_in, row_out), (column_in, column_out) = (_centring(n, mask.device) for n in mask.shape)
        self.register_buffer("before", row_in[:, None] * column_in)
        self.register_buffer("after", row_out[:, None] * column_out * mask)
        # A'A is a circular convolution, so it needs no centring, and no FFT along an axis on which
        # the mask is constant.
        self.axes = tuple(a for a in (-2, -1) if (mask != mask.narrow(a, 0, 1)).any()) or (-1,)
        self.register_buffer("sampled", torch.fft.ifftshift(mask)[None, None].to(self.dtype))

    def forward(self, x: Tensor) -> Tensor:
        return torch.fft.fft2(self.before * x, norm="ortho").mul_(self.after)

    def adjoint(self, y: Tensor) -> Tensor:
        return torch.fft.ifft2(self.after.conj() * y, norm="ortho").mul_(self.before.conj())

    def normal(self, x: Tensor) -> Tensor:
        return self._filter(self.sampled, x)

    def spectral(self, function: Map, x: Tensor) -> Tensor:
        return self._filter(function(self.sampled.real), x)

    def measurements(self) -> Tensor:
        return 2 * self.sampled.count_nonzero()[None]

    def trace(self) -> Tensor:
        return self.measurements().float()

    def _filter(self, gains: Tensor, x: Tensor) -> Tensor:
        # Scaling the gains spares the transforms a pass over every coil.
        gains = gains / math.prod(x.shape[axis] for axis in self.axes)
        return torch.fft.ifftn(torch.fft.fftn(x, dim=self.axes).mul_(gains), dim=self.axes, norm="forward")


class Sense(LinearOperator):
    """Multicoil Cartesian MRI, equal to `sigpy.mri.linop.Sense(maps, weights=mask)` for each sample.

    Maps images (batch, 1, rows, columns) to k-space (batch, coils, rows, columns). `maps` is
    (coils, rows, columns), or has a batch axis in front; `mask` broadcasts to (rows, columns).
    """

    maps: Tensor
    conjugate: Tensor
    diagonal: Tensor

    def __init__(self, maps: Tensor, mask: Tensor) -> None:
        super().__init__((1, *maps.shape[-2:]), torch.complex64, maps.device)
        maps = maps.to(self.dtype).reshape(-1, *maps.shape[-3:]).contiguous()
        self.fourier = MaskedFourier(mask.to(maps.device).broadcast_to(maps.shape[-2:]))
        self.register_buffer("maps", maps)
        self.register_buffer("conjugate", maps.conj().resolve_conj())
        self.register_buffer("diagonal", inner(maps, maps) * self.fourier.sampled.real.mean())

    def forward(self, x: Tensor) -> Tensor:
        return self.fourier(self.maps * x)

    def adjoint(self, y: Tensor) -> Tensor:
        return (self.conjugate * self.fourier.adjoint(y)).sum(1, keepdim=True)

    def normal(self, x: Tensor) -> Tensor:
        return self.fourier.normal(self.maps * x).mul_(self.conjugate).sum(1, keepdim=True)

    def direct_inverse(self, y: Tensor) -> Tensor:
        """The zero-filled image, with the coils combined by least squares."""
        power = (self.maps * self.conjugate).real.sum(1, keepdim=True)
        return torch.where(power > 0, self.adjoint(y) / power, 0)

    def preconditioner(self, ridge: Tensor) -> Map:
        mean_diagonal = self.diagonal.view(-1, 1, 1, 1) / math.prod(self.image_shape)
        inverse = (1 / (mean_diagonal + ridge)).to(self.dtype)
        return lambda x: inverse * x

    def measurements(self) -> Tensor:
        return self.maps.shape[1] * self.fourier.measurements()

    def trace(self) -> Tensor:
        return 2 * self.diagonal


def _centring(n: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Phase ramps to apply before and after a plain FFT to centre it, which is cheaper than shifting."""
    index = torch.arange(n, device=device)
    turns = torch.stack([index, index - n // 2]) * (n // 2) % n
    before, after = torch.exp(2j * math.pi / n * turns.double()).to(torch.complex64)
    return before, after
