"""The mean and variance of a Gaussian belief times any likelihood, from its log-density alone.

The likelihood may be thousands of times narrower than the belief, or far outside it, so no fixed rule does.
Positions are in standard deviations from the belief's mean, as (nodes, elements).
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

LogDensity = Callable[[Tensor, Tensor], Tensor]
Posterior = Callable[[Tensor], Tensor]

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_MOMENTS = _WEIGHTS * _NODES ** np.arange(3)[:, None]
# Takes values at the nodes to their coefficients in the Hermite polynomials of degree 1 to 4.
_COEFFICIENTS = np.linalg.inv(np.polynomial.hermite_e.hermevander(_NODES, 4))[1:]
_NEGLIGIBLE = 20.0  # how far the log-density falls from its peak before the rest is ignored
_GRID = 16


def moments(log_density: LogDensity, y: Tensor, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """Most posteriors are nearly Gaussian and settle in a few cheap rounds. The rest are searched."""
    sigma = variance.sqrt()

    def posterior(of: Tensor) -> Posterior:
        data, centre, scale = y[of], mean[of], sigma[of]
        return lambda u: (
            log_density(data, torch.addcmul(centre, scale, u)).addcmul(u, u, value=-0.5).nan_to_num_(-1e300)
        )

    shift, spread = torch.zeros_like(mean), torch.ones_like(mean)
    left = torch.arange(len(y), device=y.device)
    for _ in range(5):
        shift[left], spread[left], settled = _gauss_hermite(posterior(left), shift[left], spread[left])
        if not len(left := left[~settled]):
            break
    else:
        shift[left], spread[left] = _searched(posterior(left), torch.zeros_like(shift[left]))
    return mean + sigma * shift, variance * spread


def _gauss_hermite(log_posterior: Posterior, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The moments where this Gaussian is close to the posterior, and elsewhere a Newton step towards them."""
    nodes, powers, coefficients = (mean.new_tensor(x) for x in (_NODES, _MOMENTS, _COEFFICIENTS))
    sigma = variance.sqrt()
    ratio = log_posterior(torch.addcmul(mean, sigma, nodes[:, None])).add_(nodes[:, None] ** 2 / 2)
    slope, bend, skew, tail = coefficients @ ratio
    settled = slope.abs() + 5 * bend.abs() + 15 * skew.abs() + 100 * tail.abs() < 0.5
    mass, first, second = powers @ (ratio - ratio[2]).exp_()
    narrowing = 1 / (1 - 2 * bend).clamp(min=0.25)
    step = torch.where(settled, first / mass, slope * narrowing)
    return mean + sigma * step, variance * torch.where(settled, second / mass - step**2, narrowing), settled


def _searched(log_posterior: Posterior, zero: Tensor) -> tuple[Tensor, Tensor]:
    """The trapezoid rule over all the mass, with nodes that crowd around the posterior's sharpest bend."""
    low, high = _extent(log_posterior, zero)
    centre, width = _sharpest(log_posterior, low, high)
    t = _grid(((low - centre) / width).asinh(), ((high - centre) / width).asinh(), 96)
    u = centre + width * t.sinh()
    weights = (log_posterior(u) + t.cosh().log()).softmax(0)
    mean = (weights * u).sum(0)
    return mean, (weights * (u - mean) ** 2).sum(0)


def _extent(log_posterior: Posterior, zero: Tensor) -> tuple[Tensor, Tensor]:
    """The interval that holds the mass. It grows while mass reaches an end, and shrinks if mostly empty."""
    low, high = zero - 8, zero + 8
    for _ in range(40):
        values, cell = log_posterior(_grid(low, high)), (high - low) / _GRID
        held = (values >= values.amax(0) - _NEGLIGIBLE).byte()
        first, last = held.argmax(0), _GRID - held.flip(0).argmax(0)
        moving = (first == 0) | (last == _GRID) | (last - first < _GRID // 4)
        first, last = first - 1 - 4 * _GRID * (first == 0), last + 1 + 4 * _GRID * (last == _GRID)
        low, high = (low + cell * first).where(moving, low), (low + cell * last).where(moving, high)
        if not moving.any():
            break
    return low, high


def _sharpest(log_posterior: Posterior, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Where the log-density bends most, and a step that resolves it."""
    floor = log_posterior(_grid(low, high)).amax(0) - _NEGLIGIBLE / 2
    for _ in range(5):
        values, cell = log_posterior(_grid(low, high)), (high - low) / _GRID
        bend, at = (-values.diff(n=2, dim=0)).where(values[1:-1] > floor, -1).max(0)
        centre, sharp = low + cell * (at + 1), bend > 1
        low, high = (centre - cell).where(sharp, low), (centre + cell).where(sharp, high)
        if not sharp.any():
            break
    return centre, cell


def _grid(low: Tensor, high: Tensor, cells: int = _GRID) -> Tensor:
    return torch.lerp(low, high, torch.linspace(0, 1, cells + 1, dtype=low.dtype, device=low.device)[:, None])
