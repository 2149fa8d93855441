"""What `reconstruct` and `restore` share: their flags, and running and reporting a batch."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddfire_med import plugins
from ddfire_med.cli import plugin_flags
from ddfire_med.cli.messages import printable

if TYPE_CHECKING:
    from ddfire_med.batch.cases import Entry
    from ddfire_med.batch.outcome import Outcome
    from ddfire_med.io.hints import Hints
    from ddfire_med.io.images.restoration import Restoration


def add_command(
    commands: Any, name: str, summary: str, inputs: str, arguments: Sequence[str] | None
) -> argparse.ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    add = parser.add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help=f"{inputs}; folders of them; or a data list")
    add("--out", required=True, type=Path, metavar="DIR", help="receives images, their records, and a report")
    formats = ["nifti", "dicom", "npy", *["png", "jpeg", "tiff"] * (name == "restore")]
    add("--format", choices=formats, help="default: that of DICOM or a picture, and otherwise nifti")
    add("--samples", type=int, metavar="N", help="draw N with ddfire; write their mean, and NAME.std")
    add("--keep-samples", action="store_true", help="also write NAME.sample1 and so on")
    add("--study", type=Path, metavar="DICOM", help="file a DICOM result under this one's patient and study")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", default="auto", help="auto (CUDA if there is one), cpu, cuda or cuda:N")
    add("--batch-size", type=int, metavar="N", help="slices solved together; default: what suits the device")
    add("--overwrite", action="store_true", help="replace files that are not results of the same input")
    add("--redo", action="store_true", help="solve again what an earlier run finished")
    add("--no-progress", action="store_false", dest="progress", help="show no progress bar")
    text = "a bundled name, a plugin, a file, a folder or a Hugging Face id; default: by modality"
    plugin_flags.add_to(parser, "prior", arguments, metavar="NAME|PATH", help=text)
    text = "default: fire. With --help, lists that solver's own flags, such as --nfe"
    solvers = plugins.names(plugins.SOLVERS)
    drawing = any(word.partition("=")[0] == "--samples" for word in arguments or sys.argv)
    plugin_flags.add_to(
        parser, "solver", arguments, default="ddfire" if drawing else "fire", choices=solvers, help=text
    )
    return parser


def run(parsed: argparse.Namespace, how: "Hints | Restoration") -> int:
    from tqdm.auto import tqdm

    from ddfire_med.batch import runner
    from ddfire_med.batch.cases import gather
    from ddfire_med.batch.team import local_device
    from ddfire_med.pipeline import take
    from ddfire_med.settings import Settings

    chosen = take(
        Settings,
        vars(parsed) | {"device": local_device(parsed.device), "prior": plugin_flags.chosen(parsed, "prior")},
    )
    settings = Settings(**chosen, options=plugin_flags.options(parsed, "solver"))
    failures, stdout = [], sys.stdout  # a reader may redirect it, from its own thread

    def tell(entry: "Entry", outcome: "Outcome") -> None:
        if outcome.image:
            tqdm.write(printable(parsed.out / outcome.image), stdout)
        if outcome.note:
            tqdm.write(printable(f"ddfire-med: {entry.case.title}: {outcome.note}"), sys.stderr)
        failures.extend([outcome] * (outcome.status == "failed"))

    entries = gather(parsed.inputs, parsed.out, how, parsed.study)
    outcomes = runner.run(entries, parsed.out, settings, tell, parsed.redo, parsed.progress) or []
    if len(outcomes) > 1:
        print(_table(outcomes), file=sys.stderr)
    return int(bool(failures) or (bool(outcomes) and not any(outcome.image for outcome in outcomes)))


def _table(outcomes: Sequence["Outcome"]) -> str:
    """Most urgent last, where it stays on the screen."""
    width = min(max(len(outcome.name) for outcome in outcomes), 60)
    lines = [f"{'case':<{width + 2}}{'status':<18}{'residual':>8}{'seconds':>9}"]
    for each in sorted(outcomes, key=lambda outcome: outcome.urgency(), reverse=True):
        figures = f"{each.residual:8.2f}{each.seconds:9.1f}" if each.image else ""
        lines.append(f"{each.name:<{width}}  {each.status + ' earlier' * each.earlier:<18}{figures}".rstrip())
    counts = Counter(outcome.status for outcome in outcomes)
    return "\n".join(map(printable, [*lines, ", ".join(f"{n} {status}" for status, n in counts.items())]))
