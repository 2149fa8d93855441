"""The MONAI transforms, the inferer and the bundle, in MONAI's own machinery."""

import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pictures
import pytest
import raw
import scans
import torch
from dense import flat, gap, matrix_of
from monai import transforms as mt
from monai.apps.reconstruction.fastmri_reader import FastMRIReader
from monai.apps.reconstruction.transforms.dictionary import EquispacedKspaceMaskd, RandomKspaceMaskd
from monai.data import CacheDataset, DataLoader, Dataset, MetaTensor
from monai.engines import SupervisedEvaluator
from monai.handlers import MeanDice

import ddfire_med.monai
from ddfire_med import FIRE, InputError, Problem, load_prior, reconstruct, restore
from ddfire_med.io.volume import Volume
from ddfire_med.monai import (
    LoadScand,
    RandSimulateScand,
    Reconstruct,
    Reconstructd,
    ReconstructionInferer,
    Restored,
    transform_operator,
)
from ddfire_med.monai.tensors import to_tensor
from ddfire_operators import adjoint_error

IMAGES = pictures.anatomy(2, (48, 40))
KEYS = scans.geometry(slice_spacing_mm=3.0, image_size=[50, 44])


def fastmri(path, coils=6, mask=True):
    return scans.write_fastmri(path, scans.kspace(IMAGES, coils) * (scans.lines(40, step=2) if mask else 1))


@pytest.mark.parametrize("kind", ["fastmri", "ismrmrd", "ct"])
def test_the_transforms_give_what_the_command_gives(kind, tmp_path):
    path = tmp_path / "a.h5"
    if kind == "ismrmrd":
        readouts = [r for n in range(2) for r in raw.lines(scans.kspace(IMAGES)[n], counters={"contrast": n})]
        raw.write(path, raw.header((48, 40, 1)), readouts)
    else:
        path = (
            fastmri(path)
            if kind == "fastmri"
            else scans.write_sinogram(tmp_path / "a.npy", scans.counts(KEYS, 3), KEYS)
        )
    assert pictures.run("reconstruct", path, "--out", tmp_path / "out", "--nfe", 4, "--device", "cpu") == 0
    theirs = mt.LoadImage(ensure_channel_first=True)(tmp_path / "out/a.nii.gz")
    ours = mt.Compose([LoadScand("scan"), Reconstructd("scan", nfe=4, device="cpu")])({"scan": path})["scan"]
    torch.testing.assert_close(ours.as_tensor(), theirs.as_tensor(), atol=0, rtol=0)
    if kind == "ct" or nibabel.load(tmp_path / "out/a.nii.gz").header["sform_code"]:
        np.testing.assert_allclose(ours.affine, theirs.affine, atol=1e-4)
    np.testing.assert_allclose(ours.pixdim, theirs.pixdim, atol=1e-5)
    assert "PATIENT" not in repr(ours.meta)


class Brightest(torch.nn.Conv3d):
    """Segments what is above 300 HU."""

    def __init__(self):
        super().__init__(1, 1, 1)
        self.weight.data.fill_(1)
        self.bias.data.fill_(-300)

    def forward(self, x):
        return (super().forward(x) > 0).float()


def test_from_a_raw_file_to_a_saved_segmentation(tmp_path):
    path = scans.write_sinogram(tmp_path / "a.npy", scans.counts(KEYS, 3), KEYS)
    mt.Compose(
        [
            LoadScand("scan"),
            Reconstructd("scan", nfe=8),
            mt.Orientationd("scan", "RAS"),
            mt.Spacingd("scan", (2, 2, 3)),
            mt.Lambdad("scan", Brightest()),
            mt.SaveImaged("scan", output_dir=tmp_path, output_postfix="seg", separate_folder=False),
        ]
    )({"scan": str(path)})
    file = nibabel.load(tmp_path / "a_seg.nii.gz")
    points = nibabel.affines.apply_affine(file.affine, np.argwhere(file.get_fdata()))
    x, y, radius, _ = 192 * np.array(scans.DISCS[1])
    np.testing.assert_allclose(points.mean(0), [x, y, 3], atol=1)
    assert len(points) == pytest.approx(3 * np.pi * radius**2 / 4, rel=0.1)


