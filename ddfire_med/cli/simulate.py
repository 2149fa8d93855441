"""`ddfire-med simulate`."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from ddfire_med.cli.messages import for_each


def add_to(commands: Any) -> None:
    summary = "undersampled k-space, with its reference, from an image or a fully sampled scan"
    parser = commands.add_parser("simulate", help=summary, description=summary)
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="INPUT",
        help="NIfTI, DICOM (a file or a series' folder), or raw data",
    )
    add(
        "--out",
        required=True,
        type=Path,
        metavar="DIR",
        help="receives NAME.h5 or NAME.cfl, and NAME.reference.npy",
    )
    add("--sampling", choices=["equispaced", "random", "poisson", "radial", "spiral"], default="equispaced")
    add("--acceleration", type=float, default=4.0, metavar="R", help="default: 4")
    add("--central", type=int, metavar="N", help="width of the fully sampled centre")
    add("--coils", type=int, default=8, metavar="N", help="for an image; default: 8")
    add(
        "--noise",
        type=float,
        metavar="SHARE",
        help="of the 99th percentile; default: 0.01, or 0 for raw data",
    )
    add("--seed", type=int, default=0, help="default: 0")
    add("--overwrite", action="store_true", help="replace existing files")
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.evaluation.simulate_mri import Simulation

    simulation = Simulation(**{field.name: vars(parsed)[field.name] for field in fields(Simulation)})
    return for_each(
        parsed.inputs, lambda path: simulation.run(path, parsed.out, parsed.overwrite), named_results=True
    )
