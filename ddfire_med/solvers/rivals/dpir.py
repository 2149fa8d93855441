"""Zhang et al., "Plug-and-Play Image Restoration with Deep Denoiser Prior", TPAMI 2021."""

from dataclasses import dataclass

from torch import Tensor

from ddfire_med.priors import Prior
from ddfire_med.priors.flips import Flipping
from ddfire_med.problem import Problem
from ddfire_med.solvers.annealed import Annealed
from ddfire_med.solvers.base import TUNINGS, option
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise


@dataclass(frozen=True, kw_only=True)
class DPIR(Annealed):
    """Half-quadratic splitting without added noise, with the paper's periodic flips."""

    tunings = TUNINGS["dpir"]
    weight: float = option(0.23, "lambda: the data step's variance is sigma^2 over this", 1e-6, 1e6)

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        x, prior = problem.direct_inverse(), Flipping(prior)
        for sigma in self.levels_for(problem)[:-1]:
            x = prior(data_step(problem, x, sigma**2 / self.weight, self.cg_iterations), sigma)[0]
        return x
