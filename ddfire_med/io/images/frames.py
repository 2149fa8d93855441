"""Classic, enhanced and mosaic DICOM files as one thing: frames, each with a classic file's header."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_size

# Functional groups whose single item holds attributes that a classic file has at its top level.
_GROUPS = [
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "CTImageFrameTypeSequence",
    "MREchoSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRDiffusionSequence",
    "CTXRayDetailsSequence",
]
_RENAMED = {"FrameType": "ImageType", "TemporalPositionIndex": "TemporalPositionIdentifier"}


@dataclass(frozen=True, eq=False)
class Frame:
    path: Path
    index: int
    """Its number in the file: a frame, or a tile of a mosaic."""
    header: Dataset
    tiles: int = 0
    """Along each side of its mosaic."""

    def numbers(self, keyword: str, count: int) -> np.ndarray | None:
        """None unless the attribute holds that many finite numbers."""
        values = np.ravel(self.header.get(keyword) or [])
        return (
            values.astype(float) if len(values) == count and np.isfinite(values.astype(float)).all() else None
        )

    @property
    def image_type(self) -> tuple[str, ...]:
        return tuple(str(value).upper() for value in np.ravel(self.header.get("ImageType") or []))


def is_dicom(path: Path) -> bool:
    """By its preamble or, for old files without one, by a short first element of group 2 or 8."""
    with path.open("rb") as file:
        start = file.read(132)
    bare = start[:4] in (b"\2\0\0\0", b"\x08\0\0\0", b"\x08\0\5\0", b"\x08\0\x08\0") and start[7:8] == b"\0"
    return start[128:] == b"DICM" or bare


def frames_of(path: Path) -> Iterator[Frame]:
    """Without their pixels. A file that is no image gives one frame with no `Rows`."""
    file = pydicom.dcmread(path, stop_before_pixels=True, force=True)
    count = int(file.get("NumberOfFrames") or 1)
    if "Rows" in file:
        check_size(count, *[(file.Rows, file.get("Columns") or 0)] * 2)
    own = file.get("PerFrameFunctionalGroupsSequence") or []
    if "MOSAIC" in Frame(path, 0, file).image_type:
        yield from _mosaic(path, file)
        return
    for index in range(count):
        header = file if count == 1 and not own else _plain_copy(file)
        for groups in [*file.get("SharedFunctionalGroupsSequence", []), *own[index : index + 1]]:
            for item in (item for name in _GROUPS for item in groups.get(name, [])[:1]):
                header.update(item)
        for enhanced, classic in _RENAMED.items():
            if enhanced in header:
                header.add_new(classic, pydicom.datadict.dictionary_VR(classic), header.get(enhanced))
        if "EffectiveEchoTime" in header:
            header.add_new("EchoTime", "DS", f"{header.EffectiveEchoTime or 0:.8g}")
        yield Frame(path, index, header)


def _plain_copy(file: Dataset) -> Dataset:
    """Shares the elements, so they are to be replaced and not changed."""
    return Dataset({e.tag: e for e in file if not e.tag.is_private and "FunctionalGroups" not in e.keyword})


def _mosaic(path: Path, file: Dataset) -> Iterator[Frame]:
    """Siemens tiles a whole volume into one picture, whose position is that of the picture's corner."""
    with warnings.catch_warnings(action="ignore"):  # about other parts of that package
        from nibabel.nicom import csareader

    private = csareader.get_csa_header(file)
    count, normal = (
        private and csareader.get_n_mosaic(private),
        private and csareader.get_slice_normal(private),
    )
    if not count or normal is None or not 0 < count <= 1024:
        raise InputError("a Siemens mosaic that has lost the private header with its number of slices")
    tiles = int(np.ceil(np.sqrt(count)))
    size = np.array([file.Rows, file.Columns])
    along, down = np.reshape(file.ImageOrientationPatient, (2, 3))
    shift = (size - size // tiles) / 2 * np.array(file.PixelSpacing, float)
    corner = np.array(file.ImagePositionPatient, float) + shift[0] * down + shift[1] * along
    for index in range(count):
        header, position = _plain_copy(file), corner + index * float(file.SpacingBetweenSlices) * normal
        header.add_new("ImagePositionPatient", "DS", [f"{value:.6f}" for value in position])
        header.add_new("Rows", "US", file.Rows // tiles)
        header.add_new("Columns", "US", file.Columns // tiles)
        yield Frame(path, index, header, tiles)


def study_in(path: Path) -> Dataset:
    """The header of a DICOM file, or of the first in a folder."""
    for file in sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]:
        if is_dicom(file) and (header := next(frames_of(file)).header).get("StudyInstanceUID"):
            return header
    raise InputError(f"{path.name} is no DICOM file or folder of a study")
