"""From files and arrays to images in the right units, the right way round."""

import hashlib
import json

import nibabel
import numpy as np
import pytest
import scans
import torch
from dense import gap

from ddfire_med import FIRE, InputError, load_prior, reconstruct
from ddfire_med.priors import BUNDLED
from ddfire_med.solvers import make_solver

IMAGE = scans.phantom(57, 48)[None]
HU = 1000 * (scans.phantom(48, 48) - 1)


def rms(error):
    return np.sqrt(np.mean(error**2))


@pytest.mark.parametrize("coils", [1, 6, 24])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_mri_is_the_root_sum_of_squares_in_the_units_of_the_file(coils, unit, tmp_path, device):
    samples = scans.kspace(IMAGE, coils) * np.float32(unit)
    path = scans.write_fastmri(tmp_path / "a.h5", samples if coils > 1 else samples[:, 0])
    for solver in ("zero-filled", "cg-sense", "fire"):
        assert gap(reconstruct(path, solver=solver, device=device).image / unit, IMAGE) < 0.03


def test_whitening_leaves_the_units_alone():
    gains = np.linspace(1, 3, 6, dtype="f4")[:, None, None]
    expected = np.linalg.norm(scans.birdcage_maps((6, 57, 48)) * gains, axis=0) * IMAGE
    assert gap(reconstruct(scans.kspace(IMAGE) * gains, solver="zero-filled").image, expected) < 0.03


def test_fire_beats_the_classical_solvers(device):
    samples, keys = scans.kspace(IMAGE) * scans.lines(48, step=4), scans.geometry(views=10)
    mri = {
        s: gap(reconstruct(samples, solver=s, device=device).image, IMAGE)
        for s in ("zero-filled", "cg-sense", "fire")
    }
    ct = {
        s: rms(reconstruct(scans.counts(keys), geometry=keys, solver=s, device=device).image - HU)
        for s in ("fbp", "fire")
    }
    assert 2 * mri["fire"] < mri["cg-sense"] < mri["zero-filled"]
    assert 4 * ct["fire"] < ct["fbp"]


@pytest.mark.parametrize("solver", ["fire", "ddfire"])
@pytest.mark.parametrize("preset", [None, "published"])
def test_every_form_of_the_solver_works_on_both_modalities(solver, preset, device):
    settings = {"solver": solver, "preset": preset, "device": device}
    keys = scans.geometry(views=20)
    assert gap(reconstruct(scans.kspace(IMAGE), mask=scans.lines(48), **settings).image, IMAGE) < 0.06
    assert rms(reconstruct(scans.counts(keys), geometry=keys, **settings).image - HU) < 50


def test_oversampling_and_padding_are_removed(tmp_path):
    samples = scans.kspace(scans.phantom(114, 56, 48)[None], sigma=0.02)
    samples[..., :5] = samples[..., -4:] = 0
    path = scans.write_fastmri(
        tmp_path / "a.h5",
        samples,
        ismrmrd_header=scans.header((114, 56), (58, 48)),
        mask=scans.lines(56, step=2),
    )
    result = reconstruct(path)
    assert gap(result.image[0], scans.phantom(58, 48)) < 0.05
    assert result.record["noise_sigma"][0] == pytest.approx(0.02, rel=0.15)


def test_a_header_may_ask_for_more_than_there_is(tmp_path):
    path = scans.write_fastmri(
        tmp_path / "a.h5", scans.kspace(IMAGE), ismrmrd_header=scans.header((57, 48), (51, 64))
    )
    assert gap(reconstruct(path, solver="zero-filled").image, IMAGE[:, 3:-3]) < 0.03


def test_slices_may_be_empty_or_sampled_differently():
    points = np.random.default_rng(0).random((57, 48)) < 0.3
    points[22:36, 17:31] = True
    samples = scans.kspace(IMAGE.repeat(3, 0))
    samples[0] *= scans.lines(48)
    samples[1] = 0
    samples[2] *= points
    image = reconstruct(samples, batch_size=3).image
    assert not image[1].any()
    assert gap(image[[0, 2]], IMAGE.repeat(2, 0)) < 0.04


