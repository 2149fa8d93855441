"""Text as people type it gives the clean result, and seeded damage gives a result or one of our errors."""

import json
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pictures
import pytest
import scans
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pictures import run
from PIL import Image

from ddfire_med import InputError, load_prior, reconstruct, restore
from ddfire_med.batch.cases import gather
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.io.hints import Hints
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.priors import BUNDLED

IMAGE = pictures.noisy(pictures.anatomy(1), 0.05, rician=True)
KEYS = scans.geometry(8, detectors=21, image_size=12, pixel_mm=16.0, detector_spacing_mm=16.0)
VALUES = st.sampled_from(
    [None, True, -1, 0, 3, 0.5, 1e30, 10**40, "", "2", "fan", "nan", [], [1, 2], [[1]], {}, {"a": 1}]
)
fuzzing = settings(max_examples=120, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_data_list_as_people_type_it_in_a_folder_as_they_name_it(encoding, tmp_path):
    (folder := tmp_path / "Études du cœur").mkdir()
    pictures.write_nifti(folder / "séance 1.nii.gz", IMAGE)
    case = {
        "noise": "0.05",
        "factor": "3",
        "through_plane": "false",
        "modality": "MRI",
        "image": "séance 1.nii.gz",
    }
    (folder / "list.json").write_text(
        json.dumps([case], indent=1, ensure_ascii=False), encoding, newline="\r\n"
    )
    flags = ["--task", "superresolve", "--format", "npy", "--nfe", 2]
    assert run("restore", folder / "list.json", "--out", folder / "résultats", *flags) == 0
    clean = restore(
        folder / "séance 1.nii.gz", task="superresolve", modality="mri", noise=0.05, factor=3, nfe=2
    )
    np.testing.assert_array_equal(np.load(folder / "résultats/séance 1.npy"), clean.image)


def test_a_mistyped_key_in_a_data_list_is_named(tmp_path):
    (tmp_path / "list.json").write_text(json.dumps([{"image": "a.nii", "label": "b.nii", "modalty": "ct"}]))
    with pytest.raises(InputError, match=r"list\.json.*'modalty'.*'modality'"):
        gather([tmp_path / "list.json"], tmp_path, Restoration(task="denoise"), None)


@fuzzing
@given(st.dictionaries(st.sampled_from(list(GeometryFile.model_fields)), VALUES, min_size=1, max_size=2))
def test_any_values_in_a_geometry(changes):
    with suppress(InputError):
        assert np.isfinite(reconstruct(scans.counts(KEYS), geometry=KEYS | changes, solver="fbp").image).all()


@fuzzing
@given(st.sampled_from([Hints(), Restoration(task="superresolve")]), st.data())
def test_any_values_in_a_data_list(tmp_path, how, data):
    keys = data.draw(st.dictionaries(st.sampled_from([*vars(how), "image", "study"]), VALUES, max_size=2))
    (tmp_path / "list.json").write_text(json.dumps({"test": [{"image": "a.nii"} | keys]}))
    with suppress(InputError):
        assert gather([tmp_path / "list.json"], tmp_path, how, None) or keys["image"] == []


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif", "a.nii", "kernel.txt"])
@pytest.mark.filterwarnings("ignore")
def test_damaged_images(name, tmp_path):
    picture, path = Image.fromarray((100 * IMAGE[0]).astype("u1")), tmp_path / name
    picture.save(tmp_path / "a.png")
    options = {"task": "denoise", "modality": "mri" if "nii" in name else None, "noise": 1}
    if name == "kernel.txt":
        np.savetxt(path, np.ones((3, 3)), "%.1f")
        options |= {"task": "deblur", "kernel": path}
    else:
        pictures.write_nifti(path, IMAGE) if "nii" in name else picture.save(path)
    whole, rng, refused = np.fromfile(path, "u1"), np.random.default_rng(0), []
    for _ in range(60):
        damaged = whole.copy()
        damaged[rng.integers(min(len(whole), 350), size=3)] = rng.integers(256, size=3)
        damaged.tofile(path)
        try:
            result = restore(
                tmp_path / "a.png" if "kernel" in name else path,
                solver="tv",
                iterations=1,
                progress=False,
                **options,
            )
            assert result.image.size
        except InputError as error:
            refused.append(name in str(error))
    assert refused
    assert all(refused)


def test_damaged_priors(tmp_path):

    whole, rng, refused = np.fromfile(BUNDLED["ct"], "u1"), np.random.default_rng(0), 0
    for _ in range(20):
        damaged = whole.copy()
        damaged[rng.integers(8, 900)] = rng.integers(48, 58)
        damaged.tofile(tmp_path / "a.safetensors")
        try:
            load_prior(tmp_path / "a.safetensors")
        except InputError:
            refused += 1
    assert refused > 5


def test_absurd_sizes_are_refused_under_a_cap_on_memory(tmp_path):
    (raw := tmp_path / "raw").mkdir()
    (raw / "a.hdr").write_text("# Dimensions\n100000 100000 1 8\n")
    (raw / "a.cfl").write_bytes(bytes(80))
    scans.write_sinogram(raw / "b.npy", scans.counts(KEYS), KEYS | {"image_size": 4097})
    with (raw / "c.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<c8", "fortran_order": False, "shape": (10**5,) * 3}
        )
    pictures.write_nifti(nifti := tmp_path / "d.nii", IMAGE)
    nifti.write_bytes(nifti.read_bytes()[:42] + np.full(3, 32000, "<i2").tobytes() + nifti.read_bytes()[48:])
    tifffile.imwrite(tiff := tmp_path / "e.tif", np.ones((9, 9), "u1"))
    with tifffile.TiffFile(tiff, mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength"):
            file.pages.first.tags[tag].overwrite(10**6)
    script = f"""
import resource, torch
from ddfire_med.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
flags = ["--out", {str(tmp_path / "out")!r}, "--no-progress", "--device", "cpu"]
main(["reconstruct", *{[str(raw / name) for name in ("a.cfl", "b.npy", "c.npy")]}, *flags])
main(["restore", {str(nifti)!r}, {str(tiff)!r}, "--task", "denoise", *flags])
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, timeout=100
    )
    complaints = [line for line in printed.stderr.splitlines() if line.startswith("ddfire-med")]
    assert len(complaints) == 5
    assert all("limit" in line or "truncated" in line for line in complaints)
