"""From posterior samples to a standard deviation that the error of their mean keeps to."""

from torch import Tensor

from ddfire_med.prepare.images.noise import smoothed

WIDENING = 1.0
POOLED = 5  # pixels a side


def deviation(samples: Tensor) -> Tensor:
    """`samples` is (count, ..., rows, columns). A few samples say little of one pixel, so neighbours pool."""
    own = samples.var(0).nan_to_num()
    pooled = smoothed(own.flatten(0, -3)[:, None], POOLED).view_as(own)
    return WIDENING * ((own > 0) * (own + pooled) / 2 * (1 + 1 / len(samples))).sqrt()
