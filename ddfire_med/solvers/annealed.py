"""What all solvers share that call the prior at falling noise levels."""

from dataclasses import dataclass

from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.problem import Problem
from ddfire_med.solvers.base import Solver, option
from ddfire_med.solvers.noise import Noise
from ddfire_med.solvers.schedules import Run, decay, sigma_range


@dataclass(frozen=True, kw_only=True)
class Annealed(Solver):
    compacts = True
    nfe: int = option(25, "network calls", 1, 100_000)
    sigma_start: float = option(
        1.0, "the first noise level, unless the data is so noisy that it needs more", 1e-6, 1e6
    )
    sigma_end: float = option(0.0, "the last noise level; 0 follows the noise of each slice", 0, 1e6)
    end_factor: float = option(1.0, "multiplies a last level that follows the noise", 1e-3, 1e3)
    cg_iterations: int = option(12, "iterations of conjugate gradients in each data step", 1, 10_000)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma_end > self.sigma_start:
            raise InputError("sigma_end must not exceed sigma_start")

    def run_for(self, problem: Problem) -> Run:
        first, last = sigma_range(problem.gaussian, self.sigma_start)
        last = (self.end_factor * last).minimum(first)
        return Run(first, decay(first, self.sigma_end or last, self.nfe), self.nfe)

    def levels_for(self, problem: Problem) -> list[Tensor]:
        """Sigma for each call, and then zero."""
        first, rho, calls = self.run_for(problem)
        assert isinstance(first, Tensor)
        return [first / rho ** (n / 2) for n in range(calls)] + [0 * first]


def noised(x: Tensor, sigma: Tensor | float, noise: Noise) -> Tensor:
    return x + sigma * noise.like(x)
