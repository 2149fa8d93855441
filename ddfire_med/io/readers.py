"""Opens a raw file, which is recognised by its content and not by its suffix."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tokenize import TokenError

import h5py
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.fastmri import open_fastmri
from ddfire_med.io.geometry import describe
from ddfire_med.io.scan import Scan


@contextmanager
def open_scan(path: Path) -> Iterator[Scan]:
    """The scan in a file, checked from end to end before any of it is solved."""
    with ExitStack() as files:
        try:
            scan = _open(path, files)
        except InputError:
            raise
        except FileNotFoundError as error:
            raise InputError("no such file") from error
        except (OSError, ValueError, KeyError, TypeError, EOFError, RuntimeError) as error:
            raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
        yield scan


def _open(path: Path, files: ExitStack) -> Scan:
    with path.open("rb") as file:
        start = file.read(8)
    if not start:
        raise InputError("the file is empty")
    if start.startswith(np.lib.format.MAGIC_PREFIX):
        try:
            values = np.load(path, mmap_mode="r", allow_pickle=False)
        except (ValueError, SyntaxError, TokenError) as error:
            raise InputError(f"a truncated or damaged .npy file: {error}") from error
        return describe(values, path.with_suffix(".geometry.json"))
    if h5py.is_hdf5(path):
        return files.enter_context(open_fastmri(path))
    raise InputError("neither a fastMRI HDF5 file nor a .npy sinogram")
