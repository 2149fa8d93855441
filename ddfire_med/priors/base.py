"""The prior interface."""

from typing import Protocol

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
