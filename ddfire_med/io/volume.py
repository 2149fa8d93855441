"""A reconstructed volume, and the formats that it is written in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np


@dataclass(frozen=True, eq=False)
class Volume:
    """`image` is float32, (slices, rows, columns), with an axis in front if there are several volumes.

    `voxel_mm` is in the same order, and None if the scan does not say. `affine` takes (column, row,
    slice) to millimetres, and is None if the scan gives no orientation.
    """

    image: np.ndarray
    unit: str
    voxel_mm: tuple[float, float, float] | None = None
    affine: np.ndarray | None = None

    def fill(self, planes: list[int], images: np.ndarray, across: int) -> None:
        """Store 2D images. They are numbered along the axis `across` of a volume, then volume by volume."""
        stacks = np.moveaxis(self.image.reshape(-1, *self.image.shape[-3:]), 1 + across, 1)
        stacks[np.divmod(planes, stacks.shape[1])] = images


def write_npy(volume: Volume, path: Path) -> None:
    np.save(path, volume.image, allow_pickle=False)


def write_nifti(volume: Volume, path: Path) -> None:
    """Axes are (columns, rows, slices, volumes). Without an affine the form codes stay 0, 'unknown'."""
    image = nibabel.Nifti1Image(volume.image.T, None)
    image.header["descrip"] = f"ddfire-med; research use only; {volume.unit}"
    if volume.voxel_mm is not None:
        image.header.set_zooms((*volume.voxel_mm[::-1], 1.0)[: volume.image.ndim])
        image.header.set_xyzt_units("mm")
    if volume.affine is not None:
        image.set_qform(volume.affine, "scanner")
        image.set_sform(volume.affine, "scanner")
    nibabel.save(image, path)


FORMATS: dict[str, tuple[str, Callable[[Volume, Path], None]]] = {
    "nifti": (".nii.gz", write_nifti),
    "npy": (".npy", write_npy),
}
