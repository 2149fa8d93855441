"""The true images that results are scored against, and the scale on which that is done."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ddfire_med.batch import finding
from ddfire_med.errors import InputError, reading
from ddfire_med.io.destination import result_name
from ddfire_med.io.images.opening import read_image
from ddfire_med.io.images.pictures import Look, picture_format, read_picture
from ddfire_med.io.images.scan import in_memory
from ddfire_med.io.images.series import Stack
from ddfire_med.io.volume import Volume


@dataclass(frozen=True, eq=False)
class Reference:
    """`image` is (planes, rows, columns), from 0 to about 1: a picture's channels, or a scan's slices."""

    image: np.ndarray
    modality: str
    black: float
    peak: float

    @classmethod
    def of(cls, volume: Volume) -> "Reference":
        """Pictures span their type's range, CT 2000 HU from air, and anything else up to its maximum."""
        values = volume.image.reshape(-1, *volume.image.shape[-2:])
        values = np.abs(values) if np.iscomplexobj(values) else values
        if not (np.isfinite(values).all() and np.ptp(values) and min(values.shape[1:]) >= 7):
            raise InputError("a reference must be finite, not blank, and 7 or more pixels a side")
        if isinstance(volume.header, Look):
            modality, black, peak = "rgb", 0, white_of(volume.header)
        else:
            modality, black, peak = ("ct", -1000, 2000) if values.min() < -900 else ("mri", 0, values.max())
        return cls((values - black).clip(0) / peak, modality, black, float(peak))

    def scaled(self, result: Volume) -> np.ndarray:
        """Nothing is fitted or registered."""
        values = result.image.reshape(-1, *result.image.shape[-2:])
        if values.shape != self.image.shape or not np.isfinite(values).all():
            raise InputError(f"its result is {values.shape} or not finite, and it is {self.image.shape}")
        values = np.abs(values) if np.iscomplexobj(values) else values
        peak = white_of(result.header) if isinstance(result.header, Look) else self.peak
        return ((values - self.black) / peak).clip(0, 1 if self.modality == "rgb" else None)


def white_of(look: Look) -> float:
    return 1 if look.dtype.kind == "f" else np.iinfo(look.dtype).max


def read_any(path: Path) -> Volume:
    with reading():
        if path.suffix.lower() == ".npy":
            return in_memory(np.load(path, allow_pickle=False, mmap_mode="r"))
        return read_picture(path) if picture_format(path) else read_image(path)


def square(image: np.ndarray, side: int) -> np.ndarray:
    """The middle square of a picture in three channels, resized as the paper's data sets are."""
    (rows, columns), short = image.shape[1:], min(image.shape[1:])
    top, left = (rows - short) // 2, (columns - short) // 2
    middle = image[:, top : top + short, left : left + short]
    planes = [Image.fromarray(plane).resize((side, side), Image.Resampling.BICUBIC) for plane in middle]
    return np.stack(planes * (3 // len(planes))).clip(0, 1)  # type: ignore[arg-type]


def find_images(root: Path, out: Path) -> Iterator[tuple[str, Path]]:
    """Names and paths: the `NAME.reference.npy` that `simulate` wrote, or else images, or else arrays."""
    files = [path for path in finding.walk(root, out) if path.suffix.lower() == ".npy"]
    found = [each for each in finding.images(root, out) if each.source != root or not files]
    if (named := [path for path in files if path.stem.endswith(".reference")]) or not found:
        yield from ((re.sub(r"\.reference$", "", result_name(path)), path) for path in named or files)
        return
    for each in found:
        stack = each.source if isinstance(each.source, Stack) else None
        if not (stack and stack.passed_over):
            path = each.source if isinstance(each.source, Path) else each.source.path
            yield "_".join(each.words), path


def beside(scan: Path) -> Path:
    """The reference of raw data."""
    for path in (scan.with_name(f"{result_name(scan)}.reference.npy"), scan.with_name("reference.npy")):
        if path.exists():
            return path
    raise InputError(f"there is neither {result_name(scan)}.reference.npy nor reference.npy beside it")
