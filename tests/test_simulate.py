"""`simulate` and `inspect`."""

import nibabel
import numpy as np
import pictures
import pydicom
import pytest
import raw
import scans
from dense import gap
from pydicom.data import get_testdata_file

from ddfire_med import reconstruct
from ddfire_med.cli import main

IMAGES = 500 * np.stack([scans.phantom(96, 80), scans.phantom(96, 80, 60)])


def run(*arguments):
    return main(list(map(str, arguments)))


@pytest.fixture
def nifti(tmp_path):
    nibabel.save(nibabel.Nifti1Image(IMAGES.T, np.diag([1.5, 2, 4, 1])), tmp_path / "a.nii.gz")
    return tmp_path / "a.nii.gz"


@pytest.mark.parametrize("sampling", ["equispaced", "random", "poisson", "radial", "spiral"])
def test_simulated_data_reconstructs_to_its_image(sampling, nifti, tmp_path, capsys):
    assert (
        run(
            "simulate", nifti, "--out", tmp_path, "--sampling", sampling, "--acceleration", 3, "--central", 16
        )
        == 0
    )
    result = reconstruct(capsys.readouterr().out.strip())
    assert gap(np.load(tmp_path / "a.reference.npy"), IMAGES) < 1e-5
    assert gap(result.image, IMAGES) < 0.06
    assert result.record["noise_sigma"] == pytest.approx(
        (0.01 * np.percentile(IMAGES, 99, (1, 2))).tolist(), rel=0.1
    )
    if sampling not in ("radial", "spiral"):
        assert result.voxel_mm == (4, 2, 1.5)
        with scans.h5py.File(tmp_path / "a.h5") as file:
            assert (file["kspace"][()] != 0).mean() == pytest.approx(1 / 3, rel=0.06)


def test_a_dicom_series_is_ordered_by_position_and_leaks_nothing(tmp_path):
    (folder := tmp_path / "series").mkdir()
    dataset = pydicom.dcmread(get_testdata_file("MR_small.dcm", download=False))
    pixels = dataset.pixel_array.copy()
    for name, z in zip("abc", (2, 0, 1), strict=True):
        dataset.ImagePositionPatient, dataset.PixelData = [0, 0, 3 * z], (pixels * (1 + z)).tobytes()
        dataset.save_as(folder / name)
    assert run("simulate", folder, "--out", tmp_path) == 0
    assert gap(np.load(tmp_path / "series.reference.npy"), pixels * np.arange(1.0, 4)[:, None, None]) < 1e-5
    assert dataset.PatientID.encode() not in (tmp_path / "series.h5").read_bytes()
    dataset.EchoTime = 99
    dataset.save_as(folder / "second echo")
    assert run("simulate", folder, "--out", tmp_path, "--overwrite") == 1


@pytest.mark.parametrize(
    "flags", [[], ["--beam", "fan", "--arc", 220], ["--beam", "cone", "--image-size", 32]]
)
def test_simulated_ct_reconstructs_to_its_reference(flags, tmp_path):
    series = pictures.write_series(tmp_path / "ct", 1000 * pictures.anatomy() - 1000)
    assert run("simulate", series, "--out", tmp_path, *flags) == 0
    reference, result = np.load(tmp_path / "ct.reference.npy"), reconstruct(tmp_path / "ct.npy")
    assert (result.unit, result.voxel_mm[0]) == ("HU", pytest.approx(3))
    assert gap(result.image + 1000, reference + 1000) < 0.1
    mass = (reference / 1000 + 1).sum() * np.prod(result.voxel_mm[1:])
    assert mass == pytest.approx(pictures.anatomy().sum() * np.prod(pictures.SPACING), rel=0.02)
    assert run("simulate", series, "--out", tmp_path, "--views", 9, "--coils", 2) == 1


def test_a_fully_sampled_scan_is_undersampled_once(tmp_path, capsys):
    kspace, out = scans.kspace(scans.phantom(96, 48, 48)[None])[0], tmp_path / "out"
    path = raw.write(tmp_path / "a.h5", raw.header((96, 48, 1), (48, 48, 1)), raw.lines(kspace))
    assert run("simulate", path, "--out", out, "--acceleration", 2.5, "--central", 10) == 0
    assert gap(reconstruct(out / "a.h5").image, np.load(out / "a.reference.npy")) < 0.06
    for source, folder, cause in [
        (path, tmp_path, "the input itself"),
        (path, out, "in the way"),
        (out / "a.h5", out / "again", "already"),
    ]:
        assert run("simulate", source, "--out", folder) == 1
        assert cause in capsys.readouterr().err


def test_images_are_sent_to_simulate_and_damaged_ones_refused(nifti, tmp_path, capsys):
    assert run("reconstruct", nifti, "--out", tmp_path) == 1
    assert "simulate" in capsys.readouterr().err
    nifti.write_bytes(nifti.read_bytes()[:-200])
    assert (
        run("simulate", nifti, get_testdata_file("MR_truncated.dcm", download=False), "--out", tmp_path) == 1
    )
    assert len(capsys.readouterr().err.splitlines()) == 2


def test_inspect_says_what_reconstruct_would_do(tmp_path, capsys):
    kspace = scans.kspace(scans.phantom(96, 48, 48)[None], coils=20, sigma=0.05)[0]
    which = np.flatnonzero(scans.lines(48, step=2))
    readouts = [r for n in range(3) for r in raw.lines(kspace, which, counters={"contrast": n})]
    path = raw.write(tmp_path / "a.h5", raw.header((96, 48, 1), (48, 48, 1)), readouts)
    sinogram = scans.write_sinogram(tmp_path / "b.npy", scans.counts(scans.geometry()), scans.geometry())
    assert run("inspect", path, sinogram) == 0
    printed = capsys.readouterr().out
    for fact in (
        "ISMRMRD",
        "1 x 48 x 48",
        "3 volumes, by contrast",
        "compressed to 16",
        "30 lines",
        "40 x 13",
        "40 views",
        "HU",
    ):
        assert fact in printed
