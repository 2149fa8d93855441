"""MRI raw data as every reader hands it over: a sequence of 2D problems, read one at a time."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_coils, check_size, finite


@dataclass(frozen=True, eq=False)
class Plane:
    """What was measured of one 2D image.

    `samples` is (coils, rows, columns), centred and zero where unsampled. With a `trajectory`,
    (samples, readouts, 2) in cycles per pixel, it is (coils, samples, readouts).
    """

    samples: np.ndarray
    trajectory: np.ndarray | None = None
    averages: np.ndarray | None = None
    """How many measurements each sample is the mean of, (rows, columns)."""
    maps: np.ndarray | None = None
    calibrations: Callable[[], Iterable[np.ndarray]] | None = None
    """Arrays like `samples` that may give coil maps, the best first. By default, `samples` itself."""


def sampling(samples: np.ndarray) -> np.ndarray:
    """Where a plane was measured. Zero padding was not, but a stray zero within a measured line was."""
    nonzero = np.asarray(samples.any(0))
    lines = np.outer(nonzero.any(1), nonzero.any(0))
    return lines if nonzero.sum() >= 0.98 * lines.sum() else nonzero


@dataclass(frozen=True, eq=False, kw_only=True)
class KSpace:
    """A scan. Each plane encodes an image of size `grid`, whose centre is kept.

    Each of `volumes`, labelled by contrast, repetition and so on, has `shape`: (slices, readout, phase).
    Planes are stacked along its axis `across`, which is the readout for 3D Cartesian data.
    """

    modality: ClassVar[str] = "mri"
    format: str
    read: Callable[[int], Plane]
    coils: int
    grid: tuple[int, int]
    shape: tuple[int, int, int]
    across: int = 0
    volumes: Sequence[Mapping[str, int]] = ({},)
    voxel_mm: tuple[float, float, float] | None = None
    affine: np.ndarray | None = None
    noise_covariance: np.ndarray | None = None
    """`E[n n']` between coils in one sample, if the scan measured it."""

    def __post_init__(self) -> None:
        check_coils(self.coils)
        check_size(len(self.volumes) * self.shape[self.across], self.grid, (self.coils, *self.grid))

    def __len__(self) -> int:
        return len(self.volumes) * self.shape[self.across]

    @property
    def image_size(self) -> tuple[int, int]:
        """The part of a plane that is kept."""
        return self.shape[1 - self.across], self.shape[2]

    def check(self) -> None:
        """Read everything, so that a fault is found before the work and not after it."""
        if not sum(finite(self.read(index).samples, index).any() for index in range(len(self))):
            raise InputError("k-space is empty: every sample is zero or masked out")


def is_fully_sampled(scan: KSpace) -> bool:
    """Whether its middle plane is Cartesian, with no gap inside the part of k-space that it covers."""
    plane = scan.read(len(scan) // 2)
    if plane.trajectory is not None or not (mask := sampling(plane.samples)).any():
        return False
    return bool(mask[np.ix_(*(np.arange(i.min(), i.max() + 1) for i in mask.nonzero()))].all())