def test_noise_free_data_and_a_dead_coil_are_harmless():
    samples = scans.kspace(IMAGE, sigma=0) * scans.lines(48)
    with_dead_coil = np.concatenate([samples, 0 * samples[:, :1]], axis=1)
    result = reconstruct(with_dead_coil)
    assert gap(result.image, IMAGE) < 0.04
    assert result.record["doubt"] is None


def test_pure_noise_gives_no_anatomy():
    image = reconstruct(scans.kspace(0 * IMAGE, sigma=1.0) * scans.lines(48)).image
    assert image.max() < 3


@pytest.mark.parametrize("solver", ["fbp", "fire"])
@pytest.mark.parametrize("fan", [False, True])
@pytest.mark.parametrize("values", ["counts", "line_integrals"])
@pytest.mark.parametrize("water", [scans.WATER, None])
def test_ct_is_in_hounsfield_units_or_per_millimetre(solver, fan, values, water, device):
    keys = scans.geometry(views=60, values=values, water_mu_per_mm=water)
    if fan:
        keys |= {
            "beam": "fan",
            "source_to_axis_mm": 400,
            "source_to_detector_mm": 500,
            "angles_deg": range(0, 360, 4),
        }
    data = scans.counts(keys) if values == "counts" else scans.chords(keys)
    result = reconstruct(data, geometry=keys, solver=solver, device=device)
    assert result.unit == ("HU" if water else "1/mm")
    error = (result.image[0] if water else 1000 * (result.image[0] / scans.WATER - 1)) - HU
    assert abs(np.median(error[HU == 0])) < 5
    assert rms(error) < 60


@pytest.mark.parametrize("solver", ["fbp", "fire"])
@pytest.mark.parametrize(("detectors", "limit"), [(71, 40), (33, 150)], ids=["the image", "the detector"])
def test_an_object_wider_than_the_field_leaves_no_bright_rim(solver, detectors, limit):
    keys = scans.geometry(views=60, image_size=22, detectors=detectors)
    assert (
        rms(reconstruct(scans.counts(keys), geometry=keys, solver=solver).image - HU[13:-13, 13:-13]) < limit
    )


def test_starved_rays_and_empty_slices_are_harmless():
    keys = scans.geometry(views=120, incident_counts=60)
    counts = np.concatenate([scans.counts(keys), scans.counts(keys, size_mm=0)]).astype("u2")
    assert (counts[0] == 0).mean() > 0.01
    image = reconstruct(counts, geometry=keys).image
    assert rms(image[0] - HU) < 200
    assert rms(image[1] + 1000) < 50


@pytest.mark.parametrize("solver", ["fire", "ddfire"])
@pytest.mark.parametrize("modality", ["mri", "ct"])
def test_the_seed_fixes_a_slice_whatever_the_batch(solver, modality, device, monkeypatch):
    keys = scans.geometry(views=12) if modality == "ct" else None
    images = np.concatenate([IMAGE, 5 * IMAGE[:, ::-1], IMAGE**2])
    data = scans.counts(keys, 3) if keys else scans.kspace(images) * scans.lines(48, step=4)

    # With the network in float16, as on CUDA by default, batches agree only to a few parts in a thousand.
    prior = load_prior(modality, device).float()
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)

    def run(**settings):
        settings |= {"solver": solver, "prior": prior, "nfe": 5, "device": device}
        return reconstruct(data, geometry=keys, **settings).image + 1000 * bool(keys)

    together = run(batch_size=3)
    assert gap(run(batch_size=1), together) < 2e-4
    assert gap(run(batch_size=2), together) < 2e-4
    assert gap(run(seed=1), together) > 5e-3


def test_arrays_tensors_and_files_give_one_image(tmp_path):
    samples, mask = scans.kspace(IMAGE), scans.lines(48)
    expected = reconstruct(
        scans.write_fastmri(tmp_path / "no suffix", samples * mask), nfe=4, device="cpu"
    ).image
    with torch.autocast("cpu"):
        settings = {
            "solver": make_solver("fire", task="mri", nfe=4),
            "prior": load_prior("mri-fire"),
            "device": "cpu",
        }
        given = reconstruct(torch.from_numpy(samples).cdouble(), mask=torch.from_numpy(mask), **settings)
    assert np.array_equal(given.image, expected)


