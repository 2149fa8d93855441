"""Opens an image, whatever its format."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ddfire_med.errors import InputError, NotAnatomy, reading
from ddfire_med.io.images.dicom_reader import read_dicom
from ddfire_med.io.images.frames import is_dicom
from ddfire_med.io.images.nifti import is_nifti, read_nifti
from ddfire_med.io.images.pictures import picture_format, read_picture
from ddfire_med.io.images.series import Stack, stacks
from ddfire_med.io.volume import Volume


def is_image(path: Path) -> bool:
    return path.is_file() and (is_dicom(path) or is_nifti(path) or picture_format(path) is not None)


def only_stack(path: Path) -> Stack:
    """The anatomical stack in a DICOM file or folder."""
    files = sorted(filter(Path.is_file, path.iterdir())) if path.is_dir() else [path]
    found = list(stacks(filter(is_dicom, files)))
    if faults := [stack for stack in found if stack.fault]:
        raise InputError(f"{faults[0].files[0].name}: " * path.is_dir() + f"{faults[0].fault}")
    wanted = [stack for stack in found if not stack.passed_over]
    if len(wanted) > 1:
        raise InputError(f"it holds {len(wanted)} stacks of DICOM images; the restore command takes them all")
    if not wanted:
        raise (
            NotAnatomy(f"{found[0].passed_over}")
            if found
            else InputError("neither NIfTI nor DICOM, nor a picture")
        )
    return wanted[0]


def is_ct(path: Path) -> bool:
    """Whether it is CT DICOM."""
    return (path.is_dir() or is_dicom(path)) and only_stack(path).modality == "ct"


def read_image(source: Path | Stack) -> Volume:
    """A NIfTI file, a grey picture, a DICOM file, or a folder with one stack of DICOM images."""
    with reading():
        if isinstance(source, Path) and source.is_file() and is_nifti(source):
            return read_nifti(source)
        if isinstance(source, Path) and picture_format(source):
            if np.ptp((picture := read_picture(source)).image, axis=0).any():
                raise InputError("it is in colour, so it is no MR or CT image")
            return replace(picture, image=picture.image[:1])
        return read_dicom(source if isinstance(source, Stack) else only_stack(source))


def slice_axis(volume: Volume) -> int:
    """The axis with the widest spacing, if that is clearly so, and otherwise the first."""
    shape, spacing = volume.image.shape[-3:], np.array(volume.voxel_mm or (1, 1, 1))
    if min(shape) == 1:
        return shape.index(1)
    return int(spacing.argmax()) if spacing.max() > 1.2 * spacing[0] else 0


def read_slices(path: Path) -> Volume:
    """One volume of finite magnitudes or HU, turned so that its slices come first, to simulate from."""
    volume = read_image(path)
    if volume.image.ndim > 3:
        raise InputError(f"an image of shape {volume.image.shape} is not one volume")
    across = slice_axis(volume)
    image = np.ascontiguousarray(np.moveaxis(volume.image, across, 0))
    if volume.padding is not None:
        image[image == volume.padding] = -1000 * (volume.unit == "HU")
    if not (np.isfinite(image).all() and image.any()):
        raise InputError("the image is empty, or holds NaN or infinity")
    mm: Any = volume.voxel_mm and tuple(volume.voxel_mm[a] for a in (across, *np.delete(range(3), across)))
    return Volume(abs(image) if np.iscomplexobj(image) else image, volume.unit, mm, modality=volume.modality)
