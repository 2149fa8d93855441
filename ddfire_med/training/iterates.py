"""What a prior really sees inside `fire`: aliasing, streaks and its own earlier mistakes."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from ddfire_med.priors import Description, TrainedPrior
from ddfire_med.priors.flips import Flipping
from ddfire_med.priors.precision import fastest_dtype
from ddfire_med.solvers import FIRE
from ddfire_med.training.crops import Crops
from ddfire_med.training.objective import Examples
from ddfire_med.training.rehearsal import random_scan

SLICES = 2  # in each scan
ENDING_WEIGHT = 2.0  # how much likelier the last call is to be drawn than the first


def rehearse(
    network: nn.Module, description: Description, crops: Crops, count: int, generator: torch.Generator
) -> Examples:
    """`count` of the prior's inputs, in random order, from solving random scans with the network as it is."""
    rng = np.random.default_rng(int(torch.randint(2**31, (), generator=generator)))
    prior = Flipping(_as_prior(network, description))
    seen: list[Examples] = []
    weights: list[float] = []

    def watched(noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
        seen.append(Examples(_parts(truth), _parts(noisy), sigma.expand(len(noisy), 1, 1, 1)))
        return prior(noisy, sigma)

    while len(weights) < 1.5 * count:
        problem, truth = random_scan(crops.draw(SLICES, generator), rng)
        calls, quiet, end = (
            int(rng.choice([8, 10, 16, 25])),
            rng.uniform(0.1, 0.4),
            2 ** rng.uniform(-0.7, 0.7),
        )
        solver = FIRE(nfe=calls, quiet=quiet, end_factor=end, flips=False, cg_iterations=8)
        solver(problem, watched, int(rng.integers(2**31)))
        weights += np.linspace(1, ENDING_WEIGHT, calls).repeat(SLICES).tolist()
    drawn = torch.multinomial(torch.tensor(weights), count, generator=generator)
    drawn = drawn[torch.randperm(count, generator=generator)]
    clean, noisy, sigma = (torch.cat(each)[drawn] for each in zip(*seen, strict=True))
    turned = (torch.arange(count, device=clean.device) % 2 == 1).view(-1, 1, 1, 1)
    return Examples(clean.where(turned, clean.mT), noisy.where(turned, noisy.mT), sigma)


def reconstruction_error(network: nn.Module, description: Description, crops: Crops) -> float:
    """The geometric mean of `fire`'s root mean square error, on the same few scans each time."""
    rng, generator, prior = (
        np.random.default_rng(0),
        torch.Generator().manual_seed(0),
        _as_prior(network, description),
    )
    scans = (random_scan(crops.draw(SLICES, generator), rng) for _ in range(6))
    errors = [_parts(FIRE(nfe=10)(problem, prior) - truth).square().mean() for problem, truth in scans]
    return float(torch.stack(errors).log().mean().div(2).exp())


def _as_prior(network: nn.Module, description: Description) -> TrainedPrior:
    fast = deepcopy(network).to(fastest_dtype(next(network.parameters()).device))
    return TrainedPrior(fast, description, "", "")


def _parts(x: Tensor) -> Tensor:
    return torch.cat([x.real, x.imag], dim=1) if x.is_complex() else x
