"""Opens raw data. A file is recognised by its content and not by its suffix."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from struct import error as StructError
from zlib import error as ZipError

from ddfire_med.errors import InputError
from ddfire_med.io.ct.opening import open_sinogram
from ddfire_med.io.ct.sinogram import Sinogram
from ddfire_med.io.hints import Hints, Source, path_of
from ddfire_med.io.images import is_image
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.mri.opening import open_kspace

Scan = KSpace | Sinogram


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
        StructError,
        ZipError,
    ) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def _open(source: Source, hints: Hints, files: ExitStack) -> Scan:
    if (sinogram := open_sinogram(source, hints, files)) is not None:
        return sinogram
    if (path := path_of(source)) and is_image(path):
        raise InputError("an image or a folder, not raw data; simulate makes raw data from an image")
    if (kspace := open_kspace(source, hints, files)) is None:
        raise InputError(
            "neither ISMRMRD, fastMRI, twix, BART, Data Exchange, NXtomo, TIFF, .npy, MATLAB nor HDF5 raw data"
        )
    return kspace
