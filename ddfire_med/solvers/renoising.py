"""Noise that makes the error after a data step white again, at the level `sigma`.

After a step with variance `nu`, the error has covariance `C = (A'A / sw^2 + I / nu)^-1`, so it lacks
`sigma^2 I - C`. Each method gives the noise to add to the data before the step, and to the image after it.
"""

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.problem import Problem
from ddfire_med.solvers.noise import Noise
from ddfire_operators import SpectralOperator

Added = tuple[Tensor | float, Tensor]


def perturb(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Added:
    """Exact for any operator and any map `nu`: fitting perturbed data puts back what the fit removes."""
    nu = torch.minimum(nu, sigma**2)
    before = problem.operator(nu.sqrt() * noise.like(white)) + problem.noise_like(noise.like(problem.y))
    return before, (sigma**2 - nu).sqrt() * white


def svd(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Added:
    """The paper's exact noise, from the operator's spectrum."""
    A = problem.operator
    if not isinstance(A, SpectralOperator):
        raise InputError(f"renoise='svd' needs a spectrum, which {type(A).__name__} does not offer")
    spare = (sigma**2 - nu).clamp(min=0)
    return 0, A.spectral(lambda squares: (spare + _explained(problem, nu, squares)).sqrt(), white)


def svd_free(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Added:
    """The paper's approximation: exact at the singular values 0 and `|A|_2`, and linear in their squares."""
    xi = _explained(problem, nu, problem.squared_norm) / problem.squared_norm
    spare = (sigma**2 - nu).clamp(min=0)
    return 0, spare.sqrt() * white + xi.sqrt() * problem.operator.adjoint(noise.like(problem.y))


def coloured(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Added:
    method = svd if isinstance(problem.operator, SpectralOperator) else svd_free
    return method(problem, nu, sigma, white, noise)


def uncoloured(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Added:
    """For comparison: the whole of `sigma`, as though the data step had left no error."""
    return 0, sigma * white


def none(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Added:
    return 0, torch.zeros_like(white)


RENOISING = {each.__name__.replace("_", "-"): each for each in (perturb, coloured, svd, svd_free, none)}
RENOISING["white"] = uncoloured


def _explained(problem: Problem, nu: Tensor, squares: Tensor) -> Tensor:
    """`nu - C` along a singular vector: the variance that the data step removed."""
    signal = nu * squares
    return nu * signal / (signal + problem.noise_variance).clamp(min=1e-30)
