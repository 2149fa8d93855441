"""`ddfire-med train`."""

import argparse
from pathlib import Path
from typing import Any

from ddfire_med.cli.messages import complain, printable


def add_to(commands: Any) -> None:
    summary = "fine-tune or train a prior on your own images; rerun it to resume"
    parser = commands.add_parser("train", help=summary, description=summary)
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        type=Path,
        metavar="FOLDER",
        help="NIfTI, DICOM, fully sampled raw data, pictures",
    )
    add("--out", required=True, type=Path, metavar="FILE", help="the prior, NAME.safetensors")
    add("--modality", required=True, choices=["mri", "ct", "rgb"])
    add("--init", metavar="PATH|scratch", help="default: the bundled prior for the modality")
    add("--iterates", action="store_true", help="learn what fire shows a prior, instead of white noise")
    add("--steps", type=int, default=2000, metavar="N", help="default: 2000")
    add("--batch-size", type=int, metavar="N", help="for each process; default: 24 on a GPU, 4 on a CPU")
    add(
        "--crop",
        type=int,
        metavar="N",
        help="a multiple of 16; default: 192 on a GPU; on a CPU 64, or 160 with --iterates",
    )
    add("--learning-rate", type=float, metavar="RATE", help="default: 0.0002, or 0.001 from scratch")
    add(
        "--blend",
        type=float,
        default=1.0,
        metavar="SHARE",
        help="how much of the change to the weights is kept; default: 1",
    )
    add("--validation", type=float, default=0.1, metavar="SHARE", help="of the subjects; default: 0.1")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", default="auto", help="auto (CUDA if there is one), cpu, cuda or cuda:N")
    add("--overwrite", action="store_true", help="replace the prior, or a checkpoint of another training")
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.batch.team import local_device
    from ddfire_med.pipeline import take
    from ddfire_med.settings import choose_device
    from ddfire_med.training.trainer import Training

    training, device = (
        Training(**take(Training, dict(vars(parsed)))),
        choose_device(local_device(parsed.device)),
    )
    training.run(parsed.inputs, parsed.out, device, parsed.overwrite, complain)
    print(printable(parsed.out))
    return 0
