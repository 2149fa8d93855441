"""The data step: the posterior mean of the image under a Gaussian belief."""

import torch
from torch import Tensor

from ddfire_med.problem import Problem
from ddfire_operators import SpectralOperator
from ddfire_operators.batch import as_real, inner, per_sample
from ddfire_operators.linear import Map

# Keeps the system solvable in float32 when the data has next to no noise.
SMALLEST_RIDGE = 1e-6


def data_step(
    problem: Problem, mean: Tensor, variance: Tensor, iterations: int, y: Tensor | None = None
) -> Tensor:
    """`argmin |y - A x|^2 / noise_variance + |x - mean|^2 / variance`.

    `variance` broadcasts against the images. The answer is in closed form if the operator offers its
    spectrum and the variance is the same in every pixel, and takes `iterations` of CG otherwise.
    `y` stands in for the problem's own measurements.
    """
    A = problem.operator
    ridge = torch.maximum(problem.noise_variance / variance, SMALLEST_RIDGE * problem.squared_norm)
    target = A.adjoint((problem.y if y is None else y) - A(mean))
    if isinstance(A, SpectralOperator) and ridge[0].numel() == 1:
        # `target` is in the range of A'. Dividing its rounding error elsewhere by the ridge would swell it.
        return mean + A.spectral(lambda squares: (squares > 0) / (squares + ridge), target)
    diagonal = ridge.to(target.dtype)
    return mean + conjugate_gradient(
        lambda x: torch.addcmul(A.normal(x), diagonal, x), target, A.preconditioner(ridge), iterations
    )


def conjugate_gradient(matrix: Map, target: Tensor, preconditioner: Map, iterations: int) -> Tensor:
    """Solve `matrix(x) = target` from zero, with separate step sizes for each sample.

    The number of iterations is fixed, so the host never waits for the device. A sample that has
    converged to rounding error takes steps of zero.
    """
    x, residual = torch.zeros_like(target), target
    direction = preconditioner(residual)
    energy = inner(residual, direction)
    converged = energy * torch.finfo(energy.dtype).eps ** 2
    for remaining in reversed(range(iterations)):
        response = matrix(direction)
        active = energy > converged
        step = torch.where(active, energy / inner(direction, response), 0)
        x = _add_scaled(x, step, direction)
        if remaining:
            residual = _add_scaled(residual, -step, response)
            descent = preconditioner(residual)
            energy, previous = inner(residual, descent), energy
            direction = _add_scaled(descent, torch.where(active, energy / previous, 0), direction)
    return x


def _add_scaled(base: Tensor, factors: Tensor, x: Tensor) -> Tensor:
    """`base + factors * x` with a real factor for each sample, in one pass."""
    total = torch.addcmul(as_real(base), per_sample(factors, as_real(x)), as_real(x))
    return torch.view_as_complex(total) if base.is_complex() else total
