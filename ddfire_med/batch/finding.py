"""What there is to do in the files and folders that a user names."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ddfire_med.errors import InputError, reading
from ddfire_med.io.ct import tiff
from ddfire_med.io.destination import read_record, result_name
from ddfire_med.io.images.frames import is_dicom
from ddfire_med.io.images.nifti import is_nifti
from ddfire_med.io.images.pictures import SUFFIXES
from ddfire_med.io.images.series import Stack, stacks
from ddfire_med.io.readers import is_raw


@dataclass(frozen=True, eq=False)
class Found:
    source: Path | Stack
    words: tuple[str, ...]
    """The parts of its name: the folders below the one that was given, its own name, and a stack's label."""
    above: tuple[str, ...]
    """The folders above those, and the file's suffix, tell it from a namesake."""
    suffix: str


def raw_data(root: Path, out: Path | None) -> Iterator[Found]:
    """A file stands for itself. In a folder, what is not raw data is ignored."""
    scans: list[Path] = []
    for path in walk(root, out) if root.is_dir() else ():
        if scans and scans[-1] in path.parents:
            continue
        try:
            with reading():
                scans += [path] * (tiff.is_scan(path) if path.is_dir() else is_raw(path))
        except InputError:
            scans.append(path)  # opening it will say why
    yield from (_found(path, path, root) for path in scans or [root])


def images(root: Path, out: Path | None) -> Iterator[Found]:
    """NIfTI files and stacks of DICOM or, where there are none, pictures: beside scans they are screenshots.

    Any other file is tried, and fails, only if it was named.
    """
    dicom, nifti, pictures = list[Path](), list[Path](), list[Path]()
    for path in walk(root, out):
        try:
            if not path.is_file():
                nifti += [path] * (not os.access(path, os.R_OK))  # a closed folder, or a broken link
            elif is_dicom(path) or path.suffix.lower() == ".dcm":
                dicom.append(path)
            elif ".nii" in path.name.lower() or is_nifti(path):
                nifti.append(path)
            elif path.suffix.lower() in SUFFIXES:
                pictures.append(path)
        except OSError:
            nifti.append(path)  # opening it will say why
    yield from (_found(path, path, root) for path in nifti or ([] if dicom else pictures or [root]))
    for stack in stacks(dicom):
        path = stack.files[0] if stack.fault or root.is_file() else stack.files[0].parent
        yield _found(stack, path, root, stack.label)


def _found(source: Path | Stack, path: Path, root: Path, *label: str) -> Found:
    words = (*path.relative_to(root).parts[:-1], result_name(path), *filter(None, label))
    above = Path(os.path.abspath(root.parent if path == root else root)).parts[1:]  # noqa: PTH100
    return Found(source, words, above, path.suffix)


def walk(path: Path, out: Path | None, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Each folder before its content, in order of name. Hidden entries and our own results are left out."""
    yield path
    if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)) or (real := path.resolve()) in above:
        return
    names = {child.name for child in path.iterdir() if not child.name.startswith(".")}
    if out and real == out.resolve():
        records = (read_record(path / name) for name in names if name.endswith(".json"))
        names -= {name for record in records if record for name in record["output"]["written"]}
    for child in (path / name for name in sorted(names)):
        if not (out and child.is_dir() and child.resolve() == out.resolve()):
            yield from walk(child, out, (*above, real))
