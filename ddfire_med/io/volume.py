"""Images with their place in the world."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

LPS = np.diag([-1.0, -1, 1, 1])  # takes DICOM's coordinates to NIfTI's, and back


@dataclass(frozen=True, eq=False)
class Volume:
    """`image` is float32, (slices, rows, columns), with an axis in front if there are several volumes.

    `voxel_mm` is in the same order, and None if the scan does not say. `affine` takes (column, row,
    slice) to millimetres, and is None if the scan gives no orientation or its slices are unevenly spaced.
    """

    image: np.ndarray
    unit: str
    voxel_mm: tuple[float, float, float] | None = None
    affine: np.ndarray | None = None
    modality: str | None = None
    slice_affines: np.ndarray | None = None
    """For unevenly spaced slices, each one's own affine, in which it is slice 0."""
    padding: float | None = None
    """The value of pixels that lie outside the scan."""
    header: Any = field(default=None, repr=False)
    """What the format that the image was read from wants to pass on to its own writer."""

    def planes(self, across: int) -> np.ndarray:
        """A view, (volumes, planes, rows, columns), of the 2D images along one axis of each volume."""
        return np.moveaxis(self.image.reshape(-1, *self.image.shape[-3:]), 1 + across, 1)

    def fill(self, planes: list[int], images: np.ndarray, across: int) -> None:
        """Store 2D images. They are numbered along the axis `across` of a volume, then volume by volume."""
        stacks = self.planes(across)
        stacks[np.divmod(planes, stacks.shape[1])] = images

    def blank(self, factors: tuple[int, ...] = (1, 1, 1)) -> Self:
        """Zeros over the same extent, with each voxel split by these factors of slices, rows and columns."""
        steps = 1 / np.array(factors[::-1])
        finer = np.diag([*steps, 1])
        finer[:3, 3] = (steps - 1) / 2
        shape = (*self.image.shape[:-3], *np.multiply(self.image.shape[-3:], factors))
        return replace(
            self,
            image=np.zeros(shape, np.float32),
            voxel_mm=self.voxel_mm and tuple(np.divide(self.voxel_mm, factors).tolist()),
            affine=None if self.affine is None else self.affine @ finer,
            slice_affines=None if self.slice_affines is None else self.slice_affines @ finer,
        )
