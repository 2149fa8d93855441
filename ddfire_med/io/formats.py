"""The formats that results are written in."""

from pathlib import Path

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.images.dicom_writer import Derivation, write_dicom
from ddfire_med.io.images.nifti import write_nifti
from ddfire_med.io.volume import Volume

SUFFIXES = {"nifti": ".nii.gz", "dicom": "", "npy": ".npy"}


def require_fit(volume: Volume, format: str) -> None:
    """Refuses a format that would put voxels in the wrong place."""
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
    else:
        np.save(path, volume.image, allow_pickle=False)
