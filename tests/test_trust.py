"""Samples and their deviation, flags for wrong inputs, and inputs that must give no anatomy."""

import json

import nibabel
import numpy as np
import pytest
import scans
import sigpy.mri
from pictures import run
from scipy.ndimage import binary_erosion, gaussian_filter

from ddfire_med import InputError, reconstruct

SIDE = 64
TRUTH = scans.phantom(SIDE, SIDE)


def test_samples_give_their_mean_and_a_deviation_that_follows_the_error(tmp_path, device):
    scans.write_fastmri(
        path := tmp_path / "scan.h5", scans.kspace(TRUTH[None], sigma=0.03) * scans.lines(SIDE, 5)
    )
    assert (
        run(
            "reconstruct",
            path,
            "--out",
            tmp_path / "o",
            "--samples",
            3,
            "--keep-samples",
            "--eta",
            1,
            "--device",
            device,
        )
        == 0
    )
    mean, std, *samples = (
        nibabel.load(tmp_path / f"o/scan{part}.nii.gz").get_fdata().T[0]
        for part in ("", ".std", ".sample1", ".sample2", ".sample3")
    )
    np.testing.assert_allclose(mean, np.mean(samples, axis=0), atol=1e-5)
    np.testing.assert_allclose(
        samples[0], reconstruct(path, solver="ddfire", eta=1, device=device).image[0], atol=1e-5
    )
    assert np.corrcoef(*(gaussian_filter(x, 1).ravel() for x in (std, abs(mean - TRUTH))))[0, 1] > 0.6
    record = json.loads((tmp_path / "o/scan.json").read_text())
    assert (record["solver"]["name"], record["samples"], record["prior"]["name"]) == ("DDfire", 3, "mri")


def test_fewer_views_widen_the_deviation():
    few, many = (
        reconstruct(scans.counts(keys), geometry=keys, samples=2, nfe=12)
        for keys in map(scans.geometry, (6, 60))
    )
    assert few.std.mean() > 1.5 * many.std.mean() > 0
    assert not few.samples


@pytest.mark.parametrize("options", [{"samples": 1}, {"keep_samples": True}, {"samples": 2, "solver": "fbp"}])
def test_samples_that_cannot_be_drawn_are_refused(options):
    with pytest.raises(InputError, match="samples"):
        reconstruct(scans.kspace(TRUTH[None]), **options)


@pytest.mark.parametrize("fault", [None, "maps", "motion"])
def test_wrong_mri_is_flagged(fault, recwarn):
    kspace, hints = scans.kspace(TRUTH[None]), {}
    if fault == "maps":
        hints["maps"] = sigpy.mri.birdcage_maps((6, SIDE, SIDE))[None, :, ::-1].copy()
    elif fault == "motion":
        kspace[..., SIDE // 2 + 3 :] = scans.kspace(np.roll(TRUTH, 3, (0, 1))[None])[..., SIDE // 2 + 3 :]
    record = reconstruct(kspace * scans.lines(SIDE), nfe=10, **hints).record
    assert bool(record["doubt"]) == bool(fault) == any(each.category is RuntimeWarning for each in recwarn)


@pytest.mark.parametrize("fault", [None, "offset", "angles", "motion"])
def test_wrong_ct_is_flagged_on_the_terminal_and_in_the_report(fault, tmp_path, capsys):
    keys = scans.geometry(60, detector_offset_mm=0.0)
    counts = scans.counts(keys)
    if fault == "motion":
        counts[:, 30:] = np.roll(counts[:, 30:], 3, -1)
    elif fault:
        keys |= (
            {"detector_offset_mm": 8.0}
            if fault == "offset"
            else {"angles_deg": [2 * a for a in keys["angles_deg"]]}
        )
    scans.write_sinogram(tmp_path / "scan.npy", counts, keys)
    assert run("reconstruct", tmp_path / "scan.npy", "--out", tmp_path / "o", "--nfe", 10) == 0
    texts = capsys.readouterr().err, (tmp_path / "o/report.html").read_text("utf-8")
    assert [
        ("seems to move" if fault == "motion" else "does not explain the data of 1") in text for text in texts
    ] == [bool(fault)] * 2


def test_a_uniform_phantom_stays_uniform(device):
    disc = [(0.0, 0.0, 0.4, 1.0)]
    inner = binary_erosion((flat := scans.phantom(SIDE, SIDE, discs=disc)) > 0.99, iterations=3)
    image = reconstruct(scans.kspace(flat[None], sigma=0.02) * scans.lines(SIDE), device=device).image[0]
    assert np.abs(image[inner] - 1).max() < 0.03
    keys = scans.geometry(20)
    counts = (
        np.random.default_rng(0).poisson(1e5 * np.exp(-scans.chords(keys, discs=disc)))[None].astype("f4")
    )
    image = reconstruct(counts, geometry=keys, device=device).image[0]
    assert np.abs(image[binary_erosion(scans.phantom(48, 48, discs=disc) > 0.99, iterations=3)]).max() < 15


def test_pure_noise_gives_no_anatomy(device):
    kspace = (scans.complex_noise((1, 6, SIDE, SIDE)) * scans.lines(SIDE)).astype("c8")
    ours, plain = (reconstruct(kspace, solver=s, device=device).image[0] for s in ("fire", "zero-filled"))
    assert ours.std() < 0.5 * plain.std()
    assert gaussian_filter(ours, 2).max() < gaussian_filter(plain, 2).max()
    keys = scans.geometry(20)
    counts = np.random.default_rng(0).poisson(1e5, scans.counts(keys).shape).astype("f4")
    assert np.abs(reconstruct(counts, geometry=keys, device=device).image + 1000).max() < 10
