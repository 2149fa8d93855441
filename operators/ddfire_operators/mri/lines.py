"""Cartesian MRI that skips whole lines, in its smallest form."""

import torch
from torch import Tensor

from ddfire_operators.linear import LinearOperator

ROW_COILS = 8


class Lines(LinearOperator):
    """The plain orthonormal FFT along the last axis at the frequencies `kept`, scaled by `gains`."""

    kept: Tensor
    gains: Tensor
    sampled: Tensor

    def __init__(self, weights: Tensor, rows: int) -> None:
        """`weights` is a vector in the FFT's own order."""
        super().__init__((1, rows, len(weights)), torch.complex64, weights.device)
        self.register_buffer("kept", weights.nonzero()[:, 0])
        self.register_buffer("gains", (weights[self.kept] / len(weights)).sqrt().to(self.dtype))
        self.register_buffer("sampled", (weights / len(weights)).to(self.dtype))

    def forward(self, x: Tensor) -> Tensor:
        return torch.fft.fft(x)[..., self.kept].mul_(self.gains)

    def adjoint(self, y: Tensor) -> Tensor:
        spectrum = y.new_zeros(*y.shape[:-1], len(self.sampled))
        spectrum[..., self.kept] = self.gains * y
        return torch.fft.ifft(spectrum, norm="forward")

    def normal(self, x: Tensor) -> Tensor:
        return torch.fft.ifft(torch.fft.fft(x).mul_(self.sampled), norm="forward")

    def direct_inverse(self, y: Tensor) -> Tensor:
        return self.adjoint(y / (self.gains**2 * len(self.sampled)))

    def measurements(self) -> Tensor:
        return torch.full((1,), 2 * self.image_shape[1] * len(self.kept), device=self.device)

    def trace(self) -> Tensor:
        return 2 * self.image_shape[1] * len(self.sampled) * self.sampled.real.sum()[None]


def row_coils(maps: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Maps (batch, sets, coils, rows, columns) and their data, in each row's own strongest virtual coils.

    Few coils differ along any one row (Zhang et al., 2013). Noise stays white, since the mixing is unitary.
    """
    if maps.shape[2] <= (count := ROW_COILS * maps.shape[1]):
        return maps, y
    strongest = torch.linalg.eigh(torch.einsum("bscrx,bsdrx->brcd", maps, maps.conj())).eigenvectors[
        ..., -count:
    ]
    mixing = (strongest * torch.exp(-1j * strongest[..., :1, :].angle())).conj()
    return torch.einsum("brcv,bscrx->bsvrx", mixing, maps), torch.einsum(
        "brcv,bcrk->bvrk", mixing, y
    ).contiguous()
