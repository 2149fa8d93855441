"""Chung et al., "Diffusion Posterior Sampling for General Noisy Inverse Problems", ICLR 2023."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.annealed import Annealed, noised
from ddfire_med.solvers.base import TUNINGS, option
from ddfire_med.solvers.noise import Noise

PAPER_SIZE = 3 * 256**2


@dataclass(frozen=True, kw_only=True)
class DPS(Annealed):
    """Ancestral sampling, pulled by the residual's gradient through the network. That triples its cost."""

    tunings = TUNINGS["dps"]
    step: float = option(
        10.0, "zeta: the step on the norm of the residual, for an operator of norm 1", 0, 1e6
    )
    glm: bool = option(True, "take the residual from the data's own likelihood")

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        sigmas = self.levels_for(problem)
        x = noised(problem.direct_inverse(), sigmas[0], noise)
        for sigma, following in pairwise(sigmas):
            with torch.enable_grad():
                denoised, variance = prior(noisy := x.detach().requires_grad_(), sigma)
            if not denoised.requires_grad:
                raise InputError("dps needs a prior that torch can differentiate")
            near = problem.near(denoised, variance)
            A, length = near.operator, (near.misfit(denoised) * near.squared_norm).sqrt().clamp(min=1e-30)
            (gradient,) = torch.autograd.grad(denoised, noisy, A.adjoint(A(denoised) - near.y) / length)
            kept = (following / sigma) ** 2
            x = noised(kept * x + (1 - kept) * denoised, following * (1 - kept).sqrt(), noise)
            # The paper takes its step on images of one size, which are scaled to unit variance.
            x -= (
                self.step
                * (x[0].numel() / PAPER_SIZE) ** 0.5
                * ((1 + sigma**2) * (1 + following**2)).sqrt()
                * gradient
            )
        return denoised.detach()
