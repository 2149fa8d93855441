"""Runs a solver over the batches of a plan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ddfire_med.errors import SolverError
from ddfire_med.io.volume import Volume
from ddfire_med.prepare import Batch, Plan
from ddfire_med.priors import Prior
from ddfire_med.priors.volumes import Slicewise
from ddfire_med.solvers import Noise, Solver
from ddfire_med.trust import deviation, residuals


class Preview(NamedTuple):
    """One plane. The residual is the data's misfit, brought back to the image by the classical method."""

    classical: np.ndarray
    ours: np.ndarray
    residual: np.ndarray
    pixel_mm: np.ndarray
    unit: str


@dataclass(eq=False, kw_only=True)
class Solving:
    """Fills the plan's volume and those of the `parts`: `phase`, `std`, and `sample1` onwards."""

    plan: Plan
    planes: int
    across: int
    solver: Solver
    prior: Prior | None
    seed: int
    device: torch.device
    advance: Callable[[float], object]
    """Is told of progress, in planes."""
    parts: Mapping[str, Volume]
    draws: int = 1
    wants_preview: bool = False

    def __post_init__(self) -> None:
        self.noise_sigma, self.residual, self.line_residual = np.zeros((3, self.planes))
        self.preview: Preview | None = None
        self._done = np.zeros(self.planes, bool)

    def run(self, batch_size: int | None) -> None:
        """Where a GPU runs out of memory, what is left is solved in batches of half the size."""
        # Freeing one large block makes glibc reuse blocks up to that size, and not fetch fresh pages from
        # the kernel for every temporary. That is a fifth of the time on a CPU.
        torch.empty(31 << 20, dtype=torch.uint8)
        while True:
            self._tried = batch_size or 32
            try:
                with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                    return self._solve_rest(batch_size)
            except torch.OutOfMemoryError as error:
                if self._tried == 1:
                    raise SolverError(
                        "the GPU ran out of memory on the smallest batch; try --device cpu"
                    ) from error
            batch_size = self._tried // 2

    def _solve_rest(self, batch_size: int | None) -> None:
        for batch in self.plan.batches(self.device, batch_size):
            self._tried = min(self._tried, len(batch.problem.y))
            if not self._done[batch.slices].all():
                self._solve(batch)

    def _solve(self, batch: Batch) -> None:
        def counted(noisy: Tensor, sigma: Tensor) -> tuple[Tensor, Tensor]:
            assert self.prior is not None
            self.advance(len(batch.slices) / (self.draws * self.solver.network_calls))
            return self.prior(noisy, sigma)

        def draw(number: int) -> Tensor:
            prior = None if self.prior is None else Slicewise(counted, self.plan.neighbours)
            noise = Noise(self.seed, batch.samples or batch.slices, self.device, number)
            return self.solver(batch.problem, prior, noise)

        drawn = list(map(draw, range(self.draws)))
        x, problem = drawn[0] if self.draws == 1 else torch.stack(drawn).mean(0), batch.problem.gaussian
        image = batch.to_image(x)
        found = {"phase": image.angle()} if "phase" in self.parts else {}
        if self.draws > 1:
            samples = torch.stack([_magnitude(batch.to_image(each)) for each in drawn])
            found |= {"std": deviation(samples)} | {f"sample{n}": each for n, each in enumerate(samples, 1)}
            image = samples[0].where((samples == samples[0]).all(0), samples.mean(0))
        self._store(self.plan.volume, batch, image)
        for name, volume in self.parts.items():
            self._store(volume, batch, found[name])
        overall, worst = residuals(problem, x)
        self.residual[batch.slices] = batch.by_slice(overall)
        if self.plan.task == "mri":
            self.line_residual[batch.slices] = batch.by_slice(worst)
        self.noise_sigma[batch.slices] = batch.by_slice(batch.noise_sigma)

        middle = (self.planes if batch.store else self.plan.volume.planes(self.across).shape[1]) // 2
        # The first batch stands in, in case the middle plane is never solved.
        if self.wants_preview and (self.preview is None or middle in batch.slices):
            A, at = problem.operator, int(np.abs(np.subtract(batch.slices, middle)).argmin())
            classical, left = (A.direct_inverse(y) for y in (problem.y, problem.y - A(x)))
            residual = batch.to_image(left) - batch.to_image(0 * left)
            planes = [_shown(each[at]).copy() for each in (batch.to_image(classical), image, residual)]
            pixel_mm = np.delete(self.plan.volume.voxel_mm or (1, 1, 1), self.across)
            self.preview = Preview(planes[0], planes[1], planes[2], pixel_mm, self.plan.volume.unit)
        self._done[batch.slices] = True
        if self.prior is None:
            self.advance(len(batch.slices))

    def _store(self, volume: Volume, batch: Batch, images: Tensor) -> None:
        if batch.store:
            batch.store(volume.image, _shown(images))
        else:
            volume.fill(batch.slices, _shown(images), self.across)


def _magnitude(image: Tensor) -> Tensor:
    return image.abs() if image.is_complex() else image


def _shown(image: Tensor) -> np.ndarray:
    return _magnitude(image).cpu().numpy()
