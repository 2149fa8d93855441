"""DDfire: DDIM with FIRE in place of the denoiser."""

import math
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.priors import Prior
from ddfire_med.problem import Problem
from ddfire_med.solvers.annealed import noised
from ddfire_med.solvers.base import TUNINGS, Tunings, option
from ddfire_med.solvers.fire import FIRE
from ddfire_med.solvers.noise import Noise
from ddfire_med.solvers.schedules import Run, decay, geometric, share_calls

_PAPER = {**FIRE.presets["published"], "nfe": 1000, "sigma_start": 157.0}


@dataclass(frozen=True, kw_only=True)
class DDfire(FIRE):
    """Draws a sample from the posterior. Another seed gives another sample."""

    sigma_end: float = option(0.01, "the last noise level", 1e-6, 1e6)
    quiet: float = option(0.0, "the share of each FIRE run, at its end, without renoising", 0, 1)
    levels: int = option(0, "DDIM levels; 0 takes half the network calls", 0, 100_000)
    delta: float = option(
        0.5, "the share of the levels, from the lowest, that get one FIRE iteration", 0, 0.99
    )
    eta: float = option(1.5, "fresh noise in each DDIM step: 0 is none, 1 is ancestral sampling", 0, 100)

    tunings = TUNINGS["ddfire"]
    presets: ClassVar[Tunings] = {
        **FIRE.presets,
        **{
            name: {**_PAPER, "levels": levels, "delta": delta}
            for name, (levels, delta) in {
                "ffhq-box-inpaint": (500, 0.2),
                "ffhq-gaussian-blur": (650, 0.6),
                "ffhq-motion-blur": (500, 0.2),
                "ffhq-superresolve": (500, 0.2),
                "imagenet-box-inpaint": (100, 0.5),
                "imagenet-gaussian-blur": (500, 0.2),
                "imagenet-motion-blur": (500, 0.2),
                "imagenet-superresolve": (650, 0.6),
            }.items()
        },
        "osf": {**_PAPER, "levels": 20, "delta": 0.0, "eta": 0.85},
        "cdp": {**_PAPER, "levels": 10, "delta": 0.0, "eta": 0.85},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.schedule()

    def bundled_prior(self, modality: str, task: str | None) -> str:
        return modality

    def schedule(self) -> tuple[list[float], list[int], float]:
        """The falling DDIM levels, the number of FIRE iterations at each, and `rho`."""
        sigmas = geometric(self.sigma_start, self.sigma_end, self.levels or (self.nfe + 1) // 2)
        if len(sigmas) == 1:
            return sigmas, [self.nfe], decay(self.sigma_start, self.sigma_end, self.nfe)
        try:
            return sigmas, *share_calls(sigmas, self.delta, self.nfe)
        except ValueError as error:
            raise InputError(f"nfe is {self.nfe}, but {error}") from error

    def once(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        sigmas, calls, rho = self.schedule()
        x = self.first_image(problem, sigmas[0], noise)
        for sigma, following, count in zip(sigmas, [*sigmas[1:], 0.0], calls, strict=True):
            estimate = self.iterate(problem, prior, noise, x, Run(sigma, rho, count))
            fresh = following * min(self.eta * math.sqrt(1 - (following / sigma) ** 2), 1)
            kept = math.sqrt(following**2 - fresh**2) / sigma
            x = noised(kept * x + (1 - kept) * estimate, fresh, noise)
        return x
