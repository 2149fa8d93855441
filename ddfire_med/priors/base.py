"""The prior interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor


class Prior(Protocol):
    """Anything that denoises. A plain function will do."""

    def __call__(self, noisy: Tensor, sigma: Tensor, /) -> tuple[Tensor, Tensor]:
        """Estimate `x` from `noisy = x + sigma * white noise`, and return it with its error variance.

        `noisy` is (batch, channel, *space), real or complex. `sigma` broadcasts against it, with one
        value or one for each sample. So does the variance, which may also differ between pixels.
        Both are per real component.
        """
        ...


@dataclass(frozen=True, kw_only=True)
class PriorPlugin(ABC):
    """A frozen dataclass of options. Each field becomes a command-line flag."""

    @abstractmethod
    def load(self, device: torch.device) -> Callable[[Tensor, Tensor], Any]:
        """A `Prior`, or a denoiser that returns only its estimate."""
