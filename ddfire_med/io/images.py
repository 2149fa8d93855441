"""Magnitude images from NIfTI or DICOM, to simulate from."""

from pathlib import Path

import nibabel
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_size
from ddfire_med.io.volume import Volume


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_image(path: Path) -> bool:
    if path.is_dir():
        return True
    return path.is_file() and (is_dicom(path) or nibabel.Nifti1Image.path_maybe_image(path)[0])


def is_ct(path: Path) -> bool:
    import pydicom

    files = [
        file for file in (path.iterdir() if path.is_dir() else [path]) if file.is_file() and is_dicom(file)
    ]
    return bool(files) and pydicom.dcmread(files[0], stop_before_pixels=True).get("Modality") == "CT"


def read_image(path: Path) -> Volume:
    """A NIfTI file, a DICOM file, or a folder with one DICOM series, as (slices, rows, columns)."""
    volume = _dicom(path) if path.is_dir() or is_dicom(path) else _nifti(path)
    if not (np.isfinite(volume.image).all() and volume.image.any()):
        raise InputError("the image is empty, or holds NaN or infinity")
    return volume


def _nifti(path: Path) -> Volume:
    """The slices lie along the axis with the widest spacing, which is usually the third."""
    file = nibabel.funcs.squeeze_image(nibabel.Nifti1Image.from_filename(path))
    if len(file.shape) not in (2, 3):
        raise InputError(f"an image of shape {file.shape} is not one volume")
    shape, spacing = (*file.shape, 1)[2::-1], np.array((*file.header.get_zooms(), 1.0)[2::-1], float)
    across = int(spacing.argmax()) if spacing.max() > 1.2 * spacing[0] and shape[0] > 1 else 0
    order = [across, *(axis for axis in range(3) if axis != across)]
    size = [shape[axis] for axis in order]
    check_size(size[0], size[1:], size[1:])
    values = np.asarray(file.dataobj).T.reshape(shape).transpose(order)
    image = (abs(values) if np.iscomplexobj(values) else values).astype(np.float32, order="C")
    return Volume(image, "as stored", tuple(spacing[order].tolist()))


def _dicom(path: Path) -> Volume:
    import pydicom
    from pydicom.pixels.processing import apply_modality_lut

    files = (
        [file for file in sorted(path.iterdir()) if file.is_file() and is_dicom(file)]
        if path.is_dir()
        else [path]
    )
    datasets = [dataset for dataset in map(pydicom.dcmread, files) if "PixelData" in dataset]
    if len({dataset.get("SeriesInstanceUID") for dataset in datasets}) != 1:
        raise InputError("it must hold the images of exactly one DICOM series")
    first = datasets[0]
    if first.get("SamplesPerPixel", 1) != 1 or "MOSAIC" in first.get("ImageType", ()):
        raise InputError("colour and mosaic DICOM images are not supported")
    check_size(len(datasets) * int(first.get("NumberOfFrames") or 1), *[(first.Rows, first.Columns)] * 2)
    depth = float(first.get("SliceThickness") or 1)
    if len(datasets) > 1:
        normal = np.cross(*np.reshape(first.get("ImageOrientationPatient", [0] * 6), (2, 3)).astype(float))
        heights = [
            normal @ np.array(dataset.get("ImagePositionPatient", [0] * 3), float) for dataset in datasets
        ]
        datasets, gaps = [datasets[index] for index in np.argsort(heights)], np.diff(np.sort(heights))
        if gaps.min() < 1e-3:
            raise InputError(
                "its series has several images at one position, such as echoes; give one of them"
            )
        depth = float(np.median(gaps))
    frames = [np.array(apply_modality_lut(each.pixel_array, each), np.float32, ndmin=3) for each in datasets]
    spacing = first.get("PixelSpacing")
    return Volume(np.concatenate(frames), "as stored", (depth, *map(float, spacing)) if spacing else None)  # type: ignore[arg-type]
