"""Ten times the work, the share of a run that is not solving, and the commands that should be instant."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch

from benchmarks.common import command, ct_file, head, mri_file, row, seconds
from ddfire_med import Solver, reconstruct


def main(device: torch.device) -> None:
    solve = partial(reconstruct, device=device, progress=False)
    with TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, "out")
        pairs = {
            "MRI slices, 2 to 20": (mri_file(folder, 8, 128, n) for n in (2, 20)),
            "coils, 4 to 40": (mri_file(folder, n, 128, 2) for n in (4, 40)),
            "CT slices, 8 to 80": (ct_file(folder, 64, n, views=20) for n in (8, 80)),
            "views, 30 to 300": (ct_file(folder, 128, 2, views=n) for n in (30, 300)),
        }
        head("Ten times the", "Time", "Peak memory")
        for label, (small, large) in pairs.items():
            times = seconds(partial(solve, small), 1), seconds(partial(solve, large), 1, 0)
            peaks = [
                command("reconstruct", path, "--out", out, "--nfe=2", "--device", device)[1]
                for path in (small, large)
            ]
            row(label, times[1] / times[0], peaks[1] / peaks[0])

        solving, call, scan = [], Solver.__call__, mri_file(folder, 16, 320, 4)

        def timed(*arguments: object) -> torch.Tensor:
            started, images = time.perf_counter(), call(*arguments)
            solving.append(time.perf_counter() - started)  # checking the result has waited for the device
            return images

        with patch.object(Solver, "__call__", timed):
            whole = seconds(partial(solve, scan, out), 1, 0)
        print(f"\nReading, coil maps and writing: {1 - sum(solving) / whole:.0%} of 4 x 16 x 320 x 320")
        large = mri_file(folder, 16, 320, 80)
        for words in (["--help"], ["inspect", large]):
            print(f"{words[0]}: {sorted(command(*words)[0] for _ in range(3))[1]:.2f} s")
        print(f"The inspected file has {large.stat().st_size / 1e9:.2f} GB.")
