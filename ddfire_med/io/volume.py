"""A reconstructed volume, and the formats that it is written in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np


@dataclass(frozen=True, eq=False)
class Volume:
    """`image` is float32, (slices, rows, columns).

    `voxel_mm` is in the same order, and None if the scan does not say. `affine` takes (column, row,
    slice) to millimetres, and is None if the scan gives no orientation.
    """

    image: np.ndarray
    unit: str
    voxel_mm: tuple[float, float, float] | None = None
    affine: np.ndarray | None = None


def write_npy(volume: Volume, path: Path) -> None:
    np.save(path, volume.image, allow_pickle=False)


def write_nifti(volume: Volume, path: Path) -> None:
    """Axes are (columns, rows, slices). Without an affine both form codes stay 0, NIfTI's 'unknown'."""
    image = nibabel.Nifti1Image(volume.image.T, None)
    image.header["descrip"] = f"ddfire-med; research use only; {volume.unit}"
    if volume.voxel_mm is not None:
        image.header.set_zooms(volume.voxel_mm[::-1])
        image.header.set_xyzt_units("mm")
    if volume.affine is not None:
        image.set_qform(volume.affine, "aligned")
        image.set_sform(volume.affine, "aligned")
    nibabel.save(image, path)


FORMATS: dict[str, tuple[str, Callable[[Volume, Path], None]]] = {
    "nifti": (".nii.gz", write_nifti),
    "npy": (".npy", write_npy),
}
