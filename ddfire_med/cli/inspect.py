"""`ddfire-med inspect`."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ddfire_med.cli import hint_flags
from ddfire_med.cli.messages import for_each


def add_to(commands: Any, arguments: Sequence[str] | None) -> None:
    summary = "say what is in a raw file, and what reconstruct would do with it"
    parser = commands.add_parser("inspect", help=summary, description=summary)
    parser.add_argument("inputs", nargs="+", type=Path, metavar="FILE")
    hint_flags.add_to(parser, arguments)
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.errors import naming, reading
    from ddfire_med.io.hints import Hints
    from ddfire_med.io.readers import open_scan
    from ddfire_med.prepare.summary import summarise

    def describe(path: Path) -> str:
        with naming(path), open_scan(path, Hints(**hint_flags.hints(parsed)), check=False) as scan, reading():
            return "\n".join([str(path), *(f"  {name:<12} {text}" for name, text in summarise(scan).items())])

    return for_each(parsed.inputs, describe)
