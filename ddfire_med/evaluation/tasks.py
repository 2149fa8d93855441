"""The paper's natural-image tasks, and two of ours. Images are (batch, 3, rows, columns), from -1 to 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ddfire_med.likelihoods import Magnitude, PoissonEmission, Quantised, Shifted
from ddfire_med.problem import Problem
from ddfire_med.solvers import Noise
from ddfire_operators import (
    CodedDiffraction,
    Convolution,
    Diagonal,
    LinearOperator,
    OversampledFourier,
    Separable,
)
from ddfire_operators.batch import centre
from ddfire_operators.images import bicubic, gaussian_blur

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Task:
    """`y = A x + noise`. The operator is made from the images' shape and a seed."""

    operator: Callable[[Shape, int], LinearOperator]
    noise: float = 0.05

    def measure(self, x: Tensor, seed: int = 0) -> Problem:
        A = self.operator(tuple(x.shape[1:]), seed).to(x.device)
        # Its streams are not those of any slice that a solver will ask for.
        return self._corrupt(A, A(x), Noise(seed, range(2**32, 2**32 + len(x)), x.device), seed)

    def _corrupt(self, A: LinearOperator, z: Tensor, noise: Noise, seed: int) -> Problem:
        seen = A.weights if isinstance(A, Diagonal) else 1
        return Problem(A, z + self.noise * seen * noise.like(z), self.noise)


class PhaseRetrieval(Task):
    """`y^2 = |z|^2 + noise * |z| * N(0, 1)`, for images from 0 to 255."""

    def _corrupt(self, A: LinearOperator, z: Tensor, noise: Noise, seed: int) -> Problem:
        offset, alpha = A(torch.ones(1, *A.image_shape, device=A.device)), self.noise / 127.5
        magnitude = (z + offset).abs()
        intensity = magnitude * (magnitude + alpha * noise.like(magnitude))
        # With the floor that Rician noise of `alpha / 2` would add, it has that noise's mean and variance.
        y = (intensity + alpha**2 / 2).clamp(min=0).sqrt()
        return Problem(A, y, alpha / 2, Shifted(Magnitude(), offset))


class Counting(Task):
    """Photon counts, whose deviation in a white pixel is `noise`."""

    def _corrupt(self, A: LinearOperator, z: Tensor, noise: Noise, seed: int) -> Problem:
        half = 2 / self.noise**2
        counts = torch.poisson(half * (z + 1).clamp(min=0), torch.Generator(z.device).manual_seed(seed))
        return Problem(A, counts, 0, PoissonEmission(half, half))


class Quantising(Task):
    """Two bits a channel, after the noise."""

    def _corrupt(self, A: LinearOperator, z: Tensor, noise: Noise, seed: int) -> Problem:
        levels = Quantised.uniform(2, -1, 1)
        return Problem(A, levels.quantise(z + self.noise * noise.like(z)), self.noise, levels)


def camera_shake(size: int, intensity: float, seed: int) -> Tensor:
    """The kernel of a random path about its centre of mass. It is straight at `intensity` 0 and wild at 1."""
    rng = np.random.default_rng(seed)
    turns = np.repeat(rng.normal(0, 1.6 * intensity, 10), 100) / 100
    speed = np.repeat(rng.uniform(1 - intensity, 1, 10), 100)
    path = (speed * np.exp(1j * (rng.uniform(0, 2 * np.pi) + turns.cumsum()))).cumsum()
    path -= path.mean()
    path *= rng.uniform(0.4, 0.9) * (size // 2) / np.abs(path).max()
    offsets = np.arange(size) - size // 2
    rows, columns = (np.exp(-((offsets - part[:, None]) ** 2)) for part in (path.real, path.imag))
    kernel = rows.T @ columns
    return torch.from_numpy(kernel / kernel.sum()).float()


def _identity(shape: Shape, seed: int) -> LinearOperator:
    return Diagonal(torch.ones(1, *shape))


def _box(shape: Shape, seed: int) -> LinearOperator:
    mask = torch.ones(1, *shape)
    mask[..., centre(shape[1], shape[1] // 2), centre(shape[2], shape[2] // 2)] = 0
    return Diagonal(mask)


def _scattered(shape: Shape, seed: int) -> LinearOperator:
    kept = torch.rand(1, 1, *shape[1:], generator=torch.Generator().manual_seed(seed)) < 0.3
    return Diagonal(kept.float().expand(1, *shape))


def _separable(matrix: Callable[[int], Tensor]) -> Callable[[Shape, int], LinearOperator]:
    return lambda shape, seed: Separable(matrix(shape[1]), matrix(shape[2]), shape[0])


TASKS = {
    "denoise": Task(_identity),
    "box-inpaint": Task(_box),
    "random-inpaint": Task(_scattered),
    "gaussian-blur": Task(_separable(lambda n: gaussian_blur(n, 3))),
    "narrow-blur": Task(_separable(lambda n: gaussian_blur(n, 3**0.5))),
    "motion-blur": Task(lambda shape, seed: Convolution(camera_shake(61, 0.5, seed), shape, mirrored=True)),
    "superresolve": Task(_separable(lambda n: bicubic(n // 4, 4))),
    "poisson": Counting(_identity, 0.4),
    "dequantise": Quantising(_identity),
    "osf": PhaseRetrieval(lambda shape, seed: OversampledFourier(shape), 8),
    "cdp": PhaseRetrieval(lambda shape, seed: CodedDiffraction(shape, 4, seed), 45),
}
