"""Each task against a classical method, the noise estimates, and NIfTI files as users have them."""

import json

import nibabel
import numpy as np
import pictures
import pytest
from dense import gap
from pictures import noisy, run, write_nifti
from scipy.ndimage import gaussian_filter, zoom
from skimage.restoration import denoise_nl_means
from skimage.transform import iradon, radon

from ddfire_med import InputError, restore

CLEAN = pictures.anatomy(2, (64, 72))
UNITS = {"mri": (0, 3e-5), "ct": (-1000, 1000)}


def restored(images, modality, folder, **options):
    """Through a file in the modality's units, and back."""
    zero, unit = UNITS[modality]
    path = write_nifti(folder / "a.nii", zero + unit * images)
    return (restore(path, modality=modality, progress=False, **options).image - zero) / unit


@pytest.mark.parametrize("modality", UNITS)
def test_denoising_leaves_no_bias_in_tissue_or_background(modality, tmp_path, device):
    image = restored(noisy(CLEAN, 0.06, modality == "mri"), modality, tmp_path, task="denoise", device=device)
    assert np.sqrt(np.mean((image - CLEAN) ** 2)) < 0.03
    assert image[CLEAN == 1].mean() == pytest.approx(1, abs=0.006)
    assert abs(image[CLEAN == 0].mean()) < 0.025  # Rician noise alone has a mean of 0.075


@pytest.mark.parametrize("sigma", [0.02, 0.1])
@pytest.mark.parametrize("kind", ["rician", "blanked background", "white", "correlated"])
def test_the_noise_is_measured(kind, sigma):
    clean = pictures.anatomy(2, (160, 160))
    images = noisy(clean, sigma, rician=kind in ("rician", "blanked background"))
    if kind == "correlated":
        noise = gaussian_filter(images - clean, (0, 0.6, 0.6))
        images = clean + sigma * noise / noise.std()
    images = {"rician": images, "blanked background": images * (clean > 0)}.get(kind, images - 1)
    result = restore(1000 * images, task="denoise", modality="mri", nfe=1, progress=False)
    assert result.record["modality"] == ("ct" if kind in ("white", "correlated") else "mri")
    assert result.record["noise_sigma"][0] == pytest.approx(1000 * sigma, rel=0.15)


@pytest.mark.parametrize("modality", UNITS)
def test_superresolution_beats_splines(modality, tmp_path, device):
    coarse = noisy(CLEAN.reshape(2, 32, 2, 36, 2).mean((2, 4)), 0.005, modality == "mri")
    splines = zoom(coarse, (1, 2, 2), mode="nearest", grid_mode=True)
    assert gap(restored(coarse, modality, tmp_path, task="superresolve", device=device), CLEAN) < 0.7 * gap(
        splines, CLEAN
    )


@pytest.mark.parametrize("modality", UNITS)
def test_thick_slices_are_made_thin(modality, tmp_path, device):
    fine = pictures.scans.spheres((48, 40, 40), (3.5, 4, 4))
    thick = noisy(fine.reshape(16, 3, 40, 40).mean(1), 0.005, modality == "mri")
    image = restored(
        thick, modality, tmp_path, task="superresolve", through_plane=True, factor=3, device=device
    )
    assert gap(image, fine) < 0.8 * gap(zoom(thick, (3, 1, 1), mode="nearest", grid_mode=True), fine)


@pytest.mark.parametrize("modality", UNITS)
def test_deblurring_follows_the_pixel_size(modality, tmp_path, device):
    blurred = noisy(gaussian_filter(CLEAN, (0, 2 / 1.5, 2 / 1.25)), 0.005, modality == "mri")
    image = restored(blurred, modality, tmp_path, task="deblur", blur=2 * 2.355, device=device)
    assert gap(image, CLEAN) < 0.5 * gap(blurred, CLEAN)


@pytest.mark.parametrize("modality", UNITS)
def test_inpainting_changes_only_the_holes_of_a_mask_in_any_orientation(modality, tmp_path, device):
    holes = np.zeros(CLEAN.shape, bool)
    holes[1, 20:28, 8:22] = True
    flipped = np.diag([-1.25, 1.5, 3, 1])
    flipped[0, 3] = 71 * 1.25
    mask = write_nifti(tmp_path / "mask.nii.gz", holes[..., ::-1], flipped)
    spoilt = np.where(holes, 9, noisy(CLEAN, 0.01, modality == "mri"))
    image = restored(spoilt, modality, tmp_path, task="inpaint", mask=mask, device=device)
    np.testing.assert_allclose(image[~holes], spoilt[~holes], atol=1e-6)
    assert gap(image[holes], CLEAN[holes]) < 0.2


