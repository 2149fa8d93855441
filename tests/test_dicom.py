"""Reading and writing DICOM, against dciodvfy, dcm2niix and highdicom."""

import json
import shutil
from pathlib import Path

import highdicom
import nibabel
import numpy as np
import pictures
import pydicom
import pytest
import scans
from pictures import assert_same_in_the_world, assert_valid, converted, read_series, run, write_series
from pydicom.data import get_testdata_file

from ddfire_med import InputError, reconstruct, restore
from ddfire_med.io.images.opening import read_image
from ddfire_med.io.images.series import stacks

HU = pictures.noisy(1000 * pictures.anatomy() - 1000, 20)
QUICK = {"task": "denoise", "nfe": 2, "progress": False}
TASKS = {
    "denoise": {},
    "in plane": {"task": "superresolve"},
    "through plane": {"task": "superresolve", "through_plane": True, "factor": 3},
}


def as_nifti(volume):
    return nibabel.Nifti1Image(volume.image.T, volume.affine)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("modality", ["CT", "MR"])
def test_our_dicom_is_valid_and_agrees_with_our_nifti(modality, task, tmp_path):
    folder = write_series(tmp_path / "a", HU if modality == "CT" else abs(HU + 1000), modality=modality)
    dicom, nifti = (
        restore(folder, tmp_path / kind, format=kind, **QUICK | TASKS[task]) for kind in ("dicom", "nifti")
    )
    assert_valid(dicom.path)
    assert_same_in_the_world(converted(dicom.path, tmp_path / "theirs"), nibabel.load(nifti.path), 0.501)
    before, after = converted(folder, tmp_path / "before"), nibabel.load(nifti.path)
    centres = [nibabel.affines.apply_affine(f.affine, (np.array(f.shape) - 1) / 2) for f in (before, after)]
    np.testing.assert_allclose(*centres, atol=1e-3)
    assert after.header["qform_code"] == after.header["sform_code"] == 1


def test_a_result_joins_its_study_and_carries_nothing_stale(tmp_path):
    name = {
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "山田^Zoë",
        "WindowCenter": 40,
        "WindowWidth": 9,
    }
    sources, _ = read_series(write_series(tmp_path / "a", HU, **name))
    result = restore(tmp_path / "a", tmp_path / "out", **QUICK)
    files, values = read_series(result.path)
    for file, source in zip(files, sources, strict=True):
        for key in ("PatientName", "PatientID", "StudyInstanceUID", "StudyDate", "FrameOfReferenceUID"):
            assert file[key].value == source[key].value
        assert file.SeriesInstanceUID == files[0].SeriesInstanceUID != source.SeriesInstanceUID
        assert file.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
        assert (file.ImageType, file.ContentQualification) == (["DERIVED", "SECONDARY", "AXIAL"], "RESEARCH")
        assert "WindowCenter" not in file
        assert not any(element.tag.is_private for element in file)
    assert len({file.SOPInstanceUID for file in files + sources}) == 8
    np.testing.assert_allclose(values, result.image, atol=0.501)
    assert highdicom.get_volume_from_series(files).spacing == pytest.approx((3, *pictures.SPACING), abs=1e-4)
    other = restore(tmp_path / "a", tmp_path / "other", **QUICK | {"nfe": 3})
    assert read_series(other.path)[0][0].SeriesInstanceUID != files[0].SeriesInstanceUID


def test_patient_details_reach_nothing_but_dicom(tmp_path):
    write_series(tmp_path / "a", HU, PatientName="SECRET", PatientID="SECRET", SeriesDescription="SECRET")
    assert (
        run("restore", tmp_path / "a", "--out", tmp_path / "o", "--task", "denoise", "--format", "nifti") == 0
    )
    files = [path for path in (tmp_path / "o").rglob("*") if path.is_file()]
    assert len(files) == 5
    assert not any(b"SECRET" in path.read_bytes() or "SECRET" in path.name for path in files)
    assert b"SECRET" not in nibabel.load(tmp_path / "o/a.nii.gz").header.binaryblock


