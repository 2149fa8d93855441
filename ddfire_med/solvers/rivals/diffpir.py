"""Zhu et al., "Denoising Diffusion Models for Plug-and-Play Image Restoration", CVPR Workshops 2023."""

from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.annealed import Annealed, noised
from ddfire_med.solvers.base import TUNINGS, option
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise


@dataclass(frozen=True, kw_only=True)
class DiffPIR(Annealed):
    """Denoise, take a proximal step on the data, and renoise with a mix of the old noise and new."""

    tunings = TUNINGS["diffpir"]
    weight: float = option(0.5, "lambda: the data step's variance is sigma^2 over this", 1e-6, 1e6)
    zeta: float = option(1.0, "the share of the noise's variance that is drawn afresh", 0, 1)

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        sigmas = self.levels_for(problem)
        x = noised(problem.direct_inverse(), sigmas[0], noise)
        for sigma, following in pairwise(sigmas):
            fitted = data_step(problem, prior(x, sigma)[0], sigma**2 / self.weight, self.cg_iterations)
            kept = (1 - self.zeta) ** 0.5 * following / sigma * (x - fitted)
            x = noised(fitted + kept, self.zeta**0.5 * following, noise)
        return x
