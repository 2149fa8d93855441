"""Total variation (Rudin, Osher and Fatemi, 1992), minimised by ADMM."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.base import TUNINGS, Solver, option
from ddfire_med.solvers.data_step import SMALLEST_RIDGE, conjugate_gradient
from ddfire_med.solvers.noise import Noise

THRESHOLD = 0.1  # by which each iteration shrinks the gradients; it sets only the speed of convergence


@dataclass(frozen=True, kw_only=True)
class TotalVariation(Solver):
    """Minimises `|y - A x|^2 / (2 sw^2) + weight * sum |grad x|`, with one gradient over all channels."""

    tunings = TUNINGS["tv"]
    compacts = True
    weight: float = option(20.0, "of the total variation, on the prior's scale", 1e-6, 1e9)
    iterations: int = option(60, "of ADMM", 1, 100_000)
    cg_iterations: int = option(4, "iterations of conjugate gradients in each", 1, 10_000)

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        A, x = problem.operator, problem.direct_inverse()
        ridge = (problem.noise_variance * self.weight / THRESHOLD).maximum(
            SMALLEST_RIDGE * problem.squared_norm
        )
        data, preconditioner = A.adjoint(problem.y), A.preconditioner(2 * ridge)
        dual = torch.zeros_like(_gradient(x))

        def matrix(x: Tensor) -> Tensor:
            return A.normal(x) - ridge * _divergence(_gradient(x))

        for _ in range(self.iterations):
            wanted = _gradient(x) + dual
            length = (wanted * wanted.conj()).real.sum((0, 2), keepdim=True).sqrt()
            dual = wanted * (THRESHOLD / length.clamp(min=THRESHOLD))
            target = data - ridge * _divergence(wanted - 2 * dual)
            x = x + conjugate_gradient(matrix, target - matrix(x), preconditioner, self.cg_iterations)
        return x


def _gradient(x: Tensor) -> Tensor:
    """Forward differences along each axis of space, stacked in front, and zero at the far edge."""
    return torch.stack([x.diff(dim=a, append=x.narrow(a, -1, 1)) for a in range(2, x.ndim)])


def _divergence(gradient: Tensor) -> Tensor:
    """Minus the adjoint of `_gradient`, for a field that is zero at the far edge."""
    return torch.stack([part - part.roll(1, axis) for axis, part in enumerate(gradient, 2)]).sum(0)
