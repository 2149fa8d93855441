"""Writes k-space one slice at a time, in formats that the readers take."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import h5py
import numpy as np


def write_fastmri(
    path: Path, slices: Iterable[np.ndarray], crop: Sequence[int], voxel_mm: Sequence[float] | None
) -> None:
    """Each slice is (coils, readout, phase). `voxel_mm` is in the order of a result's axes."""
    with h5py.File(path, "w") as file:
        for index, samples in enumerate(slices):
            if not index:
                shape = samples.shape
                options = {"maxshape": (None, *shape), "chunks": (1, 1, *shape[1:]), "compression": "gzip"}
                kspace = file.create_dataset("kspace", (0, *shape), "c8", compression_opts=1, **options)
            kspace.resize(index + 1, axis=0)
            kspace[index] = samples
        depth, row, column = voxel_mm or (0, 0, 0)

        def space(name: str, rows: int, columns: int) -> str:
            matrix = f"<x>{rows}</x><y>{columns}</y><z>1</z>"
            field = f"<x>{rows * row}</x><y>{columns * column}</y><z>{depth}</z>"
            return (
                f"<{name}><matrixSize>{matrix}</matrixSize><fieldOfView_mm>{field}</fieldOfView_mm></{name}>"
            )

        file["ismrmrd_header"] = (
            '<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD"><encoding>'
            f"{space('encodedSpace', *shape[1:])}{space('reconSpace', *crop)}"
            "<trajectory>cartesian</trajectory></encoding></ismrmrdHeader>"
        )


def write_bart(path: Path, slices: Iterable[np.ndarray]) -> None:
    """Each slice has BART's first axes, and the slices go along its axis 13. Also writes the `.hdr`."""
    count = 0
    with path.open("wb") as file:
        for values in slices:
            file.write(values.astype(np.complex64).tobytes("F"))
            count += 1
    sizes = [*values.shape, *[1] * (13 - values.ndim), count]
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, sizes))}\n")
