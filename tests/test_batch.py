"""Many cases in one command: finding, naming, resuming, sharing and reporting."""

import csv
import gc
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pictures
import pytest
import scans
import tifffile
import torch
from pictures import run

from ddfire_med import load_prior, reconstruct
from ddfire_med.cli import main

KEYS = scans.geometry(views=12)
HU = pictures.noisy(1000 * pictures.anatomy() - 1000, 20)


def sinogram(path, slices=1, size_mm=192):
    path.parent.mkdir(parents=True, exist_ok=True)
    return scans.write_sinogram(path, scans.counts(KEYS, slices, size_mm), KEYS)


def fbp(*arguments, out):
    return run("reconstruct", *arguments, "--out", out, "--solver", "fbp", "--no-progress")


def summary(out):
    with (out / "summary.csv").open(encoding="utf-8", newline="") as file:
        return {row["name"]: row for row in csv.DictReader(file)}


def images(out):
    """Everything but what holds the time."""
    timed = (".json", ".html", ".csv")
    return {p.relative_to(out): p.suffix in timed or p.is_dir() or p.read_bytes() for p in out.rglob("*")}


def test_a_folder_is_searched_and_namesakes_do_not_collide(tmp_path):
    top = tmp_path / "in"
    for size, name in enumerate(["one/scan.npy", "two/scan.npy", "one_scan.npy"]):
        sinogram(top / name, size_mm=100 + 20 * size)
    np.save(top / "one/scan.reference.npy", HU)
    (top / "one/notes.txt").write_text("hello")
    (top / "broken.h5").write_bytes(b"half a download")
    (top / "frames").mkdir()
    for number, view in enumerate(scans.counts(scans.geometry(views=120), 2).swapaxes(0, 1)):
        tifffile.imwrite(top / f"frames/{number}.tif", view)
    other = sinogram(tmp_path / "elsewhere/in/two/scan.npy")
    for _ in range(2):
        assert fbp(top, other.parents[1], top / "two/scan.npy", "--format", "npy", out=top / "out") == 1
        rows = summary(top / "out")
        assert [name for name, row in rows.items() if row["status"] != "done"] == ["broken"]
        assert len({np.load(top / "out" / row["image"]).sum() for row in rows.values() if row["image"]}) == 5
        assert len(rows) == 6


def test_a_data_list_gives_each_case_its_own_options(tmp_path):
    np.save(tmp_path / "bare.npy", scans.counts(KEYS))
    (tmp_path / "rays.json").write_text(json.dumps(KEYS))
    sinogram(tmp_path / "scans/a.npy")
    listing = {"name": "x", "training": [{"image": "bare.npy", "geometry": "rays.json", "label": "no"}]}
    (tmp_path / "list.json").write_text(json.dumps(listing | {"test": ["./scans/a.npy"]}), "utf-8-sig")
    assert fbp(tmp_path / "list.json", out=tmp_path / "out") == 0
    assert summary(tmp_path / "out").keys() == {"bare", "a"}
    assert fbp(tmp_path / "rays.json", out=tmp_path / "out") == 1


def test_a_rerun_skips_only_what_is_finished_and_unchanged(tmp_path):
    path, out = sinogram(tmp_path / "a.npy"), tmp_path / "out"

    def skipped(*flags):
        assert fbp(path, *flags, out=out) == 0
        return summary(out)["a"]["earlier"] == "True"

    assert [skipped(), skipped(), skipped("--redo"), skipped("--seed", 1), skipped()] == [0, 1, 0, 0, 0]
    for change in (
        lambda: np.save(path, np.load(path) + 1),
        lambda: path.with_suffix(".geometry.json").write_text(json.dumps(KEYS | {"pixel_mm": 4.1})),
        lambda: (out / "a.nii.gz").write_bytes((out / "a.nii.gz").read_bytes()[:-9]),
        (out / "a.nii.gz").unlink,
    ):
        change()
        assert [skipped(), skipped()] == [0, 1]
    assert "base64,/9j/" in (out / "report.html").read_text()


def test_nothing_of_the_users_is_replaced(tmp_path, capsys):
    series, out = pictures.write_series(tmp_path / "a", HU), tmp_path / "out"
    flags = ["--task", "denoise", "--nfe", 1, "--overwrite", "--redo"]
    assert run("restore", series, "--out", tmp_path, *flags) == 1
    assert "the input itself" in capsys.readouterr().err
    out.mkdir()
    (out / "report.html").write_text("mine")
    assert run("restore", series, "--out", out, *flags) == run("restore", series, "--out", out, *flags) == 0
    assert sorted(path.name for path in out.glob("*.html")) == ["report-2.html", "report.html"]
    (out / "a/outline.txt").write_text("mine")
    assert run("restore", series, "--out", out, *flags) == 1
    assert (out / "report.html").read_text() == (out / "a/outline.txt").read_text() == "mine"


@pytest.fixture
def study(tmp_path):
    for number in range(5):
        pictures.write_series(tmp_path / f"in/dicom{number}", HU[: 2 + number % 3] + number)
        pictures.write_nifti(tmp_path / f"in/nifti{number}.nii.gz", HU - number)
    return ["restore", str(tmp_path / "in"), "--task", "denoise", "--nfe", "2", "--no-progress", "--out"]


