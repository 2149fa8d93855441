"""What the Poisson likelihood and coupled slices each gain."""

from dataclasses import replace

import numpy as np
import torch
from scipy.ndimage import binary_erosion

from benchmarks.common import SHARED, head, row
from ddfire_med import reconstruct
from ddfire_med.evaluation.metrics import psnr
from ddfire_med.evaluation.simulate_ct import CTSimulation
from ddfire_med.io.images.opening import read_slices


def report(label: str, image: np.ndarray, reference: np.ndarray) -> None:
    score = np.mean([psnr(a.clip(-1000), b, 2000) for a, b in zip(image, reference, strict=True)])
    soft = binary_erosion(abs(reference - 40) < 120, np.ones((1, 5, 5)))
    row(label, score, f"{(image - reference)[soft].mean():+.1f}")


def main(device: torch.device) -> None:
    volume = read_slices(SHARED / "real/ct-abdomen")
    head("Scan and method", "PSNR", "Soft tissue's error, HU")

    starved = CTSimulation(beam="fan", views=360, photons=300, image_size=256)
    counts, keys, reference = starved.measure(replace(volume, image=volume.image[2::8]))
    for label, glm in (("logarithm, then weighted least squares", False), ("Poisson", True)):
        result = reconstruct(
            counts, geometry=keys | {"slice_spacing_mm": None}, glm=glm, device=device, progress=False
        )
        report(f"300 photons: {label}", result.image, reference)

    counts, keys, reference = CTSimulation(views=30, image_size=256).measure(volume)
    for label, changes in (("independent slices", {"slice_spacing_mm": None}), ("coupled", {})):
        report(
            f"30 views: {label}",
            reconstruct(counts, geometry=keys | changes, device=device, progress=False).image,
            reference,
        )
