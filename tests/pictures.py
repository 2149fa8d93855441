"""Small DICOM and NIfTI images, and other programs' opinions of ours."""

import shutil
import subprocess
from copy import deepcopy

import nibabel
import numpy as np
import pydicom
import pytest
import scans
from pydicom.data import get_testdata_file
from scipy.spatial.transform import Rotation

from ddfire_med.cli import main

OBLIQUE = Rotation.from_euler("xyz", [20, -10, 35], degrees=True).as_matrix().T  # rows: along, down, normal
SPACING = (1.5, 1.25)


def run(*arguments):
    return main(list(map(str, arguments)))


def anatomy(slices=4, size=(40, 48)):
    """Water is 1."""
    return np.stack([scans.phantom(*size, min(size) - 2 * n) for n in range(slices)])


def noisy(images, sigma, rician=False):
    noise = sigma * scans.complex_noise(images.shape)
    return abs(images + noise) if rician else images + noise.real


def write_series(folder, values, heights=None, modality="CT", prefix="", shear=0.0, **attributes):
    """Files whose names and InstanceNumbers are both out of order. CT values are HU."""
    folder.mkdir(parents=True, exist_ok=True)
    template = pydicom.dcmread(get_testdata_file(f"{modality}_small.dcm", download=False))
    template.Rows, template.Columns = values.shape[1:]
    template.PixelSpacing = list(SPACING)
    template.ImageOrientationPatient = OBLIQUE[:2].ravel().round(8).tolist()
    template.update(attributes)
    heights = 3.0 * np.arange(len(values)) if heights is None else heights
    for number, index in enumerate(np.random.default_rng(1).permutation(len(values))):
        file = deepcopy(template)
        file.SOPInstanceUID, file.InstanceNumber = pydicom.uid.generate_uid(), number + 1
        position = [10, -20, 30] + heights[index] * (OBLIQUE[2] + shear * OBLIQUE[1])
        file.ImagePositionPatient = position.round(5).tolist()
        if modality == "CT":
            file.RescaleIntercept = -1024 + 8 * index * (values.min() > -2000)
        file.PixelData = (values[index] - file.get("RescaleIntercept", 0)).round().astype("<i2").tobytes()
        file.save_as(folder / f"{prefix}{number * 7 % 11}{number}")
    return folder


def read_series(folder):
    """The files from the lowest slice up, and their values."""
    files = sorted(
        map(pydicom.dcmread, folder.iterdir()),
        key=lambda file: (
            np.cross(*np.reshape(file.ImageOrientationPatient, (2, 3))) @ file.ImagePositionPatient
        ),
    )
    return files, np.stack([pydicom.pixels.apply_modality_lut(file.pixel_array, file) for file in files])


def write_nifti(path, values, affine=None):
    affine = np.diag([1.25, 1.5, 3, 1]) if affine is None else affine
    nibabel.save(nibabel.Nifti1Image(values.T.astype("f4"), affine), path)
    return path


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def assert_valid(folder):
    """dciodvfy can print an error and still exit with 0."""
    files = sorted(folder.iterdir())
    for file in {files[0], files[-1]}:
        report = subprocess.run(
            [tool("dciodvfy"), file], capture_output=True, text=True, errors="replace"
        ).stderr
        assert "Image" in report
        assert not [line for line in report.splitlines() if line.startswith("Error")]


def converted(folder, into):
    into.mkdir()
    subprocess.run(
        [tool("dcm2niix"), "-o", into, "-f", "a", "-p", "n", folder], check=True, capture_output=True
    )
    (path,) = into.glob("*.nii")
    return nibabel.load(path)


def assert_same_in_the_world(first, second, tolerance):
    first, second = map(nibabel.as_closest_canonical, (first, second))
    np.testing.assert_allclose(first.affine, second.affine, atol=2e-3)
    np.testing.assert_allclose(first.get_fdata(), second.get_fdata(), atol=tolerance, rtol=0)