@pytest.mark.parametrize("masking", [RandomKspaceMaskd, EquispacedKspaceMaskd])
def test_monais_own_reader_and_masks_are_taken(masking, tmp_path):
    header = scans.header((48, 40), (32, 40))
    path = scans.write_fastmri(tmp_path / "a.h5", scans.kspace(IMAGES), ismrmrd_header=header)
    steps = [mt.LoadImaged("k", reader=FastMRIReader, dtype=np.complex64), masking("k", [0.3], [2])]
    data = mt.Compose([*steps, Reconstructd(["k_masked", "k"], nfe=8)]).set_random_state(0)({"k": path})
    for key in ("k", "k_masked"):
        assert gap(data[key][0].permute(2, 1, 0).as_tensor(), IMAGES[:, 8:40]) < 0.05
        np.testing.assert_allclose(data[key].pixdim, (1.1, 0.8, 4))
    with pytest.raises(InputError, match="imaginary part"):
        Reconstruct()(torch.ones(2, 6, 48, 40))


def test_caches_and_loader_workers_take_unequal_coil_counts(tmp_path):
    data = [{"scan": str(fastmri(tmp_path / f"{coils}.h5", coils))} for coils in (3, 5)]
    steps = mt.Compose([LoadScand("scan"), Reconstructd("scan", nfe=3, device="cpu")])
    cached = next(iter(DataLoader(CacheDataset(data, steps, num_workers=2), batch_size=2)))["scan"]
    forked = next(iter(DataLoader(Dataset(data, steps), batch_size=2, num_workers=1, timeout=60)))["scan"]
    assert cached.shape == (2, 1, 40, 48, 2)
    torch.testing.assert_close(forked.as_tensor(), cached.as_tensor(), atol=1e-3, rtol=0)


def test_an_evaluator_reconstructs_and_segments_even_under_autocast(tmp_path, device):
    label = torch.from_numpy(scans.phantom(50, 44, 48).T > 1.3)[None, ..., None].float()
    paths = [scans.write_sinogram(tmp_path / f"{n}.npy", scans.counts(KEYS), KEYS) for n in "ab"]
    loader = DataLoader(
        Dataset([{"image": p, "label": label} for p in paths], LoadScand("image")), batch_size=2
    )
    inferer = ReconstructionInferer(nfe=8, device=device)
    metric = {
        "dice": MeanDice(output_transform=lambda out: ([o["pred"] for o in out], [o["label"] for o in out]))
    }
    evaluator = SupervisedEvaluator(
        device, loader, Brightest().to(device), inferer=inferer, key_val_metric=metric
    )
    evaluator.run()
    assert evaluator.state.metrics["dice"] > 0.9
    with torch.autocast(device.type, torch.bfloat16):
        images = inferer(next(iter(loader))["image"], load_prior("ct-fire", device))
    np.testing.assert_allclose(
        images[0, 0, ..., 0].T, reconstruct(paths[0], nfe=8, device=device).image[0], atol=1e-2
    )


def test_restored_matches_restore_and_moves_the_affine(tmp_path):
    affine = nibabel.affines.from_matvec(pictures.OBLIQUE * [1, 1.2, 4], [5, 6, 7])
    path = pictures.write_nifti(tmp_path / "a.nii", pictures.noisy(1000 * IMAGES - 1000, 10), affine)
    expected, load = restore(path, task="superresolve", nfe=3), mt.LoadImaged("x", ensure_channel_first=True)
    for steps in ([load], []):
        image = mt.Compose([*steps, Restored("x", "superresolve", nfe=3)])({"x": path})["x"]
        np.testing.assert_allclose(image[0].numpy().T, expected.image, atol=1e-2)
        np.testing.assert_allclose(image.affine, expected.affine, atol=1e-5)

    flat_image, holes = MetaTensor(torch.tensor(IMAGES[:1]).float()), torch.zeros(1, 48, 40, dtype=torch.bool)
    holes[:, 20:25, 8:13] = True
    filled = Restored("x", "inpaint", "holes", modality="mri")({"x": flat_image + 5 * holes, "holes": holes})[
        "x"
    ]
    assert gap(filled.as_tensor(), IMAGES[:1]) < 0.03


