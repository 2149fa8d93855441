"""Hybrid input-output: Fienup, "Phase retrieval algorithms: a comparison", Applied Optics 1982."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.likelihoods import Magnitude, Shifted
from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.base import TUNINGS, Solver, option
from ddfire_med.solvers.noise import Noise
from ddfire_operators import OversampledFourier
from ddfire_operators.batch import per_sample

TRIAL = 40  # iterations from each random start
SETTLING = 10  # iterations of plain alternating projections at the end


@dataclass(frozen=True, kw_only=True)
class HIO(Solver):
    """Phase retrieval without a prior, for real images from -1 to 1 and an operator with `A'A = I`."""

    tunings = TUNINGS["hio"]
    glm: ClassVar[bool] = True
    iterations: int = option(100, "from the best start", 0, 1_000_000)
    starts: int = option(3, "random starts, of which each channel keeps the one that fits best", 1, 10_000)
    beta: float = option(0.6, "the feedback", 0, 1)

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        A, likelihood = problem.operator, problem.likelihood
        if not (isinstance(likelihood, Shifted) and isinstance(likelihood.likelihood, Magnitude)):
            raise InputError("hio is for phase retrieval: a problem with Shifted(Magnitude(), A(ones))")
        y = (problem.y**2 - 2 * per_sample(problem.noise_variance, problem.y)).clamp(min=0).sqrt()
        black = A.adjoint(likelihood.offset)

        def iterate(z: Tensor, count: int) -> Tensor:
            """`z` is the spectrum of Fienup's input, of which `x` is the part inside the support."""
            x = A.adjoint(z)
            for _ in range(count):
                fitted = _with_magnitude(z, y)
                output = A.adjoint(fitted)
                allowed = output.clamp(black - 1, black + 1)
                change = self.beta * allowed + torch.where(output == allowed, output - x, 0)
                z = A(change).add_(z).sub_(fitted, alpha=self.beta)
                x = x + change - self.beta * output
            return z

        def settled(z: Tensor, count: int) -> Tensor:
            for _ in range(count):
                z = A((A.adjoint(_with_magnitude(z, y)) - black).clamp(-1, 1) + black)
            return z

        best, least = torch.zeros_like(likelihood.offset.expand(y.shape)), y.new_tensor(torch.inf)
        for _ in range(self.starts):
            z = iterate(A(black + 0.3 * noise.like(black.expand(len(y), *A.image_shape))), TRIAL)
            misfit = (settled(z, 1).abs() - y).square().sum(list(range(2, y.ndim)), keepdim=True)
            best, least = torch.where(misfit < least, z, best), misfit.minimum(least)
        x = A.adjoint(settled(iterate(best, self.iterations), SETTLING)) - black
        return turned_like(x, x[:, :1]) if isinstance(A, OversampledFourier) else x


def turned_like(x: Tensor, model: Tensor) -> Tensor:
    """Fourier magnitudes cannot tell a channel from itself upside down. Picks the way that fits `model`."""
    turned, model = x.flip(-2, -1), model - model.mean((-2, -1), keepdim=True)
    return torch.where(((turned - x) * model).sum((-2, -1), keepdim=True) > 0, turned, x)


def _with_magnitude(z: Tensor, y: Tensor) -> Tensor:
    return z * (y * (z.real.square() + z.imag.square()).clamp_(min=1e-30).rsqrt_())
