"""`ddfire-med reconstruct`."""

import argparse
from collections.abc import Sequence
from typing import Any

from ddfire_med.cli import cases, hint_flags


def add_to(commands: Any, arguments: Sequence[str] | None) -> None:
    inputs = "ISMRMRD, fastMRI, twix, BART, Data Exchange, NXtomo, TIFF or arrays"
    parser = cases.add_command(commands, "reconstruct", "raw MRI or CT data to images", inputs, arguments)
    parser.add_argument("--phase", action="store_true", help="for MRI, also write NAME.phase in radians")
    hint_flags.add_to(parser, arguments)
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.io.hints import Hints

    return cases.run(parsed, Hints(**hint_flags.hints(parsed)))
