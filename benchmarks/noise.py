"""The default against the best total variation, from a tenth to ten times the cases' noise."""

from functools import partial

import torch

from benchmarks.common import best_tv, head, measured, row, score, truth

SCANS = {
    "MRI, a quarter of the lines": lambda factor: {"acceleration": 4, "noise": 0.01 * factor},
    "MRI, all lines": lambda factor: {"acceleration": 1, "noise": 0.01 * factor},
    "CT, 60 views": lambda factor: {"views": 60, "photons": 2e5 / factor**2},
    "CT, 400 views": lambda factor: {"views": 400, "photons": 2e5 / factor**2},
}
FACTORS = (0.1, 1, 10)


def main(device: torch.device) -> None:
    head("PSNR of `fire`, and of `tv`", *(f"Noise times {factor}" for factor in FACTORS))
    for label, scan in SCANS.items():
        cells = []
        for factor in FACTORS:
            solve, reference = measured(truth(label.partition(",")[0].lower(), (1, 6)), **scan(factor))
            solve = partial(solve, device=device)
            cells.append(
                ", ".join(f"{score(x, reference)[0]:.2f}" for x in (solve().image, best_tv(solve, reference)))
            )
        row(label, *cells)
