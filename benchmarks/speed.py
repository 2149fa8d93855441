"""Times reconstructions against the network's own time, in one run: python benchmarks/speed.py [FILE...]

The network's own time is the same number of plain eager calls, channels-last, in float32 on a CPU and
under float16 autocast on a GPU, at the batch size that suits it best. The network is the plain version
in ../shared/priors where that exists, and otherwise the package's own, which is a little faster.
Without files, it simulates a small and a large scan of each modality, and images to denoise.
"""

import argparse
import json
import math
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import nibabel
import numpy as np
import torch
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

from ddfire_med import load_prior, reconstruct, restore
from ddfire_med.evaluation import sampling, simulate
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.monai import Reconstruct, Restore
from ddfire_med.settings import choose_device

PLAIN = Path(__file__).resolve().parents[2] / "shared/priors/network.py"

# A forked child inherits its parent's peak memory, so the command is started by a small process.
MEASURED = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); "
MEASURED += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"


def simulated(folder: Path, slices: int) -> Iterator[Path]:
    for side, coils, views in ((192, 8, 30), (320, 16, 0), (512, 0, 60)):
        images = resize(shepp_logan_phantom(), (side, side))[None].repeat(slices, 0)
        if coils:
            path = folder / f"mri-{coils}x{side}x{side}.h5"
            with h5py.File(path, "w") as file:
                mask = sampling.equispaced_lines(side, 4, side // 12)
                file["kspace"] = simulate.multicoil_kspace(images[:1], coils, 0.01).repeat(slices, 0) * mask
            yield path
        if views:
            keys = {"beam": "parallel", "values": "counts", "incident_counts": 1e5, "water_mu_per_mm": 0.02}
            keys |= {"angles_deg": [180 * view / views for view in range(views)], "image_size": side}
            keys |= {
                "detectors": round(1.42 * side),
                "detector_spacing_mm": 256 / side,
                "pixel_mm": 256 / side,
            }
            integrals = simulate.line_integrals(0.06 * images, GeometryFile(**keys).geometry())
            path = folder / f"ct-{side}x{side}-{views}-views.npy"
            np.save(path, simulate.photon_counts(integrals, 1e5))
            path.with_suffix(".geometry.json").write_text(json.dumps(keys))
            yield path
    for name, side, values in (("mri", 256, abs), ("ct", 512, lambda x: 3000 * x.real - 1000)):
        noise = np.random.default_rng(0).normal(0, 0.01, (side, side, slices, 2)) @ [1, 1j]
        image = values(resize(shepp_logan_phantom(), (side, side))[..., None] + noise).astype("f4")
        nibabel.save(nibabel.Nifti1Image(image, np.eye(4)), path := folder / f"{name}-{side}x{side}.nii.gz")
        path.with_name(path.name.replace(".nii.gz", ".json")).write_text(
            json.dumps({"Modality": name[:2].upper()})
        )
        yield path


def seconds(work: Callable[[], object], repeats: int) -> float:
    """The median after one warm-up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return float(np.median(times[1:]))


def network_seconds(modality: str, shape: list[int], calls: int, device: torch.device) -> float:
    prior, slices = load_prior(modality, device), math.prod(shape[:-2])
    network, channels, sigma_shape = prior.network, len(prior.description.channels), (1, 1, 1)
    if PLAIN.exists():
        network, sigma_shape = runpy.run_path(str(PLAIN))["UNet"](channels), ()
        network.load_state_dict(prior.network.state_dict())
        network.to(device, memory_format=torch.channels_last)
    size = [16 * math.ceil(n / 16) for n in shape[-2:]]

    def per_slice(batch: int) -> float:
        x = torch.randn(batch, channels, *size, device=device)
        with (
            torch.inference_mode(),
            torch.autocast(device.type, torch.float16, enabled=device.type == "cuda"),
        ):
            return seconds(lambda: network(x, x.new_ones(batch, *sigma_shape)), 15) / batch

    return calls * slices * min(map(per_slice, {1, min(slices, 32 if device.type == "cuda" else 2)}))


def report(path: Path, folder: Path, device: torch.device) -> str:
    is_image = path.name.endswith(".nii.gz")
    solve = partial(restore, task="denoise") if is_image else reconstruct
    verb = ["restore", "--task", "denoise"] if is_image else ["reconstruct"]
    solve(path, nfe=3, device=device, progress=False)  # compiles the kernels
    record = solve(path, folder, device=device, progress=False).record
    network = network_seconds(
        record["modality"], record["shape"], record["solver"]["settings"]["nfe"], device
    )
    command = [sys.executable, "-m", "ddfire_med", *verb, path, "--out", folder, "--no-progress"]
    started = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", MEASURED, *command, "--device", str(device)])
    whole, inside, slices = time.perf_counter() - started, record["seconds"], math.prod(record["shape"][:-2])
    transform = Restore("denoise", device=device) if is_image else Reconstruct(device=device)
    started = time.perf_counter()
    transform(path)
    monai = time.perf_counter() - started
    return (
        f"| {path.name} | {slices} | {1000 * inside / slices:.0f} | {inside / network:.2f} "
        f"| {monai / network:.2f} | {whole / network:.2f} | {int(printed.split()[-1]) / 2**20:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--device", default="auto", type=choose_device)
    parser.add_argument("--slices", type=int, default=8, help="in each simulated scan")
    options = parser.parse_args()
    on_gpu = options.device.type == "cuda"
    print(torch.cuda.get_device_name() if on_gpu else f"{os.cpu_count()} cores", "torch", torch.__version__)
    print(
        "| Scan | Slices | ms a slice | Python / network | MONAI / network | Command / network | Peak GB |\n"
        + "|---" * 7
        + "|"
    )
    with tempfile.TemporaryDirectory() as name:
        for path in options.files or simulated(Path(name), options.slices):
            print(report(path, Path(name, "out"), options.device), flush=True)


if __name__ == "__main__":
    main()
