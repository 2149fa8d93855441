"""`ddfire-med reconstruct`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddfire_med.cli import hint_flags, solver_flags
from ddfire_med.cli.messages import for_each


def add_to(commands: Any, arguments: Sequence[str] | None) -> None:
    summary = "raw MRI or CT data to images"
    parser = commands.add_parser("reconstruct", help=summary, description=summary, allow_abbrev=False)
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="ISMRMRD, fastMRI, twix, BART, a k-space array, or a sinogram",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="receives NAME.nii.gz or NAME.npy, and NAME.json",
    )
    add("--format", choices=["nifti", "npy"], default="nifti", help="default: nifti")
    add("--prior", metavar="NAME|PATH", help="default: the bundled prior for the modality")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", default="auto", help="auto (CUDA if there is one), cpu, cuda or cuda:N")
    add("--batch-size", type=int, metavar="N", help="slices solved together; default: what suits the device")
    add("--overwrite", action="store_true", help="replace files that are not results of the same input")
    add("--no-progress", action="store_false", dest="progress", help="show no progress bar")
    hint_flags.add_to(parser)
    solver_flags.add_to(parser, arguments)
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.pipeline import choose_device, reconstruct
    from ddfire_med.solvers import make_solver

    solver = make_solver(parsed.solver, **solver_flags.options(parsed))
    settings: dict[str, Any] = {"solver": solver, "device": choose_device(parsed.device)}
    settings |= {
        key: vars(parsed)[key] for key in ("prior", "seed", "batch_size", "format", "overwrite", "progress")
    }
    settings |= hint_flags.hints(parsed)
    return for_each(
        parsed.inputs, lambda path: reconstruct(path, parsed.out, **settings).path, named_results=True
    )
