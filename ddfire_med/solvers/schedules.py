"""How sigma falls, and how DDfire shares its network calls between its levels."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ddfire_med.problem import Problem


class Run(NamedTuple):
    """A FIRE run starts at `sigma`, and divides the variance by `rho` after each of its network calls."""

    sigma: float | Tensor
    rho: float | Tensor
    calls: int


def geometric(first: float, last: float, count: int) -> list[float]:
    return np.geomspace(first, last, count).tolist()


def decay(first: float | Tensor, last: float | Tensor, calls: int) -> Any:
    """`rho`, by which each iteration divides the variance, for a run from sigma `first` to `last`."""
    return (first / last) ** (2 / max(calls - 1, 1))


def sigma_range(problem: Problem, start: float) -> tuple[Tensor, Tensor]:
    """Where FIRE should start and stop for each sample. Noisy data leaves more for the last call."""
    A = problem.operator
    unknowns = math.prod(A.image_shape) * (2 if A.dtype.is_complex else 1)
    # The noise of a pixel if all others were known, and that of the best measured pattern.
    typical = (problem.noise_variance * unknowns / problem.trace).sqrt().nan_to_num()
    least = (problem.noise_variance / problem.squared_norm).sqrt().clamp(max=2)
    first = start * (4 * least).clamp(min=1)
    return first, (0.04 * typical.sqrt()).clamp(0.002, 0.1).maximum(least / 4).minimum(first)


def share_calls(sigmas: Sequence[float], delta: float, budget: int) -> tuple[list[int], float]:
    """The number of FIRE iterations at each of the falling levels `sigmas`, and `rho`.

    Each iteration divides the variance by `rho`. The lowest `1 + floor(delta (K - 1))` of the `K`
    levels get one iteration, and a higher level gets as many as bring its variance down to the
    highest of those. `rho` is the smallest whose total fits the budget. Calls that are then left over
    go to the highest levels, one each, so that the total is the budget exactly.
    """
    threshold = sigmas[-1 - math.floor(delta * (len(sigmas) - 1))]
    drops = np.maximum(2 * np.log(np.divide(sigmas, threshold)), 0)

    def calls(log_rho: float) -> np.ndarray:
        return 1 + np.ceil(drops / log_rho).astype(int)

    fewest = calls(1e3)
    if fewest.sum() > budget:
        raise ValueError(f"{len(sigmas)} levels at delta {delta:g} need {fewest.sum()} network calls or more")
    too_slow, fits = 0.0, max(drops[0], 1e-9)
    for _ in range(50):
        middle = (too_slow + fits) / 2
        too_slow, fits = (middle, fits) if calls(middle).sum() > budget else (too_slow, middle)
    shares = calls(fits)
    shares[: min(budget - shares.sum(), np.count_nonzero(drops))] += 1
    return shares.tolist(), math.exp(fits)
