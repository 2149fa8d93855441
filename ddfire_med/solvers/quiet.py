"""The quiet ending of a run. Renoising escapes strong aliasing, but at the end it only costs accuracy."""

import torch
from torch import Tensor

from ddfire_med.problem import Problem
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise
from ddfire_med.solvers.schedules import Run
from ddfire_operators.batch import as_real, inner, per_sample

FADE = 0.1  # the share of a run over which the renoising fades out
PASSED_NOISE = 0.38  # times sigma^2


class QuietEnding:
    """The last `share` of a run."""

    def __init__(
        self, problem: Problem, run: Run, share: float, factor: float, cg_iterations: int, noise: Noise
    ) -> None:
        self._share, self._last = share, max(run.calls - 1, 1)
        if share:
            first = run.sigma * torch.ones_like(problem.noise_variance)
            halfway = first / run.rho ** (self._last * (1 - share / 2) / 2)
            self._ratio = factor * _quiet_ratio(problem.gaussian, halfway, cg_iterations, noise)

    def loudness(self, n: int) -> float:
        """1 while iteration `n` renoises, and 0 in the ending."""
        return min(max((1 - self._share - n / self._last) / FADE, 0.0), 1.0) if self._share else 1.0

    def variance(self, n: int, nu: Tensor, sigma: Tensor) -> Tensor:
        """Without noise the prior's own variance means little, so a multiple of `sigma^2` takes over."""
        if (t := self.loudness(n)) == 1:
            return nu
        return (self._ratio * sigma**2) ** (1 - t) * (nu**t if t else 1)


def _quiet_ratio(problem: Problem, sigma: Tensor, cg_iterations: int, noise: Noise) -> Tensor:
    """`nu / sigma^2` for an ending around the level `sigma`, for each sample.

    The only noise that the prior then sees is what the data step lets through. With too little it erases
    detail; with too much it keeps the noise, which builds up. One step on pure noise measures how much.
    """
    trial = 3.5
    y = problem.noise_like(noise.like(problem.y))
    passed = data_step(
        problem, torch.zeros_like(problem.operator.adjoint(y)), trial * sigma**2, cg_iterations, y
    )
    variance = per_sample(inner(passed, passed) / as_real(passed).flatten(1).count_nonzero(1), passed)
    # It grows as about the 4/3 power of nu.
    return (trial * (PASSED_NOISE * sigma**2 / variance) ** 0.75).nan_to_num(5).clamp(2, 5)
