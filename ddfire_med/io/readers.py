"""Opens raw data. A file is recognised by its content and not by its suffix."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ddfire_med import plugins
from ddfire_med.errors import InputError, reading
from ddfire_med.io.ct.opening import open_sinogram
from ddfire_med.io.ct.sinogram import Sinogram
from ddfire_med.io.ct.tiff import is_tiff
from ddfire_med.io.hints import Hints, Source, path_of
from ddfire_med.io.images.opening import is_image
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.mri.opening import open_kspace
from ddfire_med.io.mri.twix import is_twix
from ddfire_med.io.plugin import Reader, reader_for
from ddfire_med.io.stored import kind_of, open_arrays

Scan = KSpace | Sinogram

_COMPANION = re.compile(r"\.hdr$|(^|[._-])(traj|mask|maps|sens|reference|flats?|darks?)\.\w+$")
_USUAL_SUFFIXES = (".h5", ".hdf5", ".nx", ".nxs", ".mrd", ".cfl", ".npy", ".mat")  # damaged or not
NOT_RAW = "not raw data; restore improves DICOM and NIfTI images, and simulate makes raw data from them"


@contextmanager
def open_scan(source: Source, hints: Hints, check: bool = True) -> Iterator[Scan]:
    """The scan in a file or an array. With `check`, it has been read from end to end for faults."""
    with ExitStack() as files:
        with reading():
            scan = _open(source, hints, files)
            if check:
                scan.check()
        yield scan


def _open(source: Source, hints: Hints, files: ExitStack) -> Scan:
    if reader := hints.reader:
        reader = plugins.load(plugins.READERS, reader, Reader)() if isinstance(reader, str) else reader
        array, described = reader.read(Path(source))  # type: ignore[arg-type]
        given = {name: value for name, value in vars(hints).items() if value is not None and name != "reader"}
        return _open(array, Hints(**{**described, **given}), files)
    if (sinogram := open_sinogram(source, hints, files)) is not None:
        return sinogram
    if (path := path_of(source)) and (path.is_dir() or is_image(path)):
        raise InputError(f"{'a folder of other things' if path.is_dir() else 'an image'}, {NOT_RAW}")
    if (kspace := open_kspace(source, hints, files)) is None:
        if path and (reader := reader_for(path)):
            return _open(path, replace(hints, reader=reader), files)
        raise InputError(
            "neither ISMRMRD, fastMRI, twix, BART, Data Exchange, NXtomo, TIFF, .npy, MATLAB nor HDF5 data"
        )
    return kspace


def is_raw(path: Path) -> bool:
    """Whether a file that was met in a folder is a scan, and not something else or a scan's companion."""
    if _COMPANION.search(path.name):
        return False
    if path.stat().st_size and (kind := kind_of(path)) != "npy":
        return (
            bool(kind)
            or is_twix(path)
            or is_tiff(path)
            or path.suffix in _USUAL_SUFFIXES
            or bool(reader_for(path))
        )
    if path.suffix == ".npy" and not path.with_suffix(".geometry.json").exists():
        with open_arrays(path) as arrays:
            return arrays[""].dtype.kind == "c"
    return path.suffix in _USUAL_SUFFIXES
