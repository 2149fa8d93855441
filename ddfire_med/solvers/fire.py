"""Fast Iterative REnoising: Bendel, Shastri, Ahmad and Schniter, TMLR 2025. See `docs/method.md`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.priors import Prior
from ddfire_med.priors.flips import Flipping
from ddfire_med.problem import Problem
from ddfire_med.solvers.base import Solver, option
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise
from ddfire_med.solvers.quiet import loudness, quiet_ratio
from ddfire_med.solvers.renoising import svd_free_noise, svd_noise
from ddfire_med.solvers.schedules import decay, last_sigma
from ddfire_operators import SpectralOperator

INFLATION = 3.0  # the network is too sure of itself where it has removed aliasing


@dataclass(frozen=True, kw_only=True)
class FIRE(Solver):
    """Estimates the posterior mean: denoise, fit the data, and renoise so that the error is white again."""

    nfe: int = option(25, "network calls", 1, 100_000)
    sigma_start: float = option(1.0, "the first noise level", 1e-6, 1e6)
    sigma_end: float = option(0.0, "the last noise level; 0 follows the noise of each slice", 0, 1e6)
    variance: Literal["inflated", "prior", "residual"] = option(
        "inflated",
        "the denoiser's error: its own map widened, its own map, or estimated from the data residual",
    )
    renoise: Literal["perturb", "coloured", "svd", "svd-free"] = option(
        "perturb", "perturb the data step, or add coloured noise after it (with an SVD if there is one)"
    )
    antithetic: bool = option(True, "reuse the white noise with its sign changed in every second iteration")
    quiet: float = option(0.25, "the share of the run, at its end, without renoising", 0, 1)
    momentum: float = option(0.35, "extrapolation in the quiet ending", 0, 1)
    flips: bool = option(True, "show the prior a differently flipped or transposed image in each call")
    cg_iterations: int = option(12, "iterations of conjugate gradients in each data step", 1, 10_000)

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "published": {
            "sigma_end": 0.01,
            "variance": "residual",
            "renoise": "coloured",
            "antithetic": False,
            "quiet": 0.0,
            "flips": False,
        }
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sigma_end > self.sigma_start:
            raise InputError("sigma_end must not exceed sigma_start")
        if self.renoise != "perturb" and self.variance != "residual":
            raise InputError(
                f"renoise={self.renoise!r} needs one variance for all pixels: variance='residual'"
            )

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        start = problem.operator.direct_inverse(problem.y)
        r = start + self.sigma_start * noise.like(start)
        sigma_end = self.sigma_end or last_sigma(problem).clamp(max=self.sigma_start)
        rho = decay(self.sigma_start, sigma_end, self.nfe)
        return self.iterate(
            problem, Flipping(prior) if self.flips else prior, noise, r, self.sigma_start, rho, self.nfe
        )

    def iterate(
        self,
        problem: Problem,
        prior: Prior,
        noise: Noise,
        r: Tensor,
        first_sigma: float,
        rho: float | Tensor,
        count: int,
    ) -> Tensor:
        """Estimate `E[x | r, y]` from `r = x + first_sigma * white noise`, in `count` network calls."""
        A, xhat, white = problem.operator, r, r
        sigma = r.real.new_full([1] * r.ndim, first_sigma)
        if self.quiet:
            halfway = sigma / rho ** ((count - 1) * (1 - self.quiet / 2) / 2)
            ratio = quiet_ratio(problem, halfway, self.cg_iterations, noise)
        for n in range(count):
            t = loudness(n, count, self.quiet)
            xbar, v = prior(r, sigma)
            nu = self._error_variance(problem, xbar, v, sigma)
            if t < 1 and self.variance == "inflated":
                nu = nu**t * (ratio * sigma**2) ** (1 - t) if t else ratio * sigma**2
            if n == count - 1:
                break
            sigma = sigma / rho**0.5
            if self.variance == "residual":
                sigma, v = torch.maximum(sigma, nu.sqrt()), nu

            white = -white if self.antithetic and n % 2 else noise.like(r)
            y = problem.y
            if t == 0:
                added = torch.zeros_like(r)
            elif self.renoise == "perturb":
                # Fitting perturbed data puts back exactly the error that the fit removes.
                u = torch.minimum(v, sigma**2)
                y = y + t * (A(u.sqrt() * noise.like(r)) + problem.noise_like(noise.like(y)))
                added = (sigma**2 - u).sqrt() * white
            elif self.renoise == "svd" or (self.renoise == "coloured" and isinstance(A, SpectralOperator)):
                added = svd_noise(problem, nu, sigma, white)
            else:
                added = svd_free_noise(problem, nu, sigma, white, noise)

            previous, xhat = xhat, data_step(problem, xbar, nu, self.cg_iterations, y)
            r = xhat + t * added + (1 - t) * self.momentum * (xhat - previous)
        return data_step(problem, xbar, nu, self.cg_iterations)

    def _error_variance(self, problem: Problem, xbar: Tensor, v: Tensor, sigma: Tensor) -> Tensor:
        """`nu`: how far the data step may move each pixel from the denoiser's estimate."""
        if self.variance == "residual":
            return residual_variance(problem, xbar).clamp(min=1e-4 * sigma**2)
        if self.variance == "prior":
            return v
        return INFLATION * sigma**2 * (v / sigma**2).clamp(0.003, 3).sqrt()


def residual_variance(problem: Problem, estimate: Tensor) -> Tensor:
    """The variance of an estimate's error, if that is white. Unbiased, and so sometimes negative."""
    return (problem.misfit(estimate) - problem.measurements * problem.noise_variance) / problem.trace