def test_ct_nifti_puts_the_object_at_its_coordinates(tmp_path):
    keys = scans.geometry(image_size=[50, 45])
    result = reconstruct(
        scans.write_sinogram(tmp_path / "a.npy", scans.counts(keys, 2), keys), tmp_path, solver="fbp"
    )
    image = nibabel.load(tmp_path / "a.nii.gz")
    assert np.array_equal(image.get_fdata().T, result.image)
    assert image.header.get_xyzt_units()[0] == "mm"
    assert np.allclose(image.get_qform(coded=True)[0], image.get_sform(coded=True)[0])
    bright = nibabel.affines.apply_affine(image.affine, np.argwhere(image.get_fdata() > 400).mean(0))
    assert bright[:2] == pytest.approx(192 * np.array(scans.DISCS[1][:2]), abs=1.5)


def test_mri_nifti_has_the_voxel_size_and_invents_no_orientation(tmp_path):
    reconstruct(scans.write_fastmri(tmp_path / "a.h5", scans.kspace(IMAGE)), tmp_path, solver="zero-filled")
    header = nibabel.load(tmp_path / "a.nii.gz").header
    assert header.get_data_shape() == (48, 57, 1)
    assert header.get_zooms() == pytest.approx((1.1, 0.8, 4.0))
    assert header["qform_code"] == header["sform_code"] == 0


def test_the_record_says_how_the_image_was_made_and_not_of_whom(tmp_path):
    (folder := tmp_path / "PATIENT-NAME").mkdir()
    path = scans.write_fastmri(folder / "a.h5", scans.kspace(IMAGE, sigma=0.05) * scans.lines(48))
    result = reconstruct(path, tmp_path, format="npy", nfe=10, seed=7)
    text = (tmp_path / "a.json").read_text()
    record = json.loads(text)
    assert "PATIENT-NAME" not in text
    assert np.array_equal(np.load(tmp_path / "a.npy"), result.image)
    assert record["prior"]["sha256"] == hashlib.sha256(BUNDLED["mri-fire"].read_bytes()).hexdigest()
    assert record["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert record["noise_sigma"] == pytest.approx([0.05], rel=0.1)
    assert record["data_residual"] == pytest.approx([0.95], abs=0.15)
    assert record["seconds"] > 0
    again = reconstruct(path, solver=FIRE(**record["solver"]["settings"]), seed=record["seed"])
    assert np.array_equal(again.image, result.image)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"solver": "fbp"}, "FBP is for ct"),
        ({"solver": "art"}, "'art' is not among"),
        ({"solver": "zero-filled", "nfe": 3}, "no option 'nfe'"),
        ({"solver": FIRE(), "nfe": 3}, "nfe: give options"),
        ({"preset": "fast"}, "no preset 'fast'"),
        ({"prior": "ct"}, "'ct' takes real"),
        ({"device": "cuda:99"}, "not available"),
        ({"seed": -1}, "seed"),
        ({"mask": np.ones(56)}, "does not fit"),
    ],
)
def test_bad_settings_are_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(scans.kspace(IMAGE), **settings)


@pytest.mark.parametrize("step", [1, 2])
def test_fire_removes_noise_from_well_sampled_data(step):
    image = scans.phantom(96, 96)[None]
    samples = scans.kspace(image, sigma=0.08) * scans.lines(96, step, central=20)
    assert gap(reconstruct(samples).image, image) < 0.3 * gap(
        reconstruct(samples, solver="cg-sense").image, image
    )


def test_anatomy_that_folds_over_leaves_no_central_artefact(device):
    coils = scans.birdcage_maps((8, 64, 96)) * scans.phantom(
        64, 96, discs=[(0, 0, 0.46, 1), *scans.DISCS[1:]]
    )
    folded = np.roll(coils, -24, -1).reshape(8, 64, 2, 48).sum(2)
    unfolded = scans.kspace(scans.phantom(64, 48)[None], coils=8)
    samples = np.concatenate(
        [scans.to_kspace(folded[None]) + 0.01 * scans.complex_noise(folded.shape), unfolded]
    )
    image = reconstruct(samples * scans.lines(48, step=2, central=16), batch_size=2, device=device).image
    assert gap(image[0], np.linalg.norm(folded, axis=0)) < 0.03
    assert gap(image[1], scans.phantom(64, 48)) < 0.03
