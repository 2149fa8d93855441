"""What training minimises."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ddfire_med.priors import Description
from ddfire_med.priors.network import SIGMA_DATA
from ddfire_med.priors.precision import fastest_dtype

# The median of the training noise level, and the deviation of its logarithm.
_NOISE = {"mri": (0.07, 1.6), "ct": (0.06, 1.7), "rgb": (0.25, 1.6)}


class Examples(NamedTuple):
    """Images (batch, channels, rows, columns), what the network sees of them, and the sigma it is told."""

    clean: Tensor
    noisy: Tensor
    sigma: Tensor


def noised(x: Tensor, description: Description, generator: torch.Generator) -> Examples:
    """White noise, mostly at the levels that matter for the modality."""
    (median, spread), (low, high) = _NOISE[description.modality], map(math.log, description.sigma_range)
    usual = math.log(median) + spread * torch.randn(len(x), generator=generator)
    anywhere, rare = torch.rand(2, len(x), generator=generator)
    log_sigma = torch.where(rare < 0.12, low + (high - low) * anywhere, usual).clamp(low, high)
    sigma = log_sigma.exp().view(-1, 1, 1, 1).to(x.device)
    return Examples(x, x + sigma * torch.randn(x.shape, generator=generator).to(x.device), sigma)


class Objective(nn.Module):
    """The logarithm of each example's error, so that easy and hard ones count alike, and the variance map's
    misfit."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, clean: Tensor, noisy: Tensor, sigma: Tensor) -> Tensor:
        dtype = fastest_dtype(clean.device)
        with torch.autocast(clean.device.type, dtype, enabled=dtype != torch.float32):
            estimate, variance = self.network(noisy, sigma)
        squares = (estimate - clean).square().mean(1, keepdim=True)
        # An empty crop can be got almost exactly right, which is not worth chasing.
        floor = 0.01 / (sigma**-2 + SIGMA_DATA**-2).clamp(min=400)
        misfit = (squares.detach() / variance + variance.log()).clamp(max=50).mean()
        return (squares.mean((1, 2, 3), keepdim=True) + floor).log().mean() + 0.03 * misfit
