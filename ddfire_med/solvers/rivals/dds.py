"""Chung, Lee and Ye, "Decomposed Diffusion Sampler for Accelerating Large-Scale Inverse Problems", 2024."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.annealed import Annealed, noised
from ddfire_med.solvers.base import TUNINGS, option
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise


@dataclass(frozen=True, kw_only=True)
class DDS(Annealed):
    """DDIM, with a few CG iterations towards the data after each denoising."""

    tunings = TUNINGS["dds"]
    image_sigma: float = option(0.03, "the data step's ridge is (noise sigma / this)^2", 1e-6, 1e6)
    eta: float = option(1.0, "the share of the noise's deviation that is drawn afresh", 0, 1)

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        sigmas = self.levels_for(problem)
        variance = torch.full_like(problem.noise_variance, self.image_sigma**2)
        x = noised(problem.direct_inverse(), sigmas[0], noise)
        for sigma, following in pairwise(sigmas):
            denoised = prior(x, sigma)[0]
            kept = (1 - self.eta**2) ** 0.5 * following / sigma * (x - denoised)
            x = noised(
                data_step(problem, denoised, variance, self.cg_iterations) + kept, self.eta * following, noise
            )
        return x
