"""The page and the table that sum up a run. Neither holds text from a scan's header, or a folder's path."""

import os
from base64 import b64encode
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, fields, replace
from itertools import count
from pathlib import Path

from jinja2 import Environment, PackageLoader

from ddfire_med.batch.outcome import Outcome
from ddfire_med.io.atomic import atomic, remove_drafts
from ddfire_med.io.destination import preview_of
from ddfire_med.io.tables import write_csv
from ddfire_med.settings import Settings
from ddfire_med.trust import DOUBTFUL_RESIDUAL

_COLUMNS = [field.name for field in fields(Outcome)]
_PAGE_START = "<!doctype html><!-- ddfire-med report -->"


def write(outcomes: Sequence[Outcome], out: Path, settings: Settings) -> None:
    def picture(outcome: Outcome) -> str:
        path = preview_of(out, outcome.name)
        return b64encode(path.read_bytes()).decode() if outcome.image and path.exists() else ""

    ordered = [
        replace(o, note=o.note.replace(f"{out}{os.sep}", "")) for o in sorted(outcomes, key=Outcome.urgency)
    ]
    paths = _free(out / "report.html", _PAGE_START), _free(out / "summary.csv", ",".join(_COLUMNS))
    remove_drafts(out, [paths[0].name])
    template = Environment(loader=PackageLoader("ddfire_med", "batch"), autoescape=True).get_template(
        "report.html"
    )
    with atomic(*paths) as (page, table):
        template.stream(
            outcomes=ordered,
            counts=Counter(outcome.status for outcome in ordered),
            solver=type(settings.make_solver()).__name__,
            limit=DOUBTFUL_RESIDUAL,
            picture=picture,
        ).dump(str(page), "utf-8", "backslashreplace")
        write_csv(table, [_COLUMNS, *map(astuple, ordered)])


def _free(path: Path, start: str) -> Path:
    """The path or, if a file there is not an earlier one of ours, the same with a number."""
    for number in count(2):
        if not path.exists():
            break
        if path.is_file():
            with path.open("rb") as file:
                if file.read(len(start)) == start.encode():
                    break
        path = path.with_stem(f"{path.stem.partition('-')[0]}-{number}")
    return path
