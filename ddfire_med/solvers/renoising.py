"""The paper's coloured noise.

After a data step with variance `nu`, the error has covariance `C = (A'A / sw^2 + I / nu)^-1`. Adding
noise of covariance `sigma^2 I - C` makes it white again. Both functions need `sigma^2 >= nu`.
"""

from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.problem import Problem
from ddfire_med.solvers.noise import Noise
from ddfire_operators import SpectralOperator


def svd_noise(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor) -> Tensor:
    """Exact, from the operator's spectrum."""
    if not isinstance(problem.operator, SpectralOperator):
        raise InputError(
            f"renoise='svd' needs a spectrum, which {type(problem.operator).__name__} does not offer"
        )
    spare = (sigma**2 - nu).clamp(min=0)
    return problem.operator.spectral(lambda squares: (spare + _explained(problem, nu, squares)).sqrt(), white)


def svd_free_noise(problem: Problem, nu: Tensor, sigma: Tensor, white: Tensor, noise: Noise) -> Tensor:
    """Exact at the singular values 0 and `|A|_2`, and linear in their squares between those."""
    xi = _explained(problem, nu, problem.squared_norm) / problem.squared_norm
    spare = (sigma**2 - nu).clamp(min=0)
    return spare.sqrt() * white + xi.sqrt() * problem.operator.adjoint(noise.like(problem.y))


def _explained(problem: Problem, nu: Tensor, squares: Tensor) -> Tensor:
    """`nu - C` along a singular vector: the variance that the data step removed."""
    signal = nu * squares
    return nu * signal / (signal + problem.noise_variance).clamp(min=1e-30)
