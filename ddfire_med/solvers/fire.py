"""Fast Iterative REnoising: Bendel, Shastri, Ahmad and Schniter, TMLR 2025. See `docs/method.md`."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import torch
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.priors import Prior
from ddfire_med.priors.flips import Flipping
from ddfire_med.problem import Problem
from ddfire_med.solvers.annealed import Annealed, noised
from ddfire_med.solvers.base import TUNINGS, Tunings, option
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.hio import HIO
from ddfire_med.solvers.noise import Noise
from ddfire_med.solvers.quiet import QuietEnding
from ddfire_med.solvers.renoising import RENOISING
from ddfire_med.solvers.schedules import Run


@dataclass(frozen=True, kw_only=True)
class FIRE(Annealed):
    """Estimates the posterior mean: denoise, fit the data, and renoise so that the error is white again."""

    tunings = TUNINGS["fire"]
    variance: Literal["inflated", "prior", "residual"] = option(
        "inflated",
        "the denoiser's error: its own map widened, its own map, or estimated from the data residual",
    )
    inflation: float = option(3.0, "widens that map, which is too sure where aliasing was removed", 1e-3, 1e3)
    renoise: Literal["perturb", "coloured", "svd", "svd-free", "white", "none"] = option(
        "perturb",
        "perturb the data step, or add noise after it: coloured (with an SVD if there is one), or not",
    )
    antithetic: bool = option(True, "reuse the white noise with its sign changed in every second iteration")
    quiet: float = option(0.25, "the share of the run, at its end, without renoising", 0, 1)
    momentum: float = option(0.35, "extrapolation in the quiet ending", 0, 1)
    quiet_factor: float = option(1.0, "multiplies the data step's variance in the quiet ending", 1e-3, 1e3)
    flips: bool = option(True, "show the prior a differently flipped or transposed image in each call")
    average: int = option(1, "the last estimates, each from another flip, that are averaged", 1, 100)
    run_length: int = option(
        0, "twice this many calls or more are shared between runs, which are averaged; 0 is never", 0, 100_000
    )
    output: Literal["fitted", "denoised"] = option("fitted", "end with the data step, or just before it")
    glm: bool = option(
        True, "use the data's own likelihood, such as Poisson, and not a Gaussian in its place"
    )
    start: Literal["noised", "plain", "hio"] = option(
        "noised", "the first image: the classical one with or without noise, or HIO's with noise"
    )

    presets: ClassVar[Tunings] = {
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
        if self.renoise in ("coloured", "svd", "svd-free") and self.variance != "residual":
            raise InputError(
                f"renoise={self.renoise!r} needs one variance for all pixels: variance='residual'"
            )

    def bundled_prior(self, modality: str, task: str | None) -> str:
        """For raw data, the one that was trained on this solver's own iterates."""
        usual = (self.variance, self.renoise) == (FIRE.variance, FIRE.renoise) and self.quiet <= 0.5
        return f"{modality}-fire" if usual and task in ("mri", "ct") else modality

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        prior = Flipping(prior) if self.flips else prior
        count = max(self.nfe // (self.run_length or self.nfe), 1)
        runs = (replace(self, nfe=(self.nfe + n) // count).once(problem, prior, noise) for n in range(count))
        return sum(runs, next(runs)) / count

    def once(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        run = self.run_for(problem)
        return self.iterate(problem, prior, noise, self.first_image(problem, run.sigma, noise), run)

    def iterate(self, measured: Problem, prior: Prior, noise: Noise, r: Tensor, run: Run) -> Tensor:
        """Estimate `E[x | r, y]` from `r = x + run.sigma * white noise`."""
        ending = QuietEnding(measured, run, self.quiet, self.quiet_factor, self.cg_iterations, noise)
        sigma, xhat, white = run.sigma * r.real.new_ones([1] * r.ndim), r, r
        mean, averaged = torch.zeros_like(r), min(self.average, run.calls)
        for n in range(run.calls):
            # Denoise, make the likelihood Gaussian around the estimate, and judge the error that is left.
            xbar, v = prior(r, sigma)
            problem = measured.near(xbar, v)
            nu = ending.variance(n, self._error_variance(problem, xbar, v, sigma), sigma)
            if n >= run.calls - averaged:
                mean += xbar / averaged
            if n == run.calls - 1:
                break

            # Lower the noise level.
            sigma = sigma / run.rho**0.5
            if self.variance == "residual":
                sigma, v = torch.maximum(sigma, nu.sqrt()), nu

            # Fit the data, with the noise that makes the error white at that level.
            t = ending.loudness(n)
            white = -white if self.antithetic and n % 2 else noise.like(r)
            before, after = RENOISING[self.renoise](problem, v, sigma, white, noise) if t else (0, 0)
            previous, xhat = xhat, data_step(problem, xbar, nu, self.cg_iterations, problem.y + t * before)
            r = xhat + t * after + (1 - t) * self.momentum * (xhat - previous)
        return mean if self.output == "denoised" else data_step(problem, mean, nu, self.cg_iterations)

    def first_image(self, problem: Problem, sigma: Tensor | float, noise: Noise) -> Tensor:
        x = HIO()(problem, None, noise) if self.start == "hio" else problem.direct_inverse()
        return x if self.start == "plain" else noised(x, sigma, noise)

    def _error_variance(self, problem: Problem, xbar: Tensor, v: Tensor, sigma: Tensor) -> Tensor:
        """`nu`: how far the data step may move each pixel from the denoiser's estimate."""
        if self.variance == "residual":
            return residual_variance(problem, xbar).clamp(min=1e-4 * sigma**2)
        if self.variance == "prior":
            return v
        return self.inflation * sigma**2 * (v / sigma**2).clamp(0.003, 3).sqrt()


def residual_variance(problem: Problem, estimate: Tensor) -> Tensor:
    """The variance of an estimate's error, if that is white. Unbiased, and so sometimes negative."""
    return (problem.misfit(estimate) - problem.measurements * problem.noise_variance) / problem.trace