def die_at_step(arguments, steps):
    """SIGKILL at the given change to the file system, or sooner at a random time."""

    def hook(event, details):
        nonlocal steps
        touches = event in ("open", "os.rename", "os.mkdir", "os.remove", "os.rmdir")
        if touches and arguments[-1] in str(details[0]) and (steps := steps - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)
    torch.set_num_threads(1)
    sys.exit(main(arguments))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_run_killed_twenty_times_ends_as_an_uninterrupted_one(study, tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["test_batch", "ddfire_med.batch.runner"])

    def attempt(out, steps, seconds=None, flags=()):
        arguments = [*study[:-1], *flags, "--out", str(tmp_path / out)]
        (process := context.Process(target=die_at_step, args=(arguments, steps))).start()
        process.join(seconds)
        process.kill()
        process.join()
        return process.exitcode

    assert attempt("whole", -1) == 0
    rng, kills = np.random.default_rng(0), 0
    while kills < 20:
        # Other settings in between leave results that must not be taken for the right ones.
        flags = ("--seed", "1") if kills % 3 == 1 else ()
        kills += attempt("killed", int(rng.integers(1, 150)), rng.uniform(0.3, 2), flags) == -signal.SIGKILL
    assert attempt("killed", -1) == 0
    assert images(tmp_path / "killed") == images(tmp_path / "whole")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_disk_loses_nothing(study, tmp_path, capsys):
    import resource

    out = tmp_path / "out"
    assert main([*study, str(out)]) == 0
    before, limits = images(out), resource.getrlimit(resource.RLIMIT_FSIZE)
    records = {path: path.read_bytes() for path in out.glob("*.json")}
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        status = main([*study, str(out), "--seed", "1"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1
    assert capsys.readouterr().err.count("File too large") >= 10
    assert (images(out), {path: path.read_bytes() for path in records}) == (before, records)


@pytest.mark.parametrize("launcher", ["torchrun", "srun"])
def test_two_ranks_share_the_work_and_give_the_same_images(launcher, study, tmp_path):
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    command = ["-m", "ddfire_med", *study]
    subprocess.run([sys.executable, *command, tmp_path / "one"], env=environment, check=True)
    if launcher == "torchrun":
        meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        starts = [(["-m", "torch.distributed.run", "--nproc-per-node=2", *meeting], {})]
    else:
        starts = [([], {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PROCID": rank}) for rank in "01"]
    processes = [
        subprocess.Popen(
            [sys.executable, *start, *command, tmp_path / "two"],
            env=environment | more,
            stdout=subprocess.PIPE,
        )
        for start, more in starts
    ]
    assert b"".join(process.communicate()[0] for process in processes).count(b"two/") == 10
    assert not any(process.returncode for process in processes)
    assert images(tmp_path / "two") == images(tmp_path / "one")
    assert [row["earlier"] for row in summary(tmp_path / "two").values()] == ["False"] * 10


def test_running_out_of_gpu_memory_shrinks_the_batch():
    counts, prior, sizes = scans.counts(KEYS, 7), load_prior("ct"), []

    def small_gpu(noisy, sigma):
        sizes.append(len(noisy))
        if len(noisy) > 2:
            raise torch.OutOfMemoryError
        return prior(noisy, sigma)

    shrunk, plain = (
        reconstruct(counts, geometry=KEYS, prior=each, nfe=3).image for each in (small_gpu, prior)
    )
    assert sizes[:3] == [7, 3, 1]
    np.testing.assert_allclose(shrunk, plain, atol=0.5)


def test_reading_and_writing_overlap_with_solving(tmp_path, monkeypatch):
    from ddfire_med.case import Case, OpenCase

    events = []
    for kind, stage in ((Case, "open"), (OpenCase, "solve"), (OpenCase, "write")):
        original = getattr(kind, stage)

        def slow(*arguments, stage=stage, inner=original, **options):
            events.append((stage, 1))
            time.sleep(0.15)
            events.append((stage, -1))
            return inner(*arguments, **options)

        monkeypatch.setattr(kind, stage, slow)
    assert fbp(*(sinogram(tmp_path / f"{n}.npy") for n in range(4)), out=tmp_path / "out") == 0
    assert np.cumsum([change for _, change in events]).max() == 3


def test_hostile_names_stay_text_and_doubtful_cases_come_first(tmp_path, capsys):
    names = ["<img src=x onerror=alert(1)>", "=cmd|' calc'!A1", '"\x1b[2J\n{{7*7}}']
    for name in names:
        sinogram(tmp_path / f"in/{name}.npy")
    moved = scans.counts(scans.geometry(views=60))
    moved[:, 20:40] = np.roll(moved[:, 20:40], 7, axis=2)
    scans.write_sinogram(tmp_path / "in/z moved.npy", moved, scans.geometry(views=60))
    out = tmp_path / "out"
    assert run("reconstruct", tmp_path / "in", "--out", out, "--nfe", 10) == 0
    printed = capsys.readouterr()
    assert "\x1b[2J" not in printed.out + printed.err
    assert "z moved.npy: the model does not explain" in printed.err

    rows = list(summary(out).values())
    assert [row["status"] for row in rows] == ["doubtful", "done", "done", "done"]
    assert not any(cell.startswith("=") for row in rows for cell in row.values())
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(page := (out / "report.html").read_text("utf-8"))
    assert [dict(attributes)["src"][:15] for tag, attributes in tags if tag == "img"] == [
        "data:image/jpeg"
    ] * 4
    assert names[0] in texts
    assert str(tmp_path) not in page


def test_memory_does_not_grow_with_the_number_of_cases(tmp_path):
    def peak(count):
        for number in range(count):
            sinogram(tmp_path / f"{count}/{number}.npy", slices=4)
        gc.collect()
        tracemalloc.start()
        assert fbp(tmp_path / f"{count}", "--format", "npy", out=tmp_path / f"out{count}") == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    few, many = peak(5), peak(45)
    assert (many - few) / 40 < 12_000  # bytes, where one result takes 37,000
