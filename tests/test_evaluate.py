"""`evaluate`: its figures against scikit-image and SciPy, and its files."""

import csv
import sys

import numpy as np
import pictures
import pytest
import scans
from pictures import run
from PIL import Image
from scipy import stats
from skimage import data, metrics

from ddfire_med import reconstruct
from ddfire_med.cli.evaluate import NATURAL
from ddfire_med.evaluation.tasks import TASKS


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name, pixels in {
        "=a": data.astronaut()[::8, ::8],
        "b": data.coffee()[::8, ::8],
        "c": data.camera()[::8, ::8],
    }.items():
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


def evaluate(out, *arguments, status=0):
    assert run("evaluate", *arguments, "--out", out) == status
    with (out / "scores.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_command_offers_every_task():
    assert set(NATURAL) == set(TASKS)


def test_solvers_and_budgets_are_compared_where_they_apply(photos, tmp_path, capsys):
    solvers = ["fire", "dpir:weight=0.3,nfe=3", "tv", "hio:iterations=5", "fbp"]
    rows = evaluate(
        out := tmp_path / "out",
        photos,
        "--task",
        "denoise",
        "cdp",
        "--size",
        32,
        "--nfe",
        2,
        5,
        "--solvers",
        *solvers,
    )
    assert [(row["task"], row["solver"][:4], row["calls"]) for row in rows if row["reference"] == "'=a"] == [
        *(("denoise", *each) for each in [("fire", "2"), ("fire", "5"), ("dpir", "3"), ("tv", "0")]),
        *(("cdp", *each) for each in [("fire", "2"), ("fire", "5"), ("hio:", "0")]),
    ]
    values = [float(row["psnr"]) for row in rows if row["solver"] == "tv"]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert f"{np.mean(values):.2f} ± {(high - low) / 2:.2f}" in (table := capsys.readouterr().out)
    assert (out / "table.md").read_text("utf-8") == table
    assert all(np.array(Image.open(out / name)).std() > 10 for name in ("grid.png", "calls.png"))
    assert run("evaluate", photos, "--task", "denoise", "--out", out) == 1
    assert "in the way" in capsys.readouterr().err


def test_finished_mri_is_scored_as_fastmri_does(tmp_path):
    reference = (pictures.anatomy(3) * [[[1]], [[2]], [[5]]]).astype("f4")
    result = abs(pictures.noisy(reference, 0.2)).astype("f4")
    np.save(tmp_path / "scan.reference.npy", reference)
    (tmp_path / "theirs").mkdir()
    pictures.write_nifti(tmp_path / "theirs/scan.nii.gz", result)
    (row,) = evaluate(tmp_path / "out", tmp_path / "scan.reference.npy", "--results", tmp_path / "theirs")
    ssim = [
        metrics.structural_similarity(*pair, data_range=reference.max())
        for pair in zip(reference, result, strict=True)
    ]
    psnr = metrics.peak_signal_noise_ratio(reference, result, data_range=reference.max())
    expected = psnr, np.mean(ssim), metrics.normalized_root_mse(reference, result) ** 2
    assert [float(row[name]) for name in ("psnr", "ssim", "nmse")] == pytest.approx(expected, rel=1e-4)


def test_a_missing_or_misshapen_result_is_named_and_the_rest_scored(photos, tmp_path, capsys):
    (theirs := tmp_path / "theirs").mkdir()
    Image.open(photos / "b.png").point(lambda value: max(value - 10, 0)).save(theirs / "b.tif")
    Image.new("L", (9, 9)).save(theirs / "c.png")
    (row,) = evaluate(tmp_path / "out", photos, "--results", theirs, status=1)
    assert float(row["psnr"]) == pytest.approx(20 * np.log10(25.5), abs=0.4)
    first, second = capsys.readouterr().err.splitlines()
    assert "=a.png" in first
    assert "0 results" in first
    assert "c.png" in second


@pytest.mark.parametrize(("task", "flags"), [("mri", ["--acceleration", 2]), ("ct", ["--views", 20])])
def test_simulating_gives_what_simulate_and_reconstruct_give(task, flags, tmp_path):
    image = scans.phantom(48, 48)[None]
    pictures.write_nifti(path := tmp_path / "a.nii.gz", image if task == "mri" else 1000 * (image - 1))
    solvers = ["--solvers", "fire", "fbp", "zero-filled", "--nfe", 5]
    direct = evaluate(tmp_path / "direct", path, "--task", task, *flags, *solvers)
    assert run("simulate", path, "--out", tmp_path / "raw", *flags) == 0
    raw = evaluate(tmp_path / "from raw", tmp_path / "raw", "--task", "raw", *solvers)
    reconstruct(tmp_path / f"raw/a.{'h5' if task == 'mri' else 'npy'}", tmp_path / "done", nfe=5)
    (finished,) = evaluate(tmp_path / "scored", tmp_path / "raw", "--results", tmp_path / "done")
    assert [row["psnr"] for row in direct] == [row["psnr"] for row in raw]
    assert (finished["psnr"], finished["calls"]) == (direct[0]["psnr"], "5")
    assert float(direct[0]["psnr"]) > float(direct[1]["psnr"]) + 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--solvers", "fire:nfe"], "name=value"),
        (["--solvers", "fier"], "not among"),
        (["--solvers", "fbp"], "none of these"),
        (["--views", 9], "views applies to the task ct"),
        (["--size", 30], "multiple of 4"),
        (["--perceptual"], "ddfire-med[perceptual]"),
    ],
)
def test_mistakes_are_explained(flags, cause, photos, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torchmetrics.image.lpip", None)
    assert run("evaluate", photos, "--task", "denoise", "--out", tmp_path / "out", *flags) == 1
    assert cause in capsys.readouterr().err
