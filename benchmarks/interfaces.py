"""Whole jobs through each interface, against the time of as many calls of the network alone."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nibabel
import numpy as np
import torch
from PIL import Image
from skimage.data import astronaut

from benchmarks.common import anatomy, command, ct_file, head, mri_file, network_seconds, row, seconds
from ddfire_med import reconstruct, restore
from ddfire_med.evaluation.simulate_mri import MRISimulation
from ddfire_med.monai import Reconstruct, Restore


def jobs(folder: Path, slices: int) -> Iterator[tuple[str, Path, dict[str, Any]]]:
    rng = np.random.default_rng(0)

    def nifti(name: str, image: np.ndarray) -> Path:
        nibabel.save(nibabel.Nifti1Image(image.T.astype("f4"), np.eye(4)), folder / f"{name}.nii.gz")
        return folder / f"{name}.nii.gz"

    yield "MRI, 8 x 192 x 192", mri_file(folder, 8, 192, slices), {}
    yield "MRI, 16 x 320 x 320", mri_file(folder, 16, 320, slices), {}
    radial = MRISimulation(sampling="radial", acceleration=8).run(
        nifti("radial", anatomy("mri", 256, slices // 4)), folder
    )
    yield "radial MRI, 8 x 256 x 256", radial, {}
    yield "CT, 192 x 192, 30 views", ct_file(folder, 192, slices, views=30), {}
    yield "CT, 512 x 512, 60 views", ct_file(folder, 512, slices, views=60), {}
    noisy = abs(anatomy("mri", 256, slices) + rng.normal(0, 0.02, (slices, 256, 256, 2)) @ [1, 1j])
    yield "denoising MRI, 256 x 256", nifti("mri", noisy), {"task": "denoise", "modality": "mri"}
    Image.fromarray(astronaut()).resize((1536, 1024)).save(picture := folder / "picture.jpg")
    yield "denoising a picture, 1536 x 1024", picture, {"task": "denoise", "noise": 10}


def report(label: str, path: Path, task: dict[str, Any], out: Path, device: torch.device) -> None:
    solve = partial(restore if task else reconstruct, path, device=device, progress=False, **task)
    solve(nfe=2)  # compiles the kernels
    record = solve().record
    slices = 1 if record["modality"] == "rgb" else math.prod(record["shape"][:-2])
    calls = record["solver"]["settings"]["nfe"]
    network = calls * slices * network_seconds(record["modality"], record["shape"][-2:], device)
    monai = seconds(partial((Restore if task else Reconstruct)(device=device, **task), path), 1, 0)
    flags = [f"--{name}={value}" for name, value in task.items()]
    whole, peak = command(
        "restore" if task else "reconstruct", path, "--out", out, "--device", device, *flags
    )
    ratios = (taken / network for taken in (record["seconds"], monai, whole))
    row(label, slices, calls, f"{1000 * record['seconds'] / slices:.0f}", *ratios, peak)


def main(device: torch.device) -> None:
    head("Job", "Slices", "Calls", "ms a slice", "Python", "MONAI", "Command", "Peak GB")
    with TemporaryDirectory() as name:
        for job in jobs(Path(name), 32 if device.type == "cuda" else 4):
            report(*job, Path(name, "out"), device)
