"""What the Poisson likelihood and coupled slices each gain: python benchmarks/ct.py SERIES"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.ndimage import binary_erosion

from ddfire_med import reconstruct
from ddfire_med.evaluation.metrics import psnr
from ddfire_med.evaluation.simulate_ct import CTSimulation
from ddfire_med.io.images.opening import read_slices


def report(label: str, image: np.ndarray, reference: np.ndarray) -> None:
    score = np.mean([psnr(a.clip(-1000), b, 2000) for a, b in zip(image, reference, strict=True)])
    soft = binary_erosion(abs(reference - 40) < 120, np.ones((1, 5, 5)))
    print(f"| {label} | {score:.2f} | {(image - reference)[soft].mean():+.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("series", type=Path)
    parser.add_argument("--image-size", type=int, default=256)
    options = parser.parse_args()
    volume = read_slices(options.series)
    print("| Scan and method | PSNR | Soft tissue's error, HU |\n|---|---|---|")

    starved = CTSimulation(beam="fan", views=360, photons=300, image_size=options.image_size)
    counts, keys, reference = starved.measure(replace(volume, image=volume.image[2::8]))
    for label, glm in (("logarithm, then weighted least squares", False), ("Poisson", True)):
        result = reconstruct(counts, geometry=keys | {"slice_spacing_mm": None}, glm=glm, progress=False)
        report(f"300 photons: {label}", result.image, reference)

    counts, keys, reference = CTSimulation(views=30, image_size=options.image_size).measure(volume)
    for label, changes in (("independent slices", {"slice_spacing_mm": None}), ("coupled", {})):
        report(
            f"30 views: {label}",
            reconstruct(counts, geometry=keys | changes, progress=False).image,
            reference,
        )


if __name__ == "__main__":
    main()
