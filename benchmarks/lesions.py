"""Small faint discs, put into even tissue before the scan is simulated: how much of their contrast comes
back, and how much that looks like them is made up elsewhere."""

from functools import partial

import numpy as np
import torch
from scipy.ndimage import binary_dilation, gaussian_filter, minimum_filter, uniform_filter

from benchmarks.common import best_tv, head, measured, row, truth

RADIUS, SPACING = 2.5, 14  # pixels
CONTRAST = {"mri": 0.1, "ct": 60.0}  # of the 99th percentile, and HU
SOLVERS = ("fire", "dpir", "diffpir", "dds", "tv")
SCANS = [("mri", {"acceleration": factor}) for factor in (2, 4, 8)]
SCANS += [
    ("ct", {"views": 60}),
    ("ct", {"views": 20}),
    *(("ct", {"views": 180, "photons": n}) for n in (6e4, 6e3)),
]


def detect(images: np.ndarray) -> np.ndarray:
    """A centre against its surround, at a lesion's size."""
    return gaussian_filter(images, (0, 1.5, 1.5)) - gaussian_filter(images, (0, 4, 4))


def even_tissue(images: np.ndarray, modality: str) -> np.ndarray:
    tissue = (np.abs(images - 40) < 200) if modality == "ct" else images > 0.25
    mean, square = (uniform_filter(x, (1, 9, 9)) for x in (images, images**2))
    return minimum_filter(tissue, (1, 9, 9)) & (square - mean**2 < CONTRAST[modality] ** 2)


def lesions(allowed: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The centres, as 1 for a bright one and -1 for a dark one, and the discs."""
    centres = np.zeros(allowed.shape)
    for plane, top, left in rng.permutation(np.argwhere(allowed))[:3000]:
        if not centres[
            plane, max(top - SPACING, 0) : top + SPACING, max(left - SPACING, 0) : left + SPACING
        ].any():
            centres[plane, top, left] = (-1) ** np.count_nonzero(centres)
    disc = np.hypot(*np.ogrid[-3:4, -3:4])[None] <= RADIUS
    discs = 1.0 * binary_dilation(centres > 0, disc) - binary_dilation(centres < 0, disc)
    return centres, gaussian_filter(discs, (0, 0.5, 0.5))


def main(device: torch.device) -> None:
    head("Contrast recovered (false structure)", "Lesions", *(f"`{name}`" for name in SOLVERS))
    for modality, scan in SCANS:
        healthy = truth(modality, (1, 3, 6))
        if modality == "mri":
            healthy /= np.percentile(healthy, 99, axis=(1, 2), keepdims=True)
        allowed = even_tissue(healthy, modality)
        centres, discs = lesions(allowed, np.random.default_rng(0))
        discs = (CONTRAST[modality] * discs).astype(np.float32)
        solve, reference = measured(healthy + discs, **scan)
        solve, sites = partial(solve, device=device), centres != 0
        full = np.mean((detect(discs) * centres)[sites])
        elsewhere, cells = allowed & ~binary_dilation(sites, np.ones((1, 11, 11))), []
        for solver in SOLVERS:
            image = best_tv(solve, reference) if solver == "tv" else solve(solver=solver).image
            error = detect(image - reference) / full
            cells.append(
                f"{1 + np.mean((error * centres)[sites]):.0%} ({np.sqrt(np.mean(error[elsewhere] ** 2)):.0%})"
            )
        row(f"{modality}, {scan}", sites.sum(), *cells)