@pytest.mark.parametrize("heights", [[0, 3, 6, 9], [0, 3, 9, 12]], ids=["even", "a slice is missing"])
def test_tilted_and_uneven_stacks_keep_every_position_and_their_padding(heights, tmp_path):
    padded = np.where(np.arange(48) < 3, -3024, HU)
    sources, _ = read_series(write_series(tmp_path / "a", padded, np.array(heights), shear=0.3))
    files, values = read_series(restore(tmp_path / "a", tmp_path / "out", **QUICK).path)
    assert_valid(tmp_path / "out/a")
    for file, source in zip(files, sources, strict=True):
        np.testing.assert_allclose(file.ImagePositionPatient, source.ImagePositionPatient, atol=1e-4)
    assert (values[..., :3] == files[0].PixelPaddingValue).all()
    assert files[0].PixelPaddingValue == -3024
    assert values[..., 3:].min() > -1150
    if heights[-1] == 12:
        with pytest.raises(InputError, match="unevenly spaced"):
            restore(tmp_path / "a", tmp_path / "out", format="nifti", **QUICK)
    else:
        file = nibabel.load(restore(tmp_path / "a", tmp_path / "out", format="nifti", **QUICK).path)
        assert file.header["qform_code"] == 0
        np.testing.assert_allclose(
            file.affine[:3] @ [0, 0, 3, 1] * [-1, -1, 1], sources[3].ImagePositionPatient, 1e-4
        )


