"""The quiet ending of a FIRE run. Renoising escapes strong aliasing, but at the end it only costs accuracy."""

import torch
from torch import Tensor

from ddfire_med.problem import Problem
from ddfire_med.solvers.data_step import data_step
from ddfire_med.solvers.noise import Noise
from ddfire_operators.batch import as_real, inner, per_sample

FADE = 0.1  # the share of a run over which the renoising fades out
PASSED_NOISE = 0.38  # times sigma^2


def loudness(n: int, count: int, quiet: float) -> float:
    """1 while renoising, and 0 in the last share `quiet` of `count` iterations."""
    return min(max((1 - quiet - n / max(count - 1, 1)) / FADE, 0.0), 1.0) if quiet else 1.0


def quiet_ratio(problem: Problem, sigma: Tensor, cg_iterations: int, noise: Noise) -> Tensor:
    """`nu / sigma^2` for a quiet ending around the level `sigma`, for each sample.

    The only noise that the prior then sees is what the data step lets through. With too little it erases
    detail; with too much it keeps the noise, which builds up. One step on pure noise measures how much.
    """
    trial = 3.5
    y = problem.noise_like(noise.like(problem.y))
    passed = data_step(
        problem, torch.zeros_like(problem.operator.adjoint(y)), trial * sigma**2, cg_iterations, y
    )
    variance = per_sample(inner(passed, passed) / as_real(passed).flatten(1).count_nonzero(1), passed)
    # It grows as about the 4/3 power of nu.
    return (trial * (PASSED_NOISE * sigma**2 / variance) ** 0.75).nan_to_num(5).clamp(2, 5)
