"""The error variance of a denoiser that does not report one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ddfire_operators.batch import as_real

Denoiser = Callable[[Tensor, Tensor], Any]

_LEVELS = 16
_PROBE = 0.05  # of sigma


class VarianceTable(nn.Module):
    """The variance as a function of sigma. It needs no data: the denoiser draws images of its own.

    By Tweedie's formula, a posterior mean's error variance is `sigma^2` times its slope in its own pixel.
    """

    log_sigmas: Tensor
    slopes: Tensor

    @torch.no_grad()
    def __init__(self, denoise: Denoiser, like: Tensor, sigma_range: Sequence[float]) -> None:
        """The images that it draws are `like` this batch."""
        super().__init__()
        generator = torch.Generator(like.device).manual_seed(0)

        def white() -> Tensor:
            noise = torch.empty_like(like, memory_format=torch.contiguous_format)
            as_real(noise).normal_(generator=generator)
            return noise

        log_sigmas = torch.linspace(
            math.log(sigma_range[0]), math.log(sigma_range[1]), _LEVELS, device=like.device
        )
        sigmas, slopes = log_sigmas.exp().flip(0).view(-1, 1, *[1] * (like.ndim - 1)), []
        kept = (sigmas[1] / sigmas[0]) ** 2
        x = sigmas[0] * white()
        for sigma in sigmas:
            estimate, probe = denoise(x, sigma), white()
            change = denoise(x + _PROBE * sigma * probe, sigma) - estimate
            slopes.append((as_real(change) * as_real(probe)).mean() / (_PROBE * sigma.squeeze()))
            x = estimate + kept * (x - estimate) + sigma * (kept * (1 - kept)).sqrt() * white()
        # No error is negligible, or larger than the noise.
        floor = 0.02 / (1 + (log_sigmas.exp() / 0.2) ** 2)
        self.register_buffer("log_sigmas", log_sigmas)
        self.register_buffer("slopes", torch.stack(slopes).flip(0).nan_to_num(1).clamp(max=1).maximum(floor))

    def forward(self, sigma: Tensor) -> Tensor:
        return sigma**2 * interpolate(sigma.log(), self.log_sigmas, self.slopes.log()).exp()


def interpolate(x: Tensor, knots: Tensor, values: Tensor) -> Tensor:
    """Linearly between rising knots, and constant beyond them."""
    after = torch.searchsorted(knots, x.contiguous()).clamp(1, len(knots) - 1)
    share = (x - knots[after - 1]) / (knots[after] - knots[after - 1])
    return torch.lerp(values[after - 1], values[after], share.clamp(0, 1))


class Calibrated:
    """Any callable `(noisy, sigma)` as a prior. If it returns only an estimate, it is given a table."""

    def __init__(self, denoise: Denoiser) -> None:
        self.denoise = denoise
        self._tables: dict[tuple[object, ...], VarianceTable] = {}

    def __call__(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        if not isinstance(result := self.denoise(noisy, sigma), Tensor):
            return result
        # Some networks take one size only, so the table is drawn at the size that is asked for.
        if (kind := (noisy.shape[1:], noisy.dtype, noisy.device)) not in self._tables:
            self._tables[kind] = VarianceTable(self.denoise, noisy[:1], (0.002, 10))
        return result, self._tables[kind](sigma)
