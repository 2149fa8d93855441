"""Every case with default settings, beside the rivals on the same preparation."""

import numpy as np
import torch

from benchmarks.common import CASES, SHARED, head, row, score
from ddfire_med import reconstruct
from ddfire_med.evaluation.references import beside

RIVALS = ("dpir", "diffpir", "dds", "tv")


def main(device: torch.device) -> None:
    head("Case", "`fire`", "10 calls", "Plain prior", *(f"`{name}`" for name in RIVALS), "Lead")
    for path in (SHARED / "cases" / name for name in CASES):
        settings = [{}, {"nfe": 10}, {"prior": path.parent.name}, *({"solver": name} for name in RIVALS)]
        images = (reconstruct(path, device=device, progress=False, **options).image for options in settings)
        scores = [score(image, np.load(beside(path))) for image in images]
        cells = (f"{psnr:.2f} ({ssim:.3f})" for psnr, ssim in scores)
        row(f"`{path.stem}`", *cells, scores[0][0] - max(scores[3:])[0])
