"""What training minimises."""

import math

import torch
from torch import Tensor, nn

from ddfire_med.priors.network import SIGMA_DATA

# The median of the training noise level, and the deviation of its logarithm.
_NOISE = {"mri": (0.07, 1.6), "ct": (0.06, 1.7), "rgb": (0.25, 1.6)}
_BINS = 32


class Objective(nn.Module):
    """The denoising error, balanced over noise levels by learned weights, and the variance map's misfit."""

    def __init__(self, network: nn.Module, modality: str, sigma_range: tuple[float, float]) -> None:
        super().__init__()
        self.network, self.log_error = network, nn.Parameter(torch.zeros(_BINS))
        self._noise, self._log_range = _NOISE[modality], [math.log(sigma) for sigma in sigma_range]

    def forward(self, x: Tensor, generator: torch.Generator) -> Tensor:
        (median, spread), (low, high) = self._noise, self._log_range
        usual = math.log(median) + spread * torch.randn(len(x), generator=generator)
        anywhere, rare = torch.rand(2, len(x), generator=generator)
        log_sigma = (
            torch.where(rare < 0.12, low + (high - low) * anywhere, usual).clamp(low, high).to(x.device)
        )
        sigma = log_sigma.exp().view(-1, 1, 1, 1)
        noisy = x + sigma * torch.randn(x.shape, generator=generator).to(x.device)
        with torch.autocast(x.device.type, torch.float16, enabled=x.is_cuda):
            estimate, variance = self.network(noisy, sigma)

        squares = (estimate - x).square().mean(1, keepdim=True)
        error = (squares * (sigma**-2 + SIGMA_DATA**-2)).mean((1, 2, 3))
        expected = self.log_error[((log_sigma - low) / (high - low) * (_BINS - 0.1)).long()]
        misfit = (squares.detach() / variance + variance.log()).mean()
        return (error / expected.exp() + expected).mean() + 0.03 * misfit
