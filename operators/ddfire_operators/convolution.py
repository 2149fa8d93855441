"""Blur by any kernel, without wrapping around."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from ddfire_operators.batch import geometric_mean
from ddfire_operators.linear import LinearOperator, Map


class Convolution(LinearOperator):
    """Gives blurred real images of `shape`, (channels, rows, columns). `kernel` is the image of a point.

    A photograph's border was blurred with scenery outside it, so the operator's images are larger by the
    kernel's reach, and `inside` crops them. With `mirrored` they keep the size, and are mirrored outwards.
    """

    transfer: Tensor
    sources: Tensor | None

    def __init__(self, kernel: Tensor, shape: Sequence[int], mirrored: bool = False) -> None:
        channels, *size = shape
        self._size = size
        self._whole = [n + k - 1 for n, k in zip(size, kernel.shape, strict=True)]
        super().__init__(shape if mirrored else (channels, *self._whole), device=kernel.device)
        self._grid = [_fast_length(n) for n in self._whole]
        self._margins = [n for k in kernel.shape[::-1] for n in ((k - 1) // 2, k // 2)]
        self.register_buffer("transfer", torch.fft.rfft2(kernel.float(), self._grid))
        pixels = torch.arange(size[0] * size[1], device=kernel.device).view(1, *size)
        self.register_buffer(
            "sources", F.pad(pixels, self._margins, "reflect").flatten() if mirrored else None
        )

    def forward(self, x: Tensor) -> Tensor:
        if self.sources is not None:
            x = F.pad(x, self._margins, "reflect")
        (rows, columns), (height, width) = self._size, self._whole
        return self._filtered(x, self.transfer)[..., height - rows : height, width - columns : width]

    def adjoint(self, y: Tensor) -> Tensor:
        (rows, columns), (height, width) = self._size, self._whole
        x = self._filtered(F.pad(y, (width - columns, 0, height - rows, 0)), self.transfer.conj())
        x = x[..., :height, :width]
        if self.sources is None:
            return x
        return (
            y.new_zeros(*y.shape[:2], rows * columns).index_add_(2, self.sources, x.flatten(2)).view(y.shape)
        )

    def inside(self, x: Tensor) -> Tensor:
        """The part of the images that lines up with the blurred ones."""
        return x if self.sources is not None else F.pad(x, [-n for n in self._margins])

    def direct_inverse(self, y: Tensor) -> Tensor:
        """The blurred images themselves."""
        return y if self.sources is not None else F.pad(y, self._margins, "replicate")

    def preconditioner(self, ridge: Tensor) -> Map:
        # The floor keeps the border, where the blur is no circular convolution, from being amplified.
        power = self.transfer.abs().square()
        gains = 1 / (power + 0.02 * power.max() + geometric_mean(ridge))
        return lambda x: self._filtered(x, gains)[..., : x.shape[-2], : x.shape[-1]]

    def _filtered(self, x: Tensor, gains: Tensor) -> Tensor:
        return torch.fft.irfft2(torch.fft.rfft2(x, self._grid) * gains, self._grid)


def _fast_length(n: int) -> int:
    """The next length with only small prime factors."""
    return min(odd << max((n - 1) // odd, 0).bit_length() for odd in (1, 3, 5, 9, 15))
