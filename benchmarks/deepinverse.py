"""DeepInverse's DiffPIR and DPS with our prior and operators, tuned on the pictures that score them."""

from collections.abc import Callable
from itertools import product

import deepinv
import numpy as np
import torch
from torch import Tensor

from benchmarks.common import head, photo_crops, row
from ddfire_med import Prior, Problem, load_prior
from ddfire_med.evaluation.tasks import TASKS
from ddfire_med.solvers import make_solver

CALLS = 25


class Denoiser(deepinv.models.Denoiser):
    """DeepInverse's images lie from 0 to 1, and stand for `2 u - 1` on our scale."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self.prior = prior

    def forward(self, u: Tensor, sigma: Tensor | float, **unused: object) -> Tensor:
        x, sigma = 2 * u.float() - 1, 2 * torch.as_tensor(sigma).float().to(u.device)
        if u.shape[1] == 2:
            estimate = self.prior(torch.complex(x[:, :1], x[:, 1:]), sigma)[0]
            estimate = torch.cat([estimate.real, estimate.imag], dim=1)
        else:
            estimate = self.prior(x, sigma)[0]
        return (estimate + 1) / 2


def theirs(name: str, problem: Problem, prior: Prior, **options: float) -> Tensor:
    A, sigma, device = problem.operator, float(problem.noise_sigma) / 2, problem.y.device
    physics = deepinv.physics.LinearPhysics(
        lambda x: A(x.float()),
        lambda y: A.adjoint(y.float()),
        noise_model=deepinv.physics.GaussianNoise(sigma),
    )
    y = (problem.y + A(torch.ones(1, *A.image_shape, device=device))) / 2
    torch.manual_seed(0)
    if name == "diffpir":
        solver = deepinv.sampling.DiffPIR(
            Denoiser(prior), deepinv.optim.L2(), sigma, CALLS, device=device, **options
        )
        return 2 * solver(y, physics) - 1
    solver = deepinv.sampling.DPS(
        Denoiser(prior), num_steps=CALLS, device=device, dtype=torch.float32, **options
    )
    return 2 * solver(y, physics, x_init=(len(y), *A.image_shape)).detach() - 1


def main(device: torch.device) -> None:
    x, prior = photo_crops().to(device), load_prior("rgb", device)

    def psnr(solve: Callable[..., Tensor], *arguments: object, **options: float) -> float:
        error = (solve(*arguments, **options).clamp(-1, 1) - x) / 2
        return float(-10 * error.square().flatten(1).mean(1).log10().mean().nan_to_num(0))

    grids = {
        "diffpir": [{"lambda_": weight, "zeta": zeta} for weight, zeta in product((0.3, 1, 3, 7), (0.5, 1))],
        "dps": [{"weight": weight} for weight in (0.1, 0.3, 1, 3)],
    }
    head("Task", "Solver", "Our PSNR", "DeepInverse's", "Its best setting")
    for task, (name, grid) in product(("random-inpaint", "gaussian-blur", "superresolve"), grids.items()):
        problem = TASKS[task].measure(x)
        scores = [psnr(theirs, name, problem, prior, **options) for options in grid]
        row(
            task,
            name,
            psnr(make_solver(name, task=task), problem, prior),
            max(scores),
            grid[np.argmax(scores)],
        )
