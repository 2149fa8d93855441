"""Opens raw data. A file is recognised by its content and not by its suffix."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any
from zlib import error as ZipError

import numpy as np
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io import ismrmrd, twix
from ddfire_med.io.arrays import Arrays, read_arrays
from ddfire_med.io.geometry import describe
from ddfire_med.io.header import Header
from ddfire_med.io.images import is_image
from ddfire_med.io.kspace import KSpace
from ddfire_med.io.sinogram import Sinogram
from ddfire_med.io.stored import Stored, bart_header, kind_of, open_arrays, whole

Scan = KSpace | Sinogram
Source = str | PathLike[str] | np.ndarray | Tensor

_FORMATS = {"npy": "NumPy array", "bart": "BART", "hdf5": "HDF5 array", "matlab": "MATLAB array"}
_COMPANIONS = {
    "mask": ("mask",),
    "maps": ("maps", "sens", "smaps"),
    "trajectory": ("trajectory", "traj", "coord"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Hints:
    """What a plain array does not say of itself. `docs/mri.md` and `docs/ct.md` describe each."""

    mask: Source | None = None
    maps: Source | None = None
    trajectory: Source | None = None
    axes: str | Sequence[str] | None = None
    image_size: int | Sequence[int] | None = None
    variable: str | None = None
    geometry: str | PathLike[str] | Mapping[str, Any] | None = None

    def described(self) -> dict[str, Any]:
        """The hints that were given, for a record: files by name, and data in memory as 'given'."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        files = {name for name in given if name in (*_COMPANIONS, "geometry")}
        return given | {
            n: Path(given[n]).name if isinstance(given[n], str | PathLike) else "given" for n in files
        }

    def allow(self, kind: str, *names: str) -> None:
        if unused := [name for name, value in vars(self).items() if value is not None and name not in names]:
            raise InputError(f"{unused[0]} does not apply to {kind}")


def path_of(source: Source) -> Path | None:
    return None if isinstance(source, np.ndarray | Tensor) else Path(source)


@contextmanager
def open_scan(source: Source, hints: Hints, check: bool = True) -> Iterator[Scan]:
    """The scan in a file or an array. With `check`, it has been read from end to end for faults."""
    with ExitStack() as files:
        with reading():
            scan = _open(source, hints, files)
            if check:
                scan.check()
        yield scan


@contextmanager
def reading() -> Iterator[None]:
    """Turns what libraries raise for a damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"no such file: {Path(error.filename or '').name}") from error
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        RuntimeError,
        ZipError,
    ) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _open(source: Source, hints: Hints, files: ExitStack) -> Scan:
    path = path_of(source)
    if path and is_image(path):
        raise InputError("an image or a folder, not raw data; simulate makes raw data from an image")
    kind = kind_of(path) if path else "npy"
    if path and kind == "hdf5" and (groups := ismrmrd.datasets(path)):
        hints.allow("ISMRMRD files", "variable")
        return files.enter_context(ismrmrd.open_ismrmrd(path, _choose(groups, hints.variable, ["dataset"])))
    if path and kind is None and twix.is_twix(path):
        hints.allow("twix files")
        return twix.read_twix(path)
    if kind is None:
        raise InputError("neither ISMRMRD, fastMRI, twix, BART, .npy, MATLAB nor HDF5 raw data")

    arrays = _arrays(source, files)
    if kind == "npy" and (hints.geometry is not None or _is_sinogram(arrays[""], path)):
        hints.allow("a sinogram", "geometry")
        geometry = hints.geometry or (path or Path("array")).with_suffix(".geometry.json")
        return describe(arrays[""], geometry if isinstance(geometry, Mapping) else Path(geometry))
    hints.allow("k-space", *_COMPANIONS, "axes", "image_size", "variable")
    return read_arrays(_gather(_FORMATS[kind], arrays, path, hints, files))


def _is_sinogram(array: Stored, path: Path | None) -> bool:
    return path is not None and (array.dtype.kind != "c" or path.with_suffix(".geometry.json").exists())


def _gather(
    format: str, arrays: Mapping[str, Stored], path: Path | None, hints: Hints, files: ExitStack
) -> Arrays:
    """K-space with its mask, maps and trajectory, from the hints or else from its own file."""
    companions: dict[str, Any] = {}
    for role, names in _COMPANIONS.items():
        if (source := getattr(hints, role)) is not None:
            others = _arrays(source, files)
            companions[role] = others[_choose(list(others), None, names)]
        elif own := [name for name in names if name in arrays]:
            companions[role] = arrays[own[0]]
    if path and format == "BART" and "trajectory" not in companions:
        beside = bart_header(path).with_suffix(".traj.hdr")
        if beside.exists() or beside.with_suffix(".cfl").exists():
            companions["trajectory"] = _arrays(beside.with_suffix(".cfl"), files)[""]

    taken = {name for names in _COMPANIONS.values() for name in names}
    complex_ = [name for name, array in arrays.items() if array.dtype.kind == "c" and name not in taken]
    candidates = list(arrays) if hints.variable or {"kspace", ""} & {*arrays} else complex_
    header = Header(whole(arrays["ismrmrd_header"]).item()) if "ismrmrd_header" in arrays else None
    axes = hints.axes.replace(",", " ").lower().split() if isinstance(hints.axes, str) else hints.axes
    size = None if hints.image_size is None else np.ravel(hints.image_size).tolist()
    if size is not None and not (len(size) in (1, 2) and min(size) > 0):
        raise InputError("image_size must be one or two positive numbers")
    return Arrays(
        format="fastMRI" if header else format,
        kspace=arrays[_choose(candidates, hints.variable, ["kspace"])],
        axes=axes,
        image_size=size and (size[0], size[-1]),
        header=header,
        **companions,
    )


def _arrays(source: Source, files: ExitStack) -> Mapping[str, Stored]:
    if isinstance(source, np.ndarray | Tensor):
        return {"": source.numpy(force=True) if isinstance(source, Tensor) else source}
    return files.enter_context(open_arrays(Path(source)))


def _choose(names: Sequence[str], asked: str | None, usual: Sequence[str]) -> str:
    """The name that was asked for, or the usual one, or the only one."""
    found = [name for name in ([asked] if asked else usual) if name in names]
    if found or (len(names) == 1 and not asked):
        return [*found, *names][0]
    raise InputError(
        f"there is no {asked or usual[0]!r} and no single array that could be it; --variable chooses"
    )
