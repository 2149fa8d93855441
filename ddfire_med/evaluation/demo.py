"""Two small cases, simulated from the real images that come with pydicom."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.data import get_testdata_file
from scipy.ndimage import zoom

from ddfire_med.evaluation import simulate
from ddfire_med.evaluation.metrics import psnr
from ddfire_med.evaluation.picture import Panel
from ddfire_med.evaluation.sampling import equispaced_lines
from ddfire_med.evaluation.simulate_ct import WATER_MU_PER_MM
from ddfire_med.io.ct.geometry import GeometryFile
from ddfire_med.io.images.opening import read_image
from ddfire_med.pipeline import reconstruct


@dataclass(frozen=True, eq=False)
class Case:
    title: str
    data: np.ndarray
    geometry: dict[str, Any] | None
    classical: str
    reference: np.ndarray
    window: tuple[float, float]
    peak: float


def mri_case() -> Case:
    image, _ = _sample("examples_overlay.dcm")
    image = image.T  # phase encoding runs along the short axis, as it does on a scanner
    mask = equispaced_lines(image.shape[1], acceleration=5, central=20)
    kspace = simulate.multicoil_kspace(image[None], coils=8, noise=0.01) * mask
    title = f"MRI: abdomen, 8 coils, {mask.sum()} of {len(mask)} lines"
    return Case(
        title,
        kspace.swapaxes(-1, -2),
        None,
        "cg-sense",
        image.T,
        (0, np.percentile(image, 99.8)),
        image.max(),
    )


def ct_case() -> Case:
    image, pixel_mm = _sample("CT_small.dcm")
    radius = np.hypot(*(np.indices(image.shape) - (len(image) - 1) / 2))
    image = np.where(radius < len(image) / 2 - 2, image, -1000)  # a square's edges would be unfair to FBP
    views, incident_counts = 24, 2e5
    geometry = {
        "beam": "parallel",
        "values": "counts",
        "angles_deg": np.linspace(0, 180, views, endpoint=False),
        "detectors": round(1.45 * len(image)),
        "detector_spacing_mm": pixel_mm,
        "image_size": len(image),
        "pixel_mm": pixel_mm,
        "incident_counts": incident_counts,
        "water_mu_per_mm": WATER_MU_PER_MM,
    }
    fine = zoom(WATER_MU_PER_MM * (1 + image / 1000), 2, mode="nearest", grid_mode=True)
    integrals = simulate.line_integrals(fine[None], GeometryFile.model_validate(geometry).geometry())
    counts = simulate.photon_counts(integrals, incident_counts)
    return Case(f"CT: spine, {views} views", counts, geometry, "fbp", image, (-500, 1000), 2000)


def compare(case: Case) -> list[Panel]:
    """The reference, the classical result and ours, with their PSNR."""
    panels = [Panel(case.reference, case.window, case.title)]
    for solver in (case.classical, "fire"):
        image = reconstruct(
            case.data, geometry=case.geometry, solver=solver, progress=solver == "fire"
        ).image[0]
        panels.append(
            Panel(image, case.window, f"{solver}: PSNR {psnr(image, case.reference, case.peak):.1f} dB")
        )
    return panels


def _sample(name: str) -> tuple[np.ndarray, float]:
    """An image in its modality's units, and its pixel size in millimetres."""
    volume = read_image(Path(str(get_testdata_file(name, download=False))))
    assert volume.voxel_mm is not None
    return volume.image[0], volume.voxel_mm[1]
