"""TIFF stacks: one file with many pages, or a folder with a file for each."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ddfire_med.errors import InputError

_ROLES = {
    "flats": re.compile(r"(?<![a-z])(flat|white|bright|open.?beam|(ob|ff|ref)(?![a-z]))"),
    "darks": re.compile(r"(?<![a-z])(dark|(dc|df|di)(?![a-z]))"),
}


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(132)
    # A DICOM file's preamble may pose as TIFF.
    return start[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+") and start[128:] != b"DICM"


def files_in(folder: Path) -> list[Path]:
    """The TIFF files in a folder, with numbers in their names in numerical order."""
    files = [file for file in folder.iterdir() if file.is_file() and file.name[0] != "." and is_tiff(file)]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def by_role(folder: Path) -> dict[str, list[Path]]:
    """A folder's `projections`, `flats` and `darks`, told apart by the names of files or of subfolders."""
    found: dict[str, list[Path]] = {}
    for place in [folder, *sorted(filter(Path.is_dir, folder.iterdir()))]:
        for file in files_in(place):
            name = file.relative_to(folder).as_posix().lower()
            role = next((role for role, words in _ROLES.items() if words.search(name)), "projections")
            found.setdefault(role, []).append(file)
    if len(found) == 1:  # the word belongs to the sample's name
        found = {"projections": found.popitem()[1]}
    runs = dict.fromkeys(
        re.sub(r"\d+", "#", str(file.relative_to(folder))) for file in found.get("projections", ())
    )
    if len(runs) > 1:
        raise InputError(f"it holds several runs of TIFF files, such as {' and '.join(list(runs)[:2])}")
    return found


def is_scan(folder: Path) -> bool:
    """Whether a folder's TIFF files are the frames of one scan, and not a scan each."""
    if not (files := files_in(folder)):
        fields = (each for each in folder.iterdir() if _ROLES["flats"].match(each.name.lower()))
        return any(each.is_dir() and files_in(each) for each in fields)
    if any(_ROLES["flats"].search(file.name.lower()) for file in files):
        return True
    with tifffile.TiffFile(files[0]) as file:
        return len(files) > 1 and len(file.pages) == 1 and not files[0].with_suffix(".geometry.json").exists()


class Pages:
    """The pages of some files as one array, (pages, rows, columns), or (rows, columns) if there is one."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._pages: list[tuple[Path, int]] = []
        kinds: dict[tuple[tuple[int, ...], Any], Path] = {}
        for path in files:
            with tifffile.TiffFile(path) as file:
                self._pages += [(path, index) for index in range(len(file.pages))]
                if len(file.pages) < (file.imagej_metadata or {}).get("images", 1):
                    raise InputError(f"{path.name} is truncated, or one of ImageJ's stacks of over 4 GB")
                kinds |= {(page.shape, page.dtype): path for page in file.pages}
        if len(kinds) != 1:
            names = " and ".join(dict.fromkeys(path.name for path in kinds.values()))
            raise InputError(
                f"the pages of {names} differ in size or type" if kinds else "it has no TIFF pages"
            )
        ((size, dtype),) = kinds
        if len(size) != 2:
            raise InputError("a colour picture, not projections")
        self.shape: tuple[int, ...] = size if len(self._pages) == 1 else (len(self._pages), *size)
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        parts = []
        for path, pages in groupby(self._pages[index[0]] if len(index) == 3 else self._pages, lambda p: p[0]):
            with tifffile.TiffFile(path) as file:
                parts += [file.pages[number].asarray()[index[-2:]].copy() for _, number in pages]
        return np.stack(parts) if len(index) == 3 else parts[0]
