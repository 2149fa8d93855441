"""Undersampled k-space and its reference, from an image or from a fully sampled scan."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ddfire_med.errors import InputError, naming, reading
from ddfire_med.evaluation import sampling, simulate
from ddfire_med.io.atomic import atomic, refuse_to_replace
from ddfire_med.io.destination import result_name
from ddfire_med.io.hints import Hints
from ddfire_med.io.images.opening import is_image, read_slices
from ddfire_med.io.limits import MAX_COILS
from ddfire_med.io.mri.kspace import KSpace, Plane, is_fully_sampled
from ddfire_med.io.mri.kspace import sampling as sampled
from ddfire_med.io.mri.raw_writers import write_bart, write_fastmri
from ddfire_med.io.readers import open_scan
from ddfire_operators import NonuniformFourier
from ddfire_operators.batch import centre
from ddfire_operators.mri.fourier import ifft

TRAJECTORIES = ("radial", "spiral")


@dataclass(frozen=True, kw_only=True)
class MRISimulation:
    """`noise` is a share of each image's 99th percentile. By default an image gets 1%, raw data none."""

    sampling: str = "equispaced"
    acceleration: float = 4.0
    central: int | None = None
    coils: int = 8
    noise: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if not (1 <= self.acceleration <= 1000 and 1 <= self.coils <= MAX_COILS):
            raise InputError(f"acceleration must be from 1 to 1000, and coils from 1 to {MAX_COILS}")
        if not all(0 <= value < np.inf for value in (self.central or 0, self.noise or 0, self.seed)):
            raise InputError("central, noise and seed must not be negative")

    def run(self, source: Path, folder: Path, overwrite: bool = False) -> Path:
        """Writes `NAME.h5`, or BART's `NAME.cfl` and `NAME.traj.cfl`, and `NAME.reference.npy`."""
        name = result_name(source)
        suffixes = [".cfl", ".traj.cfl", ".hdr", ".traj.hdr"] if self.sampling in TRAJECTORIES else [".h5"]
        paths = [folder / f"{name}{suffix}" for suffix in (".reference.npy", *suffixes)]
        with naming(source), ExitStack() as files:
            with reading():
                from_image = source.is_dir() or is_image(source)
                scan = self._from_image(source) if from_image else files.enter_context(_fully_sampled(source))
            noise = 0.01 * from_image if self.noise is None else self.noise
            refuse_to_replace(paths, [source], overwrite)
            folder.mkdir(parents=True, exist_ok=True)
            with atomic(*paths) as (reference, *drafts):
                np.save(reference, self._write(scan, noise, drafts))
        return paths[1]

    def _from_image(self, source: Path) -> KSpace:
        volume = read_slices(source)
        images = volume.image - min(volume.image.min(), 0)

        def read(index: int) -> Plane:
            return Plane(simulate.multicoil_kspace(images[index, None], self.coils, 0, self.seed + index)[0])

        size = images.shape[1:]
        return KSpace(
            format="", read=read, coils=self.coils, grid=size, shape=images.shape, voxel_mm=volume.voxel_mm
        )

    def _write(self, scan: KSpace, noise: float, drafts: list[Path]) -> np.ndarray:
        """Returns the reference: the root sum of squares, before undersampling and added noise."""
        pattern, on_grid = self._pattern(scan.grid), self.sampling not in TRAJECTORIES
        fourier = None if on_grid else NonuniformFourier(torch.from_numpy(pattern), scan.grid)
        size = scan.image_size if on_grid else scan.grid
        reference = np.zeros((len(scan), *size), np.float32)

        def slices() -> Iterator[np.ndarray]:
            for index in range(len(scan)):
                samples = scan.read(index).samples
                images = ifft(torch.from_numpy(samples))
                reference[index] = images.abs().double().norm(dim=0)[tuple(map(centre, scan.grid, size))]
                sigma = noise * np.percentile(reference[index], 99)
                if fourier is None:
                    yield simulate.with_noise(samples, sigma, [self.seed, index]) * (
                        pattern & sampled(samples)
                    )
                else:
                    samples = simulate.with_noise(fourier(images[None])[0].numpy(), sigma, [self.seed, index])
                    yield np.moveaxis(samples, 0, -1)[None]

        if on_grid:
            write_fastmri(drafts[0], slices(), size, scan.voxel_mm)
        else:
            write_bart(drafts[0], slices())
            write_bart(drafts[1], [np.pad(np.moveaxis(pattern * size, -1, 0), [(0, 1), (0, 0), (0, 0)])])
        return reference

    def _pattern(self, size: tuple[int, int]) -> np.ndarray:
        central = (
            max(round(size[1] * min(0.1, 0.32 / self.acceleration)), 8)
            if self.central is None
            else self.central
        )
        match self.sampling:
            case "equispaced":
                return sampling.equispaced_lines(size[1], self.acceleration, central)
            case "random":
                return sampling.random_lines(size[1], self.acceleration, central, self.seed)
            case "poisson":
                return sampling.poisson_disc(
                    size, self.acceleration, self.central or min(24, *size), self.seed
                )
            case "radial":
                return sampling.radial(max(size), self.acceleration)
            case "spiral":
                return sampling.spiral(max(size), self.acceleration, self.central or 24)
        raise InputError(f"there is no sampling {self.sampling!r}")


@contextmanager
def _fully_sampled(source: Path) -> Iterator[KSpace]:
    with open_scan(source, Hints()) as scan:
        if not isinstance(scan, KSpace) or scan.across or scan.read(0).trajectory is not None:
            raise InputError("only 2D Cartesian MRI raw data can be undersampled")
        if not is_fully_sampled(scan):
            raise InputError("it is already undersampled, so it gives no reference")
        yield scan
