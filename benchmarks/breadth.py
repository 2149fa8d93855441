"""Every solver, likelihood, format and command on a small and a large input, to find the worst gap."""

from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import cache, partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from skimage.data import astronaut

from benchmarks.common import anatomy, ct_file, head, mri_file, network_seconds, row, seconds
from ddfire_med import FIRE, Problem, cli, load_prior, reconstruct
from ddfire_med.evaluation.references import read_any
from ddfire_med.evaluation.tasks import TASKS
from ddfire_med.io import formats
from ddfire_med.io.images.dicom_writer import Derivation
from ddfire_med.io.images.pictures import Look
from ddfire_med.io.volume import Volume
from ddfire_med.likelihoods import StudentT
from ddfire_med.solvers import make_solver

SIDES, CALLS = (96, 384), 6


def main(device: torch.device) -> None:
    network = cache(lambda modality, side: CALLS * network_seconds(modality, (side, side), device))
    prior = load_prior("rgb", device)

    def ratios(label: str, modality: str, work: Callable[[int], Callable[[], object]]) -> None:
        row(label, *(seconds(work(side), 1, side == SIDES[0]) / network(modality, side) for side in SIDES))

    def photo(side: int) -> torch.Tensor:
        pixels = np.array(Image.fromarray(astronaut()).resize((side, side)))
        return torch.from_numpy(pixels).permute(2, 0, 1)[None].contiguous().to(device) / 127.5 - 1

    def natural(task: str, side: int) -> Callable[[], object]:
        return partial(
            make_solver("fire", task=task, nfe=CALLS, start="noised"), TASKS[task].measure(photo(side)), prior
        )

    def heavy_tailed(side: int) -> Callable[[], object]:
        problem = TASKS["denoise"].measure(photo(side))
        return partial(
            FIRE(nfe=CALLS), Problem(problem.operator, problem.y, likelihood=StudentT(0.05, 3)), prior
        )

    with TemporaryDirectory() as name:
        folder = Path(name)
        scans = {
            "mri": cache(lambda side: mri_file(folder, 8, side, 1)),
            "ct": cache(lambda side: ct_file(folder, side, 1)),
        }

        def raw(modality: str, solver: str, side: int) -> Callable[[], object]:
            options = {"nfe": CALLS} if make_solver(solver).network_calls else {}
            return partial(
                reconstruct, scans[modality](side), solver=solver, device=device, progress=False, **options
            )

        head(f"One image, over {CALLS} calls of the network", *(f"{side} x {side}" for side in SIDES))
        for modality, classical in (("mri", ["zero-filled", "cg-sense"]), ("ct", ["fbp"])):
            for solver in ("fire", "ddfire", "dpir", "diffpir", "dds", "dps", "tv", *classical):
                ratios(f"{modality}, `{solver}`", modality, partial(raw, modality, solver))
        for task in TASKS:
            ratios(f"{task}, `fire`", "rgb", partial(natural, task))
        ratios("`StudentT`, `fire`", "rgb", heavy_tailed)
        print()
        files(folder)
        print()
        commands(folder, device)


def files(folder: Path) -> None:
    head("Megapixels a second", "Writing, small", "Reading, small", "Writing, large", "Reading, large")
    for format, suffix in formats.SUFFIXES.items():
        rates = []
        for side in (256, 1024):
            is_picture = format in ("png", "jpeg", "tiff")
            image = anatomy("mri", side, 3 if is_picture else 8) * 200
            image += np.random.default_rng(0).uniform(0, 10, image.shape)
            volume = Volume(
                image,
                "magnitude",
                (1, 1, 1),
                np.eye(4),
                "mri",
                header=Look(format, np.dtype("u1")) if is_picture else None,
            )
            path = folder / f"{format}-{side}{suffix}"
            writing = seconds(partial(formats.write, volume, path, format, Derivation("", "", None)), 1, 0)
            rates += [
                f"{image.size / 1e6 / taken:.0f}" for taken in (writing, seconds(partial(read_any, path), 1))
            ]
        row(format, *rates)


def commands(folder: Path, device: torch.device) -> None:
    def run(*words: object) -> None:
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as complaints:
            assert cli.main([*map(str, words), "--overwrite"]) == 0, complaints.getvalue()

    head("Seconds, after start-up", "Small", "Large")
    small, large, out = folder / "nifti-256.nii.gz", folder / "nifti-1024.nii.gz", folder / "out"
    jobs = {
        "`simulate`, 8 slices of 256 or 1024": [("simulate", path, "--out", out) for path in (small, large)],
        "`evaluate`, one picture of 64 or 256, `fire`": [
            (
                "evaluate",
                folder / "png-256.png",
                "--task=superresolve",
                "--solvers=fire",
                "--size",
                n,
                "--out",
                out,
                "--device",
                device,
            )
            for n in (64, 256)
        ],
        "`train`, 10 steps on crops of 64 or 192": [
            (
                "train",
                small,
                "--modality=mri",
                "--steps=10",
                "--crop",
                n,
                "--out",
                out / "prior.safetensors",
                "--device",
                device,
            )
            for n in (64, 192)
        ],
    }
    for label, pair in jobs.items():
        row(label, *(seconds(partial(run, *words), 1, words is pair[0]) for words in pair))
