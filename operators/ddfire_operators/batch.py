"""Tensor helpers that keep the samples of a batch apart, and treat a complex number as two real ones."""

import torch
from torch import Tensor


def as_real(x: Tensor) -> Tensor:
    """A view of `x` with real and imaginary parts along a new last axis; `x` itself if it is real."""
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """One value for each sample, or one for all, shaped to broadcast against `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def inner(a: Tensor, b: Tensor) -> Tensor:
    """The real inner product of each sample, shape (batch,)."""
    return (as_real(a) * as_real(b)).flatten(1).sum(1)


def geometric_mean(x: Tensor) -> Tensor:
    """The geometric mean of each sample, shaped to broadcast against `x`."""
    return per_sample(x.flatten(1).log().mean(1).exp(), x)


def centre(length: int, size: int) -> slice:
    """The `size` indices around index `length // 2` of an axis."""
    start = length // 2 - size // 2
    return slice(start, start + size)
