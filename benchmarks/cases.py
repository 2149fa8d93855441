"""Every case with default settings, beside the rivals on the same preparation and the same prior."""

from typing import Any

import numpy as np
import torch

from benchmarks.common import CASES, SHARED, head, row, score
from ddfire_med import reconstruct
from ddfire_med.evaluation.references import beside

RIVALS = ("dpir", "diffpir", "dds")
# The best rival for the priors that were trained on fire's iterates, tuned again for them.
RETUNED: dict[str, dict[str, Any]] = {
    "mri": {"solver": "dpir", "prior": "mri-fire", "end_factor": 2.6, "sigma_start": 0.48, "weight": 0.3},
    "ct": {"solver": "dpir", "prior": "ct-fire", "end_factor": 1.6, "sigma_start": 0.5, "weight": 0.4},
}


def main(device: torch.device) -> None:
    plain = (f"`{name}`, plain" for name in ("fire", *RIVALS))
    head("Case", "`fire`", "`fire`, 10 calls", "`dpir`", *plain)
    for path in (SHARED / "cases" / name for name in CASES):
        modality = path.parent.name
        settings = [{}, {"nfe": 10}, RETUNED[modality]]
        settings += [{"solver": name, "prior": modality} for name in ("fire", *RIVALS)]
        images = (reconstruct(path, device=device, progress=False, **options).image for options in settings)
        scores = (score(image, np.load(beside(path))) for image in images)
        row(f"`{path.stem}`", *(f"{psnr:.2f} ({ssim:.3f})" for psnr, ssim in scores))
