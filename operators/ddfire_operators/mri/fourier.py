"""Centred, orthonormal Fourier transforms: index `n // 2` is the origin in both domains."""

from collections.abc import Sequence

import torch
from torch import Tensor


def fft(x: Tensor, axes: Sequence[int] = (-2, -1)) -> Tensor:
    return torch.fft.fftshift(torch.fft.fftn(torch.fft.ifftshift(x, axes), dim=axes, norm="ortho"), axes)


def ifft(k: Tensor, axes: Sequence[int] = (-2, -1)) -> Tensor:
    return torch.fft.fftshift(torch.fft.ifftn(torch.fft.ifftshift(k, axes), dim=axes, norm="ortho"), axes)
