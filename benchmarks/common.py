"""Timing, tables, and the scans that benchmarks share."""

import json
import math
import runpy
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from pydicom import dcmread
from pydicom.data import get_testdata_file
from skimage.transform import resize

from ddfire_med import Reconstruction, load_prior, reconstruct
from ddfire_med.evaluation import sampling, simulate
from ddfire_med.evaluation.references import read_any
from ddfire_med.evaluation.simulate_ct import CTSimulation
from ddfire_med.io.volume import Volume

SHARED = Path(__file__).resolve().parents[2] / "shared"

# A forked child inherits its parent's peak memory, so a command is started by a small process.
_MEASURED = "import resource as r, subprocess as s, sys, time; t = time.perf_counter(); "
_MEASURED += "s.run(sys.argv[1:], check=True); "
_MEASURED += "print(time.perf_counter() - t, r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def head(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float | np.floating) else f"{c}" for c in cells),
        "|",
        flush=True,
    )


def seconds(work: Callable[[], object], repeats: int = 3, warm_ups: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(warm_ups + repeats):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return float(np.median(times[warm_ups:]))


def process(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak gigabytes of a Python process."""
    words = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    taken, kilobytes = subprocess.check_output(words, stderr=subprocess.DEVNULL).split()[-2:]
    return float(taken), int(kilobytes) / 2**20


def command(*arguments: object) -> tuple[float, float]:
    return process("-m", "ddfire_med", *arguments)


def network_seconds(modality: str, size: Sequence[int], device: torch.device) -> float:
    """The network's own time for one image: a plain eager call, channels-last, in float32 on a CPU and under
    float16 autocast on a GPU, at its best batch size."""
    prior = load_prior(modality, device, dtype=torch.float32)
    network, channels, sigma_shape = prior.network, len(prior.description.channels), (1, 1, 1)
    if (plain := SHARED / "priors/network.py").exists():
        network, sigma_shape = runpy.run_path(str(plain))["UNet"](channels), ()
        network.load_state_dict(prior.network.state_dict())
        network.to(device, memory_format=torch.channels_last)

    def per_image(batch: int) -> float:
        x = torch.randn(batch, channels, *(16 * math.ceil(n / 16) for n in size), device=device)
        with (
            torch.inference_mode(),
            torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"),
        ):
            return seconds(lambda: network(x, x.new_ones(batch, *sigma_shape)), 5) / batch

    return min(map(per_image, (1, 32 if device.type == "cuda" else 2)))


def anatomy(modality: str, side: int, slices: int = 1) -> np.ndarray:
    """Copies of one of pydicom's samples, on which nothing was tuned: MRI from 0 to 1, or CT in HU."""
    name = "examples_overlay.dcm" if modality == "mri" else "CT_small.dcm"
    image = resize(
        dcmread(get_testdata_file(name, download=False)).pixel_array, (side, side), preserve_range=True
    )
    inside = np.hypot(*(np.indices(image.shape) - side / 2)) < 0.47 * side
    image = inside * image / image.max() if modality == "mri" else np.where(inside, image - 1024, -1000)
    return image[None].repeat(slices, 0).astype(np.float32)


def mri_file(folder: Path, coils: int, side: int, slices: int) -> Path:
    """A quarter of the lines."""
    kspace = simulate.multicoil_kspace(anatomy("mri", side), coils, 0.01)[0]
    with h5py.File(path := folder / f"mri-{slices}x{coils}x{side}.h5", "w") as file:
        stored = file.create_dataset("kspace", (slices, *kspace.shape), kspace.dtype)
        for index in range(slices):
            stored[index] = kspace * sampling.equispaced_lines(side, 4, side // 12)
    return path


def ct_file(folder: Path, side: int, slices: int, **scan: Any) -> Path:
    volume = Volume(anatomy("ct", side), "HU", (1, 256 / side, 256 / side))
    counts, keys, _ = CTSimulation(**scan).measure(volume)
    np.save(path := folder / f"ct-{slices}x{side}-{counts.shape[1]}.npy", counts.repeat(slices, 0))
    path.with_suffix(".geometry.json").write_text(json.dumps(keys))
    return path


CASES = ["mri/lines4.h5", "mri/lines8.h5", "mri/radial32.cfl"]
CASES += [f"ct/{name}.npy" for name in ("views60", "views20", "arc120", "lowdose", "disc30")]


def score(image: np.ndarray, reference: np.ndarray) -> tuple[float, float]:
    """PSNR and SSIM, by the script that comes with the cases."""
    return runpy.run_path(str(SHARED / "cases/score.py"))["score"](image, reference)


def photo_crops() -> torch.Tensor:
    """Four of 128 x 128, from -1 to 1."""
    paths = sorted(SHARED.glob("real/photos/*.png"))[::2]
    return torch.from_numpy(np.stack([read_any(path).image[:, 64:192, 64:192] for path in paths])) / 127.5 - 1


def truth(modality: str, slices: Sequence[int]) -> np.ndarray:
    """Of the cases, on which nothing was tuned."""
    return np.load(SHARED / f"cases/{modality}/reference.npy")[list(slices)]


def measured(images: np.ndarray, **scan: Any) -> tuple[Callable[..., Reconstruction], np.ndarray]:
    """`reconstruct` for a simulated scan of these images, and its reference."""
    if images.min() < -900:
        counts, keys, images = CTSimulation(**scan).measure(Volume(images, "HU", (1, 1.4, 1.4)))
        return partial(
            reconstruct, counts, geometry=keys | {"slice_spacing_mm": None}, progress=False
        ), images
    mask = sampling.equispaced_lines(images.shape[-1], scan["acceleration"], 18)
    kspace = simulate.multicoil_kspace(images, 8, scan.get("noise", 0.01)) * mask
    return partial(reconstruct, kspace, progress=False), images


def best_tv(solve: Callable[..., Reconstruction], reference: np.ndarray) -> np.ndarray:
    """Total variation at the weight that this very reference prefers, climbing by factors of 2."""

    @cache
    def at(weight: float) -> tuple[float, np.ndarray]:
        return score(image := solve(solver="tv", weight=weight).image, reference)[0], image

    weight = 16.0
    while (better := max(weight, weight / 2, weight * 2, key=lambda each: round(at(each)[0], 2))) != weight:
        weight = better
    return at(weight)[1]
