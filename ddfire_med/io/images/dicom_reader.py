"""A stack of DICOM frames as a volume, in rescaled values, with each slice where its header puts it."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut

from ddfire_med.errors import InputError, NotAnatomy, naming, reading
from ddfire_med.io.images.frames import Frame, frames_of
from ddfire_med.io.images.series import SAME_PLACE_MM, Stack, height_of
from ddfire_med.io.limits import check_size
from ddfire_med.io.volume import LPS, Volume

_TIME = ("TemporalPositionIdentifier", "AcquisitionNumber", "TriggerTime", "InstanceNumber")


@dataclass(frozen=True, eq=False)
class Sources:
    """The headers that a derived series inherits from, by volume and then by slice."""

    frames: list[list[Frame]]


def read_dicom(stack: Stack) -> Volume:
    if stack.fault:
        raise InputError(stack.fault)
    if stack.passed_over:
        raise NotAnatomy(stack.passed_over)
    wanted = set(stack.frames)
    frames = [frame for path in stack.files for frame in frames_of(path) if (path, frame.index) in wanted]
    first, size = frames[0], (frames[0].header.Rows, frames[0].header.Columns)
    check_size(len(frames), size, size)
    volumes = _ordered(frames)
    image = np.empty((len(volumes), len(volumes[0]), *size), np.float32)
    places = defaultdict(list)
    for index in np.ndindex(image.shape[:2]):
        places[volumes[index[0]][index[1]].path].append((volumes[index[0]][index[1]], image[index]))
    paddings = set()
    for path, members in places.items():
        with naming(path.name if len(places) > 1 else None), reading():
            file = pydicom.dcmread(path, force=True)
            file.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
            pixels = file.pixel_array
            for frame, target in members:
                stored = _cut(pixels, frame)
                target[:] = apply_modality_lut(stored, frame.header)
                if (outside := _padded(stored, frame.header)).any():
                    paddings.add(float(target[outside].min()))
                    target[outside] = np.nan
    if paddings:
        np.nan_to_num(image, copy=False, nan=min(paddings))
    hounsfield = stack.modality == "ct" and first.header.get("RescaleType", "HU") in ("HU", "")
    voxel_mm, affine, slice_affines = _placed(volumes[0])
    return Volume(
        image if len(image) > 1 else image[0],
        "HU" if hounsfield else "as stored",
        voxel_mm,
        affine,
        stack.modality,
        slice_affines,
        min(paddings, default=None),
        Sources(volumes),
    )


def _ordered(frames: list[Frame]) -> list[list[Frame]]:
    """By position and not by InstanceNumber, which only orders the frames that share a position."""
    frames = sorted(
        frames, key=lambda frame: [*(float(frame.header.get(k) or 0) for k in _TIME), frame.index]
    )
    if any(height_of(frame) is None for frame in frames):
        return [frames]
    heights = np.array([height_of(frame) for frame in frames])
    levels = np.sort(heights)[np.diff(np.sort(heights), prepend=-np.inf) > SAME_PLACE_MM]
    slices: list[list[Frame]] = [[] for _ in levels]
    for frame, level in zip(frames, np.searchsorted(levels, heights, "right") - 1, strict=True):
        slices[level].append(frame)
    if len(counts := {len(times) for times in slices}) > 1:
        raise InputError(
            f"some slices have {max(counts)} images and others {min(counts)}; are files missing?"
        )
    return [list(volume) for volume in zip(*slices, strict=True)]


def _cut(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    if not frame.tiles:
        return pixels if pixels.ndim == 2 else pixels[frame.index]
    (row, column), rows, columns = divmod(frame.index, frame.tiles), frame.header.Rows, frame.header.Columns
    return pixels[row * rows : (row + 1) * rows, column * columns : (column + 1) * columns]


def _padded(stored: np.ndarray, header: Dataset) -> np.ndarray:
    if not isinstance(value := header.get("PixelPaddingValue"), int):
        return np.zeros(stored.shape, bool)
    # Writers confuse the signed and the unsigned form of these attributes.
    limit = header.get("PixelPaddingRangeLimit")
    low, high = np.sort(np.array([value, limit if isinstance(limit, int) else value]).astype(stored.dtype))
    return (stored >= low) & (stored <= high)


def _placed(
    frames: list[Frame],
) -> tuple[tuple[float, float, float] | None, np.ndarray | None, np.ndarray | None]:
    """The voxel size, and then the affine of an even stack or else the affine of each slice."""
    first, thickness = frames[0], float(frames[0].header.get("SliceThickness") or 0)
    spacing, cosines = first.numbers("PixelSpacing", 2), first.numbers("ImageOrientationPatient", 6)
    if spacing is None or spacing.min() <= 0:
        return None, None, None
    row_mm, column_mm = spacing.tolist()
    depth = thickness if thickness > 0 else min(row_mm, column_mm)
    if cosines is None or any(height_of(frame) is None for frame in frames):
        return (depth, row_mm, column_mm), None, None
    if not np.allclose(cosines.reshape(2, 3) @ cosines.reshape(2, 3).T, np.eye(2), atol=1e-2):
        raise InputError("its ImageOrientationPatient is not two perpendicular directions")

    positions = np.array([frame.numbers("ImagePositionPatient", 3) for frame in frames])
    normal, gaps = np.cross(cosines[:3], cosines[3:]), np.diff(positions, axis=0)
    step = gaps.mean(0) if len(gaps) else depth * normal
    even = np.abs(positions - positions[0] - np.outer(range(len(frames)), step)).max() < 0.02 * step @ normal
    step = step if even else np.median(gaps @ normal) * normal
    affines = np.tile(np.eye(4), (len(frames), 1, 1))
    affines[:, :3, :3] = np.column_stack([column_mm * cosines[:3], row_mm * cosines[3:], step])
    affines[:, :3, 3] = positions
    voxel_mm = (float(np.linalg.norm(step)), row_mm, column_mm)
    return (voxel_mm, LPS @ affines[0], None) if even else (voxel_mm, None, LPS @ affines)
