"""`ddfire-med restore`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddfire_med.cli import cases


def add_to(commands: Any, arguments: Sequence[str] | None) -> None:
    summary = "denoise, super-resolve, deblur or inpaint MR images, CT images and pictures"
    parser = cases.add_command(commands, "restore", summary, "DICOM, NIfTI, PNG, JPEG or TIFF", arguments)
    add = parser.add_argument_group("the task").add_argument
    add("--task", required=True, choices=["denoise", "superresolve", "deblur", "inpaint", "dequantise"])
    add(
        "--modality",
        choices=["mri", "ct", "rgb"],
        help="for NIfTI that leaves it in doubt, or a grey picture",
    )
    add("--noise", type=float, metavar="SIGMA", help="in the image's units; default: estimated")
    add(
        "--photons",
        type=float,
        metavar="N",
        help="denoise a picture as counts, N for each step of its values",
    )
    add("--factor", type=int, metavar="N", help="superresolve: how many times finer; default: 2")
    add("--through-plane", action="store_true", default=None, help="superresolve: make the slices thinner")
    add("--blur", type=float, metavar="WIDTH", help="deblur: a Gaussian's FWHM, in mm or a picture's pixels")
    add(
        "--kernel", type=Path, metavar="FILE", help="deblur a picture: its blur as a picture, .npy or a table"
    )
    add(
        "--mask",
        type=Path,
        metavar="FILE",
        help="inpaint: NIfTI, a picture or .npy, not zero where to fill in",
    )
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.io.images.restoration import Restoration
    from ddfire_med.pipeline import take

    return cases.run(parsed, Restoration(**take(Restoration, dict(vars(parsed)))))