def test_a_nifti_file_keeps_its_axes_forms_scale_time_and_gaps(tmp_path):
    """Sagittal slices on the first axis, in metres, stored as scaled integers."""
    series = np.stack([scale * noisy(CLEAN, 0.05, True) for scale in (1, 0.8, 0.9)], axis=-1)
    affine = np.diag([0.005, -0.001, 0.001, 1])
    file = nibabel.Nifti1Image(series, affine, dtype="i2")
    file.set_sform(affine, "mni")
    file.set_qform(nibabel.affines.from_matvec(affine[:3, :3], [0.1, 0, 0]), "scanner")
    file.header.set_xyzt_units("meter", "msec")
    file.header["pixdim"][4], file.header["descrip"] = 800, "TE=3;Name=SECRET"
    nibabel.save(file, tmp_path / "a.nii.gz")
    result = nibabel.load(restore(tmp_path / "a.nii.gz", tmp_path / "out", task="denoise").path)
    header = result.header
    assert (result.shape, result.get_data_dtype(), header.get_xyzt_units()) == (
        series.shape,
        "f4",
        ("mm", "msec"),
    )
    assert (header["sform_code"], header["qform_code"], header.get_zooms()) == (
        4,
        1,
        pytest.approx((5, 1, 1, 800)),
    )
    np.testing.assert_allclose([header.get_qform()[0, 3], header.get_sform()[0, 3]], [100, 0], atol=1e-4)
    assert gap(result.get_fdata()[..., 1], 0.8 * CLEAN) < 0.04
    assert b"SECRET" not in header.binaryblock

    gaps = np.where(CLEAN > 0, noisy(CLEAN, 0.05), np.nan)
    np.testing.assert_array_equal(np.isnan(restored(gaps, "mri", tmp_path, task="denoise")), CLEAN == 0)


def test_undeclared_padding_is_not_taken_for_tissue():
    images = np.where(np.arange(72) < 5, -2048, 1000 * noisy(CLEAN, 0.02) - 1000)
    result = restore(images, task="denoise")
    assert (result.image[..., :5] == -2048).all()
    assert abs(result.image[..., 5:7].mean() + 1000) < 10
    assert max(result.record["data_residual"]) < 1


def test_the_modality_is_asked_for_only_where_it_is_in_doubt(tmp_path, capsys):
    path, flags = write_nifti(tmp_path / "a.nii", noisy(CLEAN, 0.05, True)), ["--task", "denoise", "--nfe", 1]
    assert run("restore", path, "--out", tmp_path / "a", *flags) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "--modality" in line
    assert run("restore", path, "--out", tmp_path / "a", "--prior", "mri", *flags) == 0
    (tmp_path / "a.json").write_text(json.dumps({"Modality": "MR"}), "utf-8-sig")
    assert run("restore", path, "--out", tmp_path / "b", *flags) == 0


@pytest.mark.parametrize(
    ("images", "options", "cause"),
    [
        (np.angle(pictures.scans.complex_noise(CLEAN.shape)), {}, "being phase images"),
        (CLEAN.round(), {}, "map of labels"),
        (0 * CLEAN, {}, "empty"),
        (CLEAN + 0j, {}, "complex"),
        (CLEAN - 0.5, {}, "negative"),
        (CLEAN, {"factor": 2}, "factor applies to superresolve"),
        (CLEAN, {"task": "deblur"}, "needs --blur"),
        (CLEAN, {"task": "deblur", "blur": 2}, "no pixel size"),
        (CLEAN, {"task": "inpaint"}, "needs --mask"),
        (CLEAN, {"task": "inpaint", "mask": np.ones((3, 3))}, "does not fit"),
        (CLEAN, {"task": "superresolve", "through_plane": True}, "four or more"),
        (CLEAN, {"phase": True}, "only raw MRI"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(images, options, cause):
    with pytest.raises(InputError, match=cause):
        restore(images, **{"task": "denoise", "modality": "mri"} | options)


def test_a_header_that_claims_too_much_is_refused_before_reading(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 1000))
    header["vox_offset"] = 352
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(InputError, match="truncated"):
        restore(tmp_path / "a.nii", task="denoise")


def margin_over_nlm(images, clean, ours, floor):
    """In dB, over scikit-image's non-local means at the best of a search for each slice."""

    def error(image, truth):
        return 10 * np.log10(np.mean((image.clip(floor) - truth) ** 2))

    gains = []
    for image, truth, result in zip(images, clean, ours, strict=True):
        sigma = np.std((image - truth)[truth > truth.mean()])
        settings = [
            (*sizes, h * sigma, k * sigma)
            for sizes in ((5, 6), (7, 11))
            for h in (0.4, 0.55, 0.75, 1)
            for k in (0, 1)
        ]
        best = min(error(denoise_nl_means(image, p, d, h, sigma=s), truth) for p, d, h, s in settings)
        gains.append(best - error(result, truth))
    print(f"over non-local means: {np.round(gains, 2)} dB")
    return np.mean(gains)


@pytest.mark.cases
@pytest.mark.parametrize("share", [0.03, 0.08])
def test_rician_denoising_beats_non_local_means(share, shared):
    clean = nibabel.load(shared / "real/mr-brain/t1.nii.gz").get_fdata().T[[15, 30]]
    images = noisy(clean, share * np.percentile(clean, 99), rician=True)
    assert margin_over_nlm(images, clean, restore(images, task="denoise", modality="mri").image, 0) > 1.5


@pytest.mark.cases
@pytest.mark.parametrize("photons", [1e4, 1e5])
def test_low_dose_denoising_beats_non_local_means(photons, shared):
    clean = pictures.read_series(shared / "real/ct-abdomen")[1][[4]].clip(-1000)
    clean[0][np.hypot(*(np.indices((512, 512)) - 256)) > 255] = -1000
    angles, water = np.arange(720) / 4, 0.02 * 0.703
    counts = np.random.default_rng(0).poisson(photons * np.exp(-radon(water * (1 + clean[0] / 1000), angles)))
    images = 1000 * (iradon(-np.log(counts.clip(0.5) / photons), angles)[None] / water - 1)
    assert margin_over_nlm(images, clean, restore(images, task="denoise").image, -1000) > 1.5
