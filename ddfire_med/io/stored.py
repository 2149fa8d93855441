"""Arrays in `.npy`, BART, HDF5 and MATLAB files. Where the format allows, they stay on disk."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, Protocol

import h5py
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_held

FORMATS = {"npy": "NumPy array", "bart": "BART", "hdf5": "HDF5 array", "matlab": "MATLAB array"}


class Stored(Protocol):
    """What is needed of an array: NumPy's basic indexing, which reads only what it selects."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, index: Any, /) -> Any: ...


class Mapped:
    """Maps its file anew for each read, so that what was read does not stay in the process's memory."""

    def __init__(self, memory_map: Callable[[], np.ndarray]) -> None:
        self._map, self.shape, self.dtype = memory_map, memory_map().shape, memory_map().dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.array(self._map()[index])


class Dataset:
    """An HDF5 array. MATLAB reverses its axes, and it and ISMRMRD store complex numbers as named pairs."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self._paired = dataset, dataset.dtype.names == ("real", "imag")
        self._order = -1 if "MATLAB_class" in dataset.attrs else 1
        self.shape: tuple[int, ...] = dataset.shape[:: self._order]
        self.dtype: np.dtype[Any] = np.dtype("c8") if self._paired else dataset.dtype
        # HDF5 reads the missing parts of a virtual dataset as zeros, which would pass for unsampled lines.
        for source in dataset.virtual_sources() if dataset.is_virtual else ():
            if not (Path(dataset.file.filename).parent / source.file_name).exists():
                raise InputError(f"its data is stored in {source.file_name}, which is missing")

    def __getitem__(self, index: Any) -> np.ndarray:
        if self._order == 1:
            values = np.asarray(self._dataset[index])
        else:
            values = np.asarray(self._dataset[index[::-1] if isinstance(index, tuple) else (..., index)]).T
        return values["real"] + 1j * values["imag"] if self._paired else values


def whole(array: Stored) -> np.ndarray:
    check_held(array.shape)
    return np.asarray(array[(slice(None),) * len(array.shape)])


def kind_of(path: Path) -> str | None:
    """`npy`, `bart`, `hdf5` or `matlab`, by content. A BART pair goes by either file or their shared name."""
    if bart_header(path).is_file() and (path.suffix in (".cfl", ".hdr") or not path.exists()):
        return "bart"
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError("the file is empty")
    if path.suffix == ".cfl":
        raise InputError(f"its BART header {bart_header(path).name} is missing")
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        return "npy"
    return "hdf5" if h5py.is_hdf5(path) else "matlab" if start.startswith(b"MATLAB") else None


@contextmanager
def open_arrays(path: Path) -> Iterator[Mapping[str, Stored]]:
    """The arrays in a file, by name. Formats that hold one call it ''."""
    match kind_of(path):
        case "npy":
            try:
                array = Mapped(lambda: np.load(path, mmap_mode="r", allow_pickle=False))
            except (ValueError, SyntaxError, TokenError) as error:
                raise InputError(f"a truncated or damaged .npy file: {error}") from error
            yield {"": array}
        case "bart":
            yield {"": _bart(bart_header(path))}
        case "hdf5":
            with h5py.File(path, "r") as file:
                names: list[str] = []
                file.visit(names.append)
                found = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
                yield {name: Dataset(dataset) for name, dataset in found.items() if dataset.shape is not None}
        case "matlab":
            yield _matlab(path)
        case _:
            raise InputError("not a .npy, BART, HDF5 or MATLAB file")


def _matlab(path: Path) -> dict[str, np.ndarray]:
    """Files before version 7.3, which are not HDF5 and can only be read whole."""
    from scipy.io import loadmat, whosmat

    try:
        for _, shape, _ in whosmat(path):
            check_held(shape)
        return {name: value for name, value in loadmat(path).items() if isinstance(value, np.ndarray)}
    except Exception as error:  # SciPy raises all kinds
        raise InputError(f"cannot be read as a MATLAB file: {error}") from error


def bart_header(path: Path) -> Path:
    return path.with_suffix(".hdr") if path.suffix in (".cfl", ".hdr") else Path(f"{path}.hdr")


def _bart(header: Path) -> Mapped:
    """All 16 axes, of which the header may list fewer."""
    sizes = header.read_text("utf-8-sig").partition("# Dimensions")[2].strip().partition("\n")[0].split()
    if not (0 < len(sizes) <= 16 and all(size.isdecimal() and int(size) for size in sizes)):
        raise InputError(f"{header.name} is not a BART header: it lists no valid dimensions")
    shape, data = (*map(int, sizes), *[1] * (16 - len(sizes))), header.with_suffix(".cfl")
    if (size := data.stat().st_size) != 8 * math.prod(shape):
        raise InputError(
            f"{data.name} is truncated or overlong: {size:,} bytes for {' x '.join(sizes)} values"
        )
    return Mapped(lambda: np.memmap(data, np.complex64, "r", shape=shape, order="F"))
