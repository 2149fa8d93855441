"""The far fields of a real image, whose magnitudes phase retrieval starts from. For both, `A'A = I`."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from ddfire_operators.linear import Map, SpectralOperator


class _Isometry(SpectralOperator):
    def normal(self, x: Tensor) -> Tensor:
        return x

    def spectral(self, function: Map, x: Tensor) -> Tensor:
        return function(x.new_ones([1] * x.ndim)) * x

    def direct_inverse(self, y: Tensor) -> Tensor:
        return self.adjoint(y)

    def trace(self) -> Tensor:
        return torch.full((1,), float(math.prod(self.image_shape)), device=self.device)

    def squared_norm(self) -> Tensor:
        return torch.ones(1, device=self.device)


class OversampledFourier(_Isometry):
    """The orthonormal FFT of each channel, padded with zeros to twice its sides."""

    def measurements(self) -> Tensor:
        """Four frequencies of a real image have no imaginary part."""
        return torch.full((1,), 8 * math.prod(self.image_shape) - 4 * self.image_shape[0], device=self.device)

    def forward(self, x: Tensor) -> Tensor:
        return torch.fft.fft2(x, [2 * n for n in self.image_shape[1:]], norm="ortho")

    def adjoint(self, y: Tensor) -> Tensor:
        rows, columns = self.image_shape[1:]
        kept = torch.fft.ifft(y, norm="ortho")[..., :columns]
        return torch.fft.ifft(kept, dim=-2, norm="ortho")[..., :rows, :].real.contiguous()


class CodedDiffraction(_Isometry):
    """The FFT of each channel behind masks of random phases: (batch, channels, masks, rows, columns)."""

    codes: Tensor

    def __init__(self, image_shape: Sequence[int], masks: int = 4, seed: int = 0) -> None:
        super().__init__(image_shape)
        turns = torch.rand(masks, *image_shape[1:], generator=torch.Generator().manual_seed(seed))
        self.register_buffer("codes", torch.exp(2j * torch.pi * turns) / masks**0.5)

    def forward(self, x: Tensor) -> Tensor:
        return torch.fft.fft2(self.codes * x[:, :, None], norm="ortho")

    def adjoint(self, y: Tensor) -> Tensor:
        return torch.fft.ifft2(y, norm="ortho").mul_(self.codes.conj()).real.sum(2)
