"""Splits DICOM files into stacks. A series may hold several: echoes, phase images or orientations."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydicom.uid import UID

from ddfire_med.errors import InputError, reading
from ddfire_med.io.images.frames import Frame, frames_of

MODALITIES = {"MR": "mri", "CT": "ct"}
SAME_PLACE_MM = 0.01

_NOT_ANATOMY = {
    "phase images": {"P", "PHASE", "PHASE MAP", "PHASE_MAP", "VELOCITY MAP"},
    "real or imaginary parts": {"R", "I", "REAL", "IMAGINARY"},
    "a localiser": {"LOCALIZER"},
    "a map of a quantity": {"ADC", "FA", "B0", "B1", "FIELD_MAP", "T1 MAP", "T2 MAP", "T2_STAR MAP"},
    "a projection or a screen capture": {"PROJECTION IMAGE", "MIP", "SCREEN SAVE", "DOSE_INFO"},
}


@dataclass(frozen=True)
class Stack:
    """Frames that make one volume, or one at each time. It keeps no headers, so thousands cost nothing."""

    frames: tuple[tuple[Path, int], ...]
    label: str = ""
    """Tells it from the others in its folder, by numbers alone."""
    modality: str | None = None
    passed_over: str | None = None
    """What it is, if not an anatomical MR or CT image."""
    fault: str | None = None

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(path for path, _ in self.frames))

    @property
    def path(self) -> Path:
        """Its file, or the folder of its files."""
        return self.files[0] if len(self.files) == 1 else self.files[0].parent


class _Kind(NamedTuple):
    passed_over: str | None
    modality: str | None
    series: int
    echo: float
    rest: tuple[Any, ...]


class _Seen(NamedTuple):
    frame: tuple[Path, int]
    height: int | None
    acquisition: str


def stacks(files: Iterable[Path]) -> Iterator[Stack]:
    """A series that is spread over folders is joined, but a copy of it in another folder stays apart."""
    groups: dict[_Kind, dict[Path, dict[Any, _Seen]]] = defaultdict(lambda: defaultdict(dict))
    orientations: dict[str, list[np.ndarray]] = defaultdict(list)
    damaged: dict[Path, str] = {}
    for path in files:
        try:
            with reading():
                for frame in frames_of(path):
                    height, uid = height_of(frame), str(frame.header.get("SOPInstanceUID"))
                    place = None if height is None else round(height / SAME_PLACE_MM)
                    seen = _Seen((path, frame.index), place, str(frame.header.get("AcquisitionNumber")))
                    twins = (
                        uid,
                        frame.index,
                        place,
                        str(frame.header.get("InstanceNumber")),
                        path.stat().st_size,
                    )
                    groups[_kind(frame, orientations)][path.parent].setdefault(twins, seen)
        except InputError as error:
            damaged[path] = str(error)
    yield from (Stack(((path, 0),), fault=fault) for path, fault in damaged.items())

    found = []
    for kind, folders in groups.items():
        parts = [list(frames.values()) for frames in folders.values()]
        heights = [height for part in parts for height in {seen.height for seen in part}]
        joined = [[seen for part in parts for seen in part]] if len(heights) == len(set(heights)) else parts
        found += [(kind, run) for part in joined for run in _acquisitions(part)]
    yield from _labelled(found)


def height_of(frame: Frame) -> float | None:
    """Its position along its own normal."""
    position, cosines = frame.numbers("ImagePositionPatient", 3), frame.numbers("ImageOrientationPatient", 6)
    return (
        None if position is None or cosines is None else float(np.cross(cosines[:3], cosines[3:]) @ position)
    )


def _kind(frame: Frame, orientations: dict[str, list[np.ndarray]]) -> _Kind:
    header, cosines = frame.header, frame.numbers("ImageOrientationPatient", 6)
    known, direction = orientations[series := str(header.get("SeriesInstanceUID"))], None
    if cosines is not None:
        known += [] if any(np.allclose(cosines, other, atol=1e-4) for other in known) else [cosines]
        direction = next(n for n, other in enumerate(known) if np.allclose(cosines, other, atol=1e-4))
    spacing = frame.numbers("PixelSpacing", 2)
    names = ("PatientID", "StudyInstanceUID", "SOPClassUID", "Rows", "Columns", "StackID")
    # GE marks the thick slices of a head scan as added together, within the same series.
    kind = tuple(word for word in frame.image_type if word != "ADD")
    rest = (
        series,
        kind,
        direction,
        spacing is None or tuple(spacing.round(4)),
        *map(str, map(header.get, names)),
    )
    number, echo = int(header.get("SeriesNumber") or 0), float(header.get("EchoTime") or 0)
    return _Kind(_not_anatomy(frame), MODALITIES.get(str(header.get("Modality"))), number, echo, rest)


def _not_anatomy(frame: Frame) -> str | None:
    header = frame.header
    kind = UID(
        str(header.get("SOPClassUID") or getattr(header, "file_meta", {}).get("MediaStorageSOPClassUID"))
    )
    if "Rows" not in header:
        if "Image Storage" in kind.name or not kind.is_valid:
            raise InputError("the DICOM file is truncated: it ends before its image")
        return "a DICOMDIR" if "DirectoryRecordSequence" in header else f"no image ({kind.name})"
    if str(header.get("Modality")) not in MODALITIES:
        return f"neither MR nor CT ({str(header.get('Modality'))[:16]})"
    if not str(header.get("PhotometricInterpretation")).startswith("MONOCHROME"):
        return "a colour picture"
    if header.get("BurnedInAnnotation") == "YES" or (
        kind.name.startswith("Secondary Capture") and "PixelSpacing" not in header
    ):
        return "a screen capture"
    words = {*frame.image_type[2:], str(header.get("ComplexImageComponent")), _ge_component(frame)}
    return next((name for name, marks in _NOT_ANATOMY.items() if marks & words), None)


def _ge_component(frame: Frame) -> str:
    """GE leaves phase out of ImageType, and numbers it in a private element."""
    if frame.header.get("Modality") != "MR" or "GEMS_PARM_01" not in frame.header.private_creators(0x43):
        return ""
    value = getattr(frame.header.get(0x0043102F), "value", 0)
    return {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}.get(value[0] if isinstance(value, bytes) else value, "")


def _acquisitions(frames: list[_Seen]) -> list[list[_Seen]]:
    """Passes that cover the same slices are times of one stack. Those that only overlap are not."""
    if len(set(Counter(seen.height for seen in frames).values())) == 1:
        return [frames]
    runs = defaultdict(list)
    for seen in frames:
        runs[seen.acquisition].append(seen)
    return list(runs.values())


def _labelled(found: Sequence[tuple[_Kind, list[_Seen]]]) -> Iterator[Stack]:
    """`SERIES`, with `_eN` where it has several echoes and `_N` where that is still not enough."""
    folders = defaultdict(list)
    for kind, run in found:
        stack = Stack(tuple(seen.frame for seen in run), "", kind.modality, kind.passed_over)
        folders[stack.frames[0][0].parent].append((kind, stack))
    for members in folders.values():
        taken: Counter[str] = Counter()
        alone = sum(not kind.passed_over for kind, _ in members) == 1
        for kind, stack in members:
            echoes = sorted({other.echo for other, _ in members if other.rest[0] == kind.rest[0]})
            label = f"{kind.series}" + (f"_e{echoes.index(kind.echo) + 1}" if len(echoes) > 1 else "")
            label += "_other" if kind.passed_over else ""
            taken[label] += 1
            label += f"_{taken[label]}" if taken[label] > 1 else ""
            yield replace(stack, label="" if alone and not kind.passed_over else label)
