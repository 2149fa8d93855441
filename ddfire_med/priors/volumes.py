"""A 2D prior for a volume."""

from itertools import count

from torch import Tensor

from ddfire_med.priors.base import Prior

SIDE_SIGMA = 0.75  # from the side, thick slices look rougher than the prior expects, and it would blur them


class Slicewise:
    """Shows a 2D prior the slices of a volume: a batch of them, or (1, channel, slices, rows, columns).

    With `coupled`, every third call sees the volume from the side instead. That ties neighbouring slices
    together and costs nothing more. `Flipping`, around this, turns coronal views into sagittal ones.
    """

    def __init__(self, prior: Prior, coupled: bool) -> None:
        self._prior, self._coupled, self._calls = prior, coupled, count()

    def __call__(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        whole, axis = noisy.ndim == 5, 2 if self._coupled and next(self._calls) % 3 == 2 else 0
        slices, sigma = (noisy[0].transpose(0, 1), sigma[0]) if whole else (noisy, sigma)
        estimate, variance = self._prior(
            slices.transpose(0, axis).contiguous(),
            SIDE_SIGMA * sigma.mean(0, keepdim=True) if axis else sigma,
        )
        estimate, variance = (x.transpose(0, axis) for x in (estimate, variance))
        return (
            (estimate.transpose(0, 1)[None], variance.transpose(0, 1)[None])
            if whole
            else (estimate, variance)
        )
