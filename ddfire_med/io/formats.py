"""The formats that results are written in."""

from pathlib import Path

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.images import pictures
from ddfire_med.io.images.dicom_writer import Derivation, write_dicom
from ddfire_med.io.images.nifti import write_nifti
from ddfire_med.io.volume import Volume

_PICTURES = {"png": ".png", "jpeg": ".jpg", "tiff": ".tif"}
SUFFIXES = {"nifti": ".nii.gz", "dicom": "", "npy": ".npy", **_PICTURES}


def require_fit(volume: Volume, format: str) -> None:
    """Refuses a format that would put voxels in the wrong place."""
    if format in _PICTURES:
        pictures.require_fit(volume.header, format)
    elif format != "npy" and (volume.modality == "rgb" or isinstance(volume.header, pictures.Look)):
        raise InputError(f"a picture is written as {', '.join(_PICTURES)} or npy, not as {format}")
    if format == "nifti" and volume.slice_affines is not None:
        raise InputError(
            "its slices are unevenly spaced, or some are missing, which NIfTI cannot hold; use --format dicom"
        )
    if format == "dicom" and volume.affine is not None:
        along, down = (volume.affine[:3, :2] / np.linalg.norm(volume.affine[:3, :2], axis=0)).T
        if abs(along @ down) > 1e-3:
            raise InputError("its pixels are sheared, which DICOM cannot hold; use --format nifti")


def write(volume: Volume, path: Path, format: str, derivation: Derivation) -> None:
    if format == "dicom":
        write_dicom(volume, path, derivation)
    elif format == "nifti":
        write_nifti(volume, path)
    elif format in _PICTURES:
        pictures.write_picture(volume, path, format)
    else:
        np.save(path, volume.image, allow_pickle=False)
