"""`ddfire-med restore`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddfire_med.cli import cases


def add_to(commands: Any, arguments: Sequence[str] | None) -> None:
    summary = "denoise, super-resolve, deblur or inpaint MR and CT images"
    parser = cases.add_command(commands, "restore", summary, "DICOM or NIfTI", arguments)
    add = parser.add_argument_group("the task").add_argument
    add("--task", required=True, choices=["denoise", "superresolve", "deblur", "inpaint"])
    add("--modality", choices=["mri", "ct"], help="for NIfTI files that leave it in doubt")
    add("--noise", type=float, metavar="SIGMA", help="in the image's units; default: estimated")
    add("--factor", type=int, metavar="N", help="superresolve: how many times finer; default: 2")
    add("--through-plane", action="store_true", default=None, help="superresolve: make the slices thinner")
    add("--blur", type=float, metavar="MM", help="deblur: the Gaussian's full width at half its height")
    add("--mask", type=Path, metavar="FILE", help="inpaint: NIfTI or .npy, not zero where to fill in")
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.io.images.scan import Restoration
    from ddfire_med.pipeline import take

    return cases.run(parsed, Restoration(**take(Restoration, dict(vars(parsed)))))