@pytest.mark.parametrize("modality", ["mri", "ct"])
def test_augmentation_is_random_behind_a_cache_and_repeats_with_its_seed(modality):
    offset, scale = (0, 1) if modality == "mri" else (-1000, 1000)
    image = to_tensor(Volume((scale * IMAGES + offset).astype("f4"), "", (3, 2, 2.5), modality=modality), {})
    steps = mt.Compose([mt.Identityd("x"), RandSimulateScand("x", modality, prob=1, acceleration=(2, 3))])
    dataset = CacheDataset([{"x": image}], steps)
    steps.set_random_state(1)
    first, second = dataset[0]["x"], dataset[0]["x"]
    steps.set_random_state(1)
    assert torch.equal(dataset[0]["x"], first)
    assert not torch.equal(first, second)
    assert torch.equal(first.affine, image.affine)
    assert 0.005 < gap(first.as_tensor() - offset, image.as_tensor() - offset) < 0.35


LINEAR = {
    "smoothing": mt.GaussianSmooth(1.0),
    "resizing": mt.Resize((4, 5), mode="bilinear"),
    "spacing": mt.Spacing((2.0, 1.5)),
    "affine": mt.Affine(0.4, image_only=True),
    "crop": mt.CenterSpatialCrop((3, 4)),
    "gibbs": mt.GibbsNoise(0.6),
    "compose": mt.Compose([mt.GaussianSmooth(0.7), mt.Flip(0), mt.Resize((3, 3))]),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.complex64])
@pytest.mark.parametrize("name", LINEAR)
def test_a_linear_transform_has_an_exact_adjoint(name, dtype):
    A = transform_operator(LINEAR[name], (1, 6, 7), dtype=dtype)
    x = torch.randn(2, 1, 6, 7, dtype=dtype)
    torch.testing.assert_close(A(x)[1].real, LINEAR[name](MetaTensor(x[1].real)).as_tensor())
    y = torch.randn_like(A(x))
    assert gap(flat(A.adjoint(y)), flat(y) @ matrix_of(A, x[:1])) < 1e-5
    assert adjoint_error(A) < 1e-5


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (
            mt.Compose([mt.Flip(), mt.Compose([mt.RandFlip(0.001)])]),
            "RandFlip cannot be an operator: it is random",
        ),
        (mt.OneOf([mt.Flip()]), "random"),
        (mt.NormalizeIntensity(), "not linear"),
        (mt.ShiftIntensity(0.1), "not linear"),
        (mt.ThresholdIntensity(50, above=False), "not linear"),
        (mt.Lambda(lambda x: x + 1e-3 * torch.rand_like(x)), "another result"),
        (mt.Lambda(lambda x: x.detach()), "autograd"),
    ],
)
def test_other_transforms_are_refused_with_the_reason(transform, cause):
    with pytest.raises(InputError, match=cause):
        transform_operator(transform, (1, 6, 7))


def test_fire_inverts_a_transform():
    x, A = torch.tensor(IMAGES[:1, None]).float(), transform_operator(mt.GaussianSmooth(1.5), (1, 48, 40))
    y = A(x) + 0.005 * torch.randn_like(x)
    assert gap(FIRE(nfe=10)(Problem(A, y, 0.005), load_prior("ct")), x) < 0.5 * gap(y, x)


def test_the_bundle_reconstructs_a_folder(tmp_path):
    for name in ("a", "b"):
        (tmp_path / "in" / name).mkdir(parents=True)
        fastmri(tmp_path / "in" / name / "scan.h5")
    config = Path(ddfire_med.monai.__file__).with_name("bundle") / "configs/inference.json"
    flags = ["--config_file", config, "--input_dir", tmp_path / "in", "--output_dir", tmp_path / "out"]
    subprocess.run([sys.executable, "-m", "monai.bundle", "run", *flags], check=True, cwd=tmp_path)
    for name in ("a", "b"):
        assert gap(nibabel.load(tmp_path / f"out/{name}/scan_ddfire.nii.gz").get_fdata().T, IMAGES) < 0.05
