"""How many pixels of the body lie inside the nominal 90% interval of `--samples`."""

import numpy as np
import torch
from scipy.ndimage import binary_fill_holes

from benchmarks.common import head, measured, row, score, truth

SAMPLES = 4
SCANS = [
    ("mri", {"acceleration": 4}),
    ("mri", {"acceleration": 8}),
    ("ct", {"views": 60}),
    ("ct", {"views": 20}),
]
SCANS += [("ct", {"views": 180, "photons": 6e3})]


def body(images: np.ndarray) -> np.ndarray:
    level = -500 if images.min() < -900 else 0.1 * np.percentile(images, 99, axis=(1, 2), keepdims=True)
    return np.stack(list(map(binary_fill_holes, images > level)))


def main(device: torch.device) -> None:
    head("Scan", "Covered", "Least and most in a slice", "PSNR of the mean")
    for modality, scan in SCANS:
        solve, reference = measured(truth(modality, (0, 2, 4, 6)), **scan)
        result, inside = solve(samples=SAMPLES, device=device), body(reference)
        covered = np.abs(result.image - reference) <= 1.645 * result.std
        shares = [each[where].mean() for each, where in zip(covered, inside, strict=True)]
        spread = f"{min(shares):.0%} to {max(shares):.0%}"
        row(f"{modality}, {scan}", f"{covered[inside].mean():.0%}", spread, score(result.image, reference)[0])
