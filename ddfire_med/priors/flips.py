"""A network is not equivariant, so its errors differ between orientations and partly cancel over calls."""

from itertools import count

from torch import Tensor

from ddfire_med.priors.base import Prior


class Flipping:
    """A prior that cycles through the eight symmetries of the square, one for each call."""

    def __init__(self, prior: Prior) -> None:
        self._prior, self._calls = prior, count()

    def __call__(self, noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        n = next(self._calls)
        axes = [(), (-1,), (-2,), (-1, -2)][n % 4]
        other = -2 if (n + n // 4) % 2 else -1
        estimate, variance = self._prior(noisy.flip(axes).transpose(-1, other).contiguous(), sigma)
        estimate, variance = (x.transpose(-1, other).flip(axes).contiguous() for x in (estimate, variance))
        return estimate, variance
