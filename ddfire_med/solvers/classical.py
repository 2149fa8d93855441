"""Reconstructions that use no prior."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.base import Solver, option
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise


@dataclass(frozen=True, kw_only=True)
class _Direct(Solver):
    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        return problem.direct_inverse()


class ZeroFilled(_Direct):
    """The inverse FFT with missing samples left at zero, combined with the coil maps."""

    modality = "mri"


class FBP(_Direct):
    """Filtered back-projection with the Ram-Lak filter."""

    modality = "ct"


@dataclass(frozen=True, kw_only=True)
class CGSense(Solver):
    """Least squares by conjugate gradients, with a ridge that follows the noise."""

    modality = "mri"
    compacts = True
    image_sigma: float = option(0.15, "the ridge is (noise sigma / this)^2", 1e-6, 1e6)
    cg_iterations: int = option(30, "iterations of conjugate gradients", 1, 10_000)

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        zero = torch.zeros_like(problem.operator.adjoint(problem.y))
        variance = torch.full_like(problem.noise_variance, self.image_sigma**2)
        return data_step(problem, zero, variance, self.cg_iterations)
