"""`ddfire-med demo`."""

import argparse
from pathlib import Path
from typing import Any


def add_to(commands: Any) -> None:
    summary = "simulate MRI and CT from real images, reconstruct them, and save a picture"
    parser = commands.add_parser("demo", help=summary, description=summary)
    parser.add_argument(
        "--out", type=Path, default=Path("demo-output"), metavar="DIR", help="default: demo-output"
    )
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from ddfire_med.evaluation import demo
    from ddfire_med.evaluation.picture import save_grid

    parsed.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for case in (demo.mri_case(), demo.ct_case()):
        print(case.title, flush=True)
        rows.append(demo.compare(case))
        for panel in rows[-1][1:]:
            print(f"  {panel.caption}")
    save_grid(rows, parsed.out / "demo.png")
    print(parsed.out / "demo.png")
    return 0
