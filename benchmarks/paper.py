"""The paper's diagnostic plots, with its form of the algorithm and our prior: docs/figures/paper.png."""

import time
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from benchmarks.common import head, photo_crops, row
from ddfire_med import FIRE, DDfire, Problem, load_prior
from ddfire_med.evaluation.tasks import TASKS
from ddfire_med.solvers.fire import residual_variance
from ddfire_operators import Composed, Diagonal

BUDGETS = (10, 20, 50)


def main(device: torch.device) -> None:
    x, prior = photo_crops().to(device), load_prior("rgb", device)

    def error(estimate: Tensor) -> float:
        return float((estimate - x).square().mean())

    def psnr(estimate: Tensor) -> float:
        return float(-10 * ((estimate - x) / 2).square().flatten(1).mean(1).log10().mean())

    def watch(problem: Problem, renoise: str) -> np.ndarray:
        seen = []

        def watched(r: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
            xbar, v = prior(r, sigma)
            nu = float(residual_variance(problem, xbar).mean())
            seen.append((error(r), float(sigma.square().mean()), error(xbar), nu, psnr(xbar)))
            return xbar, v

        FIRE.preset("published", nfe=20, sigma_start=10, sigma_end=0.05, renoise=renoise)(problem, watched)
        return np.transpose(seen)

    figure = Figure((16, 3.8), layout="constrained")
    *variances, colours, times = figure.subplots(1, 4)
    for axes, task in zip(variances, ("random-inpaint", "superresolve"), strict=True):
        curves, names = (
            watch(TASKS[task].measure(x), "coloured"),
            ("input's error", "sigma²", "output's error", "nu"),
        )
        for values, name, style in zip(curves, names, ("C0-", "C0o", "C1-", "C1o"), strict=False):
            axes.semilogy(values, style, label=name)
        axes.set(title=f"True and estimated variance: {task}", xlabel="iteration")

    problem = TASKS["gaussian-blur"].measure(x)
    head("Gaussian blur", "PSNR", "Seconds")
    for renoise in ("coloured", "white", "none"):
        curves = watch(problem, renoise)
        colours.plot(curves[-1], label=renoise)
        row(f"renoising: {renoise}", curves[-1][-1], "")
    colours.set(title="Renoising: gaussian-blur", xlabel="iteration", ylabel="PSNR, dB")

    hidden = Composed(Diagonal(torch.ones_like(problem.y[:1])), problem.operator)  # it offers no spectrum
    for label, each in (("SVD", problem), ("CG", Problem(hidden, problem.y, problem.noise_sigma))):
        taken = []
        for nfe in BUDGETS:
            started, sample = time.perf_counter(), DDfire.preset("published", nfe=nfe)(each, prior)
            taken.append(time.perf_counter() - started)
        times.plot(BUDGETS, taken, "o-", label=label)
        row(f"`ddfire`, {nfe} calls, {label}", psnr(sample), taken[-1])
    times.set(title="DDfire's run time: gaussian-blur", xlabel="network calls", ylabel="seconds", ylim=0)
    for axes in figure.axes:
        axes.legend()
    figure.savefig(Path(__file__).parents[1] / "docs/figures/paper.png", dpi=80)
