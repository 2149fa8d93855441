"""Times our coil maps beside `bart ecalib` and SigPy, in one run: python benchmarks/coil_maps.py"""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import sigpy
import sigpy.mri
import torch
from skimage.data import shepp_logan_phantom
from skimage.transform import resize
from speed import seconds

from ddfire_med.evaluation.simulate import multicoil_kspace
from ddfire_med.io.mri.raw_writers import write_bart
from ddfire_med.prepare.mri.coil_maps import coil_maps


def compare(coils: int, side: int, folder: Path) -> str:
    (kspace,) = multicoil_kspace(resize(shepp_logan_phantom(), (side, side))[None], coils, 0.01)
    write_bart(folder / "k.cfl", [kspace.transpose(1, 2, 0)[:, :, None]])
    block = torch.from_numpy(sigpy.resize(kspace, (1, coils, 24, 24)))
    command = ["bart", "ecalib", "-m1", "k", "maps"]
    ours = seconds(lambda: list(coil_maps(block, torch.zeros(1), (side, side))), 5)
    bart = seconds(partial(subprocess.run, command, cwd=folder, check=True, capture_output=True), 3)
    theirs = seconds(lambda: sigpy.mri.app.EspiritCalib(kspace, show_pbar=False).run(), 1)
    return f"| {coils} x {side} x {side} | {ours / bart:.2f} | {ours / theirs:.3f} |"


if __name__ == "__main__":
    print("| Slice | Ours / BART | Ours / SigPy |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        for size in ((8, 256), (16, 320)):
            print(compare(*size, Path(name)))
