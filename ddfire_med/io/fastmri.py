"""fastMRI's HDF5 files: one coil or many, training or test."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import h5py
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.scan import MAX_SLICE_SAMPLES, KSpace


@contextmanager
def open_fastmri(path: Path) -> Iterator[KSpace]:
    """The file stays open, read-only, and k-space is read one slice at a time."""
    with h5py.File(path, "r") as file:
        kspace = file.get("kspace")
        if not isinstance(kspace, h5py.Dataset) or kspace.shape is None:
            raise InputError(
                f"an HDF5 file with no 'kspace' array, so not fastMRI; it holds {list(file)[:8]}"
            )
        _require_sources(kspace, path)
        header = _small(file, "ismrmrd_header")
        crop, voxel_mm = (None, None) if header is None else _parse_header(header.item())
        mask = _small(file, "mask")
        yield KSpace(kspace, mask, crop, voxel_mm)


def _small(file: h5py.File, name: str) -> np.ndarray | None:
    """An optional dataset that is read whole."""
    if name not in file:
        return None
    if not isinstance(file[name], h5py.Dataset) or not 0 < (file[name].size or 0) <= MAX_SLICE_SAMPLES:
        raise InputError(f"'{name}' is empty, too large or not an array")
    return np.asarray(file[name][()])


def _require_sources(dataset: h5py.Dataset, path: Path) -> None:
    """HDF5 reads the missing parts of a virtual dataset as zeros, which would pass for unsampled lines."""
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        if not (path.parent / source.file_name).exists():
            raise InputError(f"its k-space is stored in {source.file_name}, which is missing")


def _parse_header(text: Any) -> tuple[tuple[int, int], tuple[float, float, float] | None]:
    """The size to crop to, and the spacing of slices, rows and columns."""
    try:
        header = ElementTree.fromstring(text)
    except (ElementTree.ParseError, TypeError) as error:
        raise InputError(f"its ismrmrd_header is not valid XML: {error}") from error

    def numbers(space: str, quantity: str) -> np.ndarray:
        found = [header.findtext(f"{{*}}encoding/{{*}}{space}/{{*}}{quantity}/{{*}}{axis}") for axis in "xyz"]
        return np.array(found, float)  # what is missing becomes NaN

    trajectory = header.findtext("{*}encoding/{*}trajectory", "cartesian").strip()
    if trajectory.lower() != "cartesian":
        raise InputError(f"its trajectory is {trajectory!r}, but a fastMRI file must be Cartesian")
    rows, columns, _ = numbers("reconSpace", "matrixSize")
    if not (1 <= rows < np.inf and 1 <= columns < np.inf):
        raise InputError("its ismrmrd_header gives no valid reconSpace matrixSize")
    with np.errstate(all="ignore"):
        row_mm, column_mm, slice_mm = numbers("encodedSpace", "fieldOfView_mm") / numbers(
            "encodedSpace", "matrixSize"
        )
    voxel_mm = (float(slice_mm), float(row_mm), float(column_mm))
    return (int(rows), int(columns)), voxel_mm if all(0 < mm < np.inf for mm in voxel_mm) else None
