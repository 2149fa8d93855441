"""`ddfire-med train`."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pictures
import pytest
import scans
import torch
from dense import gap
from pictures import run
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

from ddfire_med import InputError, load_prior, reconstruct
from ddfire_med.evaluation.simulate import line_integrals, photon_counts
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.training import data, trainer
from ddfire_med.training.crops import Crops


def foam(seed, side=64):
    """Round holes in a disc, which is no anatomy."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side)) - side / 2
    image = np.hypot(x, y) < 0.45 * side
    for a, b in rng.uniform(-side / 2, side / 2, (45, 2)):
        image &= np.hypot(x - a, y - b) > 2.6
    return image.astype("f4")


@pytest.fixture
def foams(tmp_path):
    (tmp_path / "in").mkdir()
    for subject in range(5):
        stack = pictures.noisy(1000 * np.stack([foam(10 * subject + n) for n in range(4)]) - 1000, 1)
        pictures.write_nifti(tmp_path / f"in/{subject}.nii", stack)
    return ["train", tmp_path / "in", "--modality", "ct", "--crop", 32, "--device", "cpu", "--out"]


@pytest.mark.cases
def test_fine_tuning_on_a_new_kind_of_image_improves_its_reconstruction(foams, tmp_path):
    assert run(*foams, tmp_path / "foam.safetensors", "--steps", 80, "--batch-size", 8) == 0
    keys = scans.geometry(16, detectors=96, detector_spacing_mm=1, pixel_mm=1, image_size=64)
    truth = np.stack([foam(seed) for seed in (100, 101, 102)])
    integrals = line_integrals(scans.WATER * truth.repeat(2, 1).repeat(2, 2), GeometryFile(**keys).geometry())
    counts = photon_counts(integrals, keys["incident_counts"])
    before, after = (
        gap(reconstruct(counts, geometry=keys, prior=prior).image / 1000 + 1, truth)
        for prior in ("ct", tmp_path / "foam.safetensors")
    )
    print(f"fine-tuning gains {20 * np.log10(before / after):.2f} dB")
    assert after < 0.9 * before


def test_an_interrupted_training_resumes_to_the_same_weights(foams, tmp_path, monkeypatch, capsys):
    flags, draw, calls = ["--steps", 5, "--batch-size", 1, "--validation", 0], Crops.draw, []
    monkeypatch.setattr(trainer, "_CHECKPOINT_STEPS", 2)
    assert run(*foams, tmp_path / "whole.safetensors", *flags) == 0

    def interrupted(*arguments):
        calls.append(1)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return draw(*arguments)

    monkeypatch.setattr(Crops, "draw", interrupted)
    path = tmp_path / "parts.safetensors"
    assert run(*foams, path, *flags) == 130
    assert run(*foams, path, *flags, "--seed", 1) == 1
    assert "other data or settings" in capsys.readouterr().err
    assert run(*foams, path, *flags) == 0
    assert len(calls) == 4 + 3
    torch.testing.assert_close(load_file(path), load_file(tmp_path / "whole.safetensors"), atol=0, rtol=0)
    assert not path.with_suffix(".checkpoint").exists()
    assert run(*foams, path, *flags) == 1


def test_two_processes_train_from_scratch_into_a_file_that_describes_itself(foams, tmp_path):
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", "-m", "ddfire_med"]
    command = [
        sys.executable,
        *launch,
        *foams,
        tmp_path / "new.safetensors",
        "--init",
        "scratch",
        "--steps",
        24,
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        list(map(str, command)), check=True, env=environment, capture_output=True, text=True
    )
    before, after = map(float, re.search(r"sigma 0.5: from (\S+) to (\S+)", done.stderr).groups())
    assert after < 0.9 * before
    with safe_open(tmp_path / "new.safetensors", "pt") as file:
        notes = json.loads(file.metadata()["training"])
    assert (notes["subjects"], notes["init"]) == (4, "scratch")
    assert load_prior(tmp_path / "new.safetensors").description == load_prior("ct").description


def test_every_kind_of_source_comes_in_on_the_priors_scale_by_subject(tmp_path):
    images = pictures.anatomy(2)
    for name in ("one", "two"):
        pictures.write_series(tmp_path / name, 700 * images, modality="MR", PatientID="same")
        pictures.write_nifti(tmp_path / f"sub-07_{name}.nii.gz", 1e-4 * images)
        Image.fromarray((100 * images[0]).astype("u1")).save(tmp_path / f"x@{name}.png")
    scans.write_fastmri(tmp_path / "raw.h5", 3 * scans.kspace(images))
    pictures.write_series(tmp_path / "ct", 1000 * images - 1000)
    pictures.write_series(tmp_path / "phase", images, modality="MR", ImageType=["ORIGINAL", "PRIMARY", "P"])
    told = []
    subjects = data.load([tmp_path], "mri", told.append)
    assert sorted(map(len, subjects.values())) == [2, 2, 4, 4]
    assert len(told) == 2
    for slices in subjects.values():
        assert gap(1.6 * slices[0].float().norm(dim=0), images[0]) < 0.05
    training, held = data.split(subjects, 0.3, 0)
    assert (len(held), training.keys() | held.keys(), training.keys() & held.keys()) == (
        2,
        subjects.keys(),
        set(),
    )
    assert Crops(subjects, "mri", 32, torch.device("cpu")).draw(20, torch.Generator()).shape == (
        20,
        2,
        32,
        32,
    )

    photos = Crops(data.load([tmp_path], "rgb", told.append), "rgb", 16, torch.device("cpu"))
    assert photos.draw(9, torch.Generator()).abs().max() <= 1
    scans.write_fastmri(tmp_path / "raw.h5", scans.kspace(images) * scans.lines(48))
    with pytest.raises(InputError, match=r"raw\.h5: it is undersampled"):
        data.load([tmp_path], "mri", told.append)


@pytest.mark.parametrize("modality", ["mri", "ct"])
def test_training_on_iterates_lowers_the_error_of_fire_on_another_subject(modality, tmp_path, capsys):
    for name, size in (("a", 60), ("b", 56)):
        images = pictures.anatomy(4, (size, 64))
        pictures.write_nifti(
            tmp_path / f"{name}.nii.gz", images if modality == "mri" else 1000 * (images - 1)
        )
    flags = ["--modality", modality, "--init", modality, "--iterates", "--steps", 20, "--crop", 64]
    assert pictures.run("train", tmp_path, *flags, "--out", tmp_path / "out/p.safetensors") == 0
    before, after = map(float, re.search(r"in fire: from (\S+) to (\S+)", capsys.readouterr().err).groups())
    assert after < 0.99 * before


def test_blending_keeps_a_share_of_the_change(tmp_path):
    pictures.write_nifti(tmp_path / "a.nii.gz", 1000 * (pictures.anatomy(2, (64, 64)) - 1))

    def weights(prior):
        return torch.cat([each.flatten() for each in load_prior(prior, dtype=torch.float32).parameters()])

    changes, flags = [], ["--modality=ct", "--steps=2", "--learning-rate=0.01", "--overwrite"]
    for blend in (1, 0.25):
        out = tmp_path / "p.safetensors"
        assert pictures.run("train", tmp_path, *flags, "--blend", blend, "--out", out) == 0
        changes.append(weights(out) - weights("ct"))
    assert (changes[1] - changes[0] / 4).norm() < 0.02 * changes[0].norm()
