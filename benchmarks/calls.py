"""Whether more calls of the network ever cost quality."""

import torch

from benchmarks.common import head, measured, row, score, truth

BUDGETS = (10, 25, 50, 100)
SCANS = [
    ("mri", {"acceleration": 4}),
    ("mri", {"acceleration": 8}),
    ("ct", {"views": 60}),
    ("ct", {"views": 20}),
]


def main(device: torch.device) -> None:
    head("Scan", *(f"{nfe} calls" for nfe in BUDGETS))
    for modality, scan in SCANS:
        solve, reference = measured(truth(modality, (1, 4, 6)), **scan)
        row(f"{modality}, {scan}", *(score(solve(nfe=n, device=device).image, reference)[0] for n in BUDGETS))