def test_a_folder_is_split_into_echoes_and_times_and_the_rest_is_passed_over(tmp_path, capsys):
    folder, images = tmp_path / "in/study", abs(HU + 1000)
    for prefix, scale, keys in [
        ("a", 1.0, {"EchoTime": 5}),
        ("b", 0.5, {"EchoTime": 10}),
        ("c", 1.0, {"EchoTime": 5, "ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}),
        ("d", 2.0, {"SeriesNumber": 2, "SeriesInstanceUID": "1.2.3", "AcquisitionNumber": 2}),
        ("e", 3.0, {"SeriesNumber": 2, "SeriesInstanceUID": "1.2.3", "AcquisitionNumber": 1}),
        ("f", 1.0, {"SeriesNumber": 3, "ImageType": ["ORIGINAL", "PRIMARY", "LOCALIZER"]}),
    ]:
        write_series(folder, scale * images, modality="MR", prefix=prefix, **keys)
    shutil.copy(next(folder.glob("a*")), folder / "a copy")
    for name in ("DICOMDIR", "reportsi.dcm"):
        shutil.copy(get_testdata_file(name, download=False), folder)
    (folder / "notes.txt").write_text("not an image")
    flags = ["--task", "denoise", "--nfe", 2, "--format", "npy"]
    assert run("restore", tmp_path / "in", "--out", tmp_path / "out", *flags) == 0
    means = {
        path.stem: np.load(path).mean((-1, -2, -3)) / images.mean() for path in tmp_path.glob("out/*.npy")
    }
    assert means.keys() == {"study_1_e1", "study_1_e2", "study_2"}
    assert [means["study_1_e1"], means["study_1_e2"], *means["study_2"]] == pytest.approx(
        [1, 0.5, 3, 2], rel=0.1
    )
    messages = capsys.readouterr().err
    for what in ("phase images", "a localiser", "a DICOMDIR", "Basic Text SR"):
        assert what in messages


def test_a_series_spread_over_folders_is_one_but_a_copy_is_another(tmp_path):
    write_series(tmp_path / "a", HU[:2], np.array([0, 3]))
    write_series(tmp_path / "b", HU[2:], np.array([6, 9]))
    (whole,) = stacks(sorted(tmp_path.glob("*/*")))
    np.testing.assert_array_equal(read_image(whole).image, HU.round())
    shutil.copytree(tmp_path / "a", tmp_path / "c")
    assert len(list(stacks(sorted(tmp_path.glob("[ac]/*"))))) == 2


@pytest.mark.parametrize(
    "syntax", ["bigendian", "implicit", "RLE", "jp2klossless", "jpeg_ls_lossless", "padded"]
)
def test_transfer_syntaxes(syntax):
    plain, other = (
        read_image(Path(get_testdata_file(f"MR_small{end}.dcm", download=False)))
        for end in ("", f"_{syntax}")
    )
    np.testing.assert_array_equal(plain.image, other.image)


@pytest.mark.parametrize("kept", [140, 700, -1000])
def test_a_damaged_file_fails_by_name(kept, tmp_path, capsys):
    victim = sorted(write_series(tmp_path / "a", HU).iterdir())[1]
    victim.write_bytes(victim.read_bytes()[:kept])
    assert run("restore", tmp_path / "a", "--out", tmp_path / "out", "--task", "denoise", "--nfe", 1) == 1
    assert victim.name in capsys.readouterr().err


def test_reconstruct_sends_images_to_restore(tmp_path, capsys):
    folder = write_series(tmp_path / "a", HU)
    assert run("reconstruct", folder, next(folder.iterdir()), "--out", tmp_path / "out") == 1
    assert capsys.readouterr().err.count("restore improves") == 2


def test_raw_data_becomes_valid_dicom(tmp_path):
    keys = scans.geometry(slice_spacing_mm=2.5)
    sinogram = scans.write_sinogram(tmp_path / "ct.npy", scans.counts(keys, 3), keys)
    study = write_series(tmp_path / "study", HU)
    dicom = reconstruct(sinogram, tmp_path / "a", solver="fbp", format="dicom", study=study)
    nifti = reconstruct(sinogram, tmp_path / "a", solver="fbp")
    assert_valid(dicom.path)
    assert_same_in_the_world(converted(dicom.path, tmp_path / "b"), nibabel.load(nifti.path), 0.501)
    assert read_series(dicom.path)[0][0].StudyInstanceUID == read_series(study)[0][0].StudyInstanceUID

    kspace = scans.write_fastmri(tmp_path / "mr.h5", 1e-7 * scans.kspace(scans.phantom(32, 32)[None]))
    result = reconstruct(kspace, tmp_path / "a", solver="zero-filled", format="dicom", phase=True)
    for folder, expected in ((result.path, result.image), (tmp_path / "a/mr.phase", result.phase)):
        assert_valid(folder)
        file = pydicom.dcmread(folder / "00001.dcm")
        assert ("ImageOrientationPatient" not in file, file.PatientName) == (True, "")
        np.testing.assert_allclose(
            file.pixel_array * file.RescaleSlope, expected[0], atol=1e-4 * expected.max()
        )


def test_phase_is_that_of_the_object(tmp_path):
    image = scans.phantom(32, 40) * np.exp(1j * np.linspace(-2, 2, 40))
    np.save(tmp_path / "a.npy", scans.to_kspace(image)[None, None].astype("c8"))
    assert run("reconstruct", tmp_path / "a.npy", "--out", tmp_path, "--phase") == 0
    phase, inside = nibabel.load(tmp_path / "a.phase.nii.gz").get_fdata().T[0], abs(image) > 0.5
    np.testing.assert_allclose(phase[inside], np.angle(image)[inside], atol=0.03)


def test_real_files_are_read_as_dcm2niix_reads_them(shared, tmp_path):
    real = shared / "real"
    abdomen = as_nifti(read_image(real / "ct-abdomen"))
    assert_same_in_the_world(abdomen, converted(real / "ct-abdomen", tmp_path / "ct"), 0)

    for form in ("cl", "enh"):
        found = [each for each in stacks(sorted(real.glob(f"mr-fieldmap/{form}/*"))) if not each.passed_over]
        assert sorted(each.label for each in found) == ["2001_e1", "2001_e2"]
        for stack in found:
            path = real / f"mr-fieldmap-nifti/2001_WIP_fcMRI_Field_Mapping_cl_{stack.label[-2:]}.nii.gz"
            theirs, notes = (
                nibabel.load(path),
                json.loads(path.with_suffix("").with_suffix(".json").read_text()),
            )
            displayed = theirs.dataobj.get_unscaled() * notes["PhilipsRescaleSlope"]
            assert_same_in_the_world(
                as_nifti(read_image(stack)), nibabel.Nifti1Image(displayed, theirs.affine), 0.05
            )

    (tmp_path / "one").mkdir()
    shutil.copy(real / "mr-mosaic-syntaxes/1.dcm", tmp_path / "one")
    expected, mosaics = converted(tmp_path / "one", tmp_path / "two"), sorted(real.glob("mr-mosaic-*/*.dcm"))
    assert len(mosaics) >= 7
    for path in mosaics:
        assert_same_in_the_world(as_nifti(read_image(path)), expected, 0)


@pytest.mark.cases
@pytest.mark.parametrize(
    ("name", "series"), [("ct-head-tilted", 1), ("mr-fieldmap", 4), ("mr-mosaic-syntaxes/7.dcm", 1)]
)
def test_real_series_are_restored_to_valid_dicom(name, series, shared, tmp_path):
    assert run("restore", shared / "real" / name, "--out", tmp_path, "--task", "denoise", "--nfe", 1) == 0
    folders = [path for path in tmp_path.glob("[!.]*") if path.is_dir()]
    assert len(folders) == series
    for folder in folders:
        assert_valid(folder)
