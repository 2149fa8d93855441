"""One plugin of each kind. The fields of each are its command-line flags."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ddfire_med import Prior, PriorPlugin, Problem, Reader, Solver
from ddfire_med.solvers import Noise


@dataclass(frozen=True)
class Landweber(Solver):
    """Gradient descent on the misfit."""

    steps: int = 20

    def solve(self, problem: Problem, prior: Prior, noise: Noise) -> Tensor:
        A, x = problem.operator, problem.direct_inverse()
        for _ in range(self.steps):
            x = x + A.adjoint(problem.y - A(x)) / problem.squared_norm
        return x


@dataclass(frozen=True)
class Smooth(PriorPlugin):
    """A Gaussian prior under which neighbouring pixels differ by about `roughness`."""

    roughness: float = 0.1

    def load(self, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
        def denoise(noisy: Tensor, sigma: Tensor) -> Tensor:
            rows, columns = (2 * torch.pi * torch.fft.fftfreq(n, device=device) for n in noisy.shape[-2:])
            gains = 1 / (1 + (sigma / self.roughness) ** 2 * (rows[:, None] ** 2 + columns**2))
            estimate = torch.fft.ifft2(gains * torch.fft.fft2(noisy))
            return estimate if noisy.is_complex() else estimate.real

        return denoise


@dataclass(frozen=True)
class Npz(Reader):
    """K-space in a NumPy archive, with the coils last."""

    member: str = "kspace"

    def recognises(self, path: Path) -> bool:
        return path.suffix == ".npz"

    def read(self, path: Path) -> tuple[np.ndarray, dict[str, Any]]:
        with np.load(path) as archive:
            return archive[self.member], {"axes": "readout,phase,coil"}
