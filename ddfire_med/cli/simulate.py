"""`ddfire-med simulate`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddfire_med.cli.messages import for_each
from ddfire_med.errors import InputError, naming, reading

if TYPE_CHECKING:
    from ddfire_med.evaluation.simulate_ct import CTSimulation
    from ddfire_med.evaluation.simulate_mri import MRISimulation

_MRI, _CT = (
    {"sampling", "acceleration", "central", "coils", "noise"},
    {"beam", "views", "arc", "photons", "image_size"},
)


def add_to(commands: Any) -> None:
    summary = "k-space or CT projections, with their reference, from an image or a fully sampled scan"
    parser = commands.add_parser("simulate", help=summary, description=summary)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="NIfTI, a DICOM file or series, or raw MRI")
    add("--out", required=True, type=Path, metavar="DIR", help="receives the data and NAME.reference.npy")
    add("--seed", type=int, default=0, help="default: 0")
    add("--overwrite", action="store_true", help="replace existing files")
    add_flags(parser)
    parser.set_defaults(run=run)


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("MRI", argument_default=argparse.SUPPRESS).add_argument
    add(
        "--sampling",
        choices=["equispaced", "random", "poisson", "radial", "spiral"],
        help="default: the first",
    )
    add("--acceleration", type=float, metavar="R", help="default: 4")
    add("--central", type=int, metavar="N", help="width of the fully sampled centre")
    add("--coils", type=int, metavar="N", help="for an image; default: 8")
    add(
        "--noise",
        type=float,
        metavar="SHARE",
        help="of the 99th percentile; default: 0.01, or 0 for raw data",
    )

    when = "chosen by any of these flags or, without flags of either kind, by CT DICOM"
    add = parser.add_argument_group("CT", when, argument_default=argparse.SUPPRESS).add_argument
    add("--beam", choices=["parallel", "fan", "cone"], help="default: parallel")
    add("--views", type=int, metavar="N", help="default: 60")
    add("--arc", type=float, metavar="DEGREES", help="default: 180 for parallel rays, and otherwise 360")
    add("--photons", type=float, metavar="N", help="for each ray through air; default: 200000")
    add("--image-size", type=int, metavar="N", help="the reference's longer side; default: the image's own")


def given(parsed: argparse.Namespace) -> set[str]:
    return vars(parsed).keys() & (_MRI | _CT)


def simulations(parsed: argparse.Namespace) -> tuple["MRISimulation", "CTSimulation", str | None]:
    """Both kinds, and the one that the flags are for."""
    from ddfire_med.evaluation.simulate_ct import CTSimulation
    from ddfire_med.evaluation.simulate_mri import MRISimulation

    mri, ct = ({name: vars(parsed)[name] for name in given(parsed) & names} for names in (_MRI, _CT))
    if mri and ct:
        raise InputError(f"{min(mri)} is for MRI, and {min(ct)} for CT")
    meant = "mri" if mri else "ct" if ct else None
    return MRISimulation(**mri, seed=parsed.seed), CTSimulation(**ct, seed=parsed.seed), meant


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.io.images.opening import is_ct

    mri, ct, meant = simulations(parsed)

    def simulate(path: Path) -> Path:
        with naming(path), reading():
            wants_ct = meant == "ct" if meant else is_ct(path)
        return (ct if wants_ct else mri).run(path, parsed.out, parsed.overwrite)

    return for_each(parsed.inputs, simulate, named_results=True)
