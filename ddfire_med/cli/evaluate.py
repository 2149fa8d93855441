"""`ddfire-med evaluate`."""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ddfire_med.cli import simulate
from ddfire_med.cli.messages import FAILURES, complain
from ddfire_med.errors import InputError, naming, reading

if TYPE_CHECKING:
    from ddfire_med.evaluation.trials import Attempt

Trial = Callable[[str, Path, int], Iterator["Attempt"]]

NATURAL = (
    *("denoise", "box-inpaint", "random-inpaint", "gaussian-blur", "narrow-blur", "motion-blur"),
    *("superresolve", "poisson", "dequantise", "osf", "cdp"),
)
SOLVERS = ("fire", "ddfire", "dpir", "diffpir", "dds", "dps", "tv", "hio")


def add_to(commands: Any) -> None:
    summary = "compare solvers on references and a task, or score finished results"
    parser = commands.add_parser("evaluate", help=summary, description=summary, allow_abbrev=False)
    add, either = parser.add_argument, parser.add_mutually_exclusive_group(required=True).add_argument
    add("inputs", nargs="+", type=Path, metavar="REFERENCE", help="pictures, images or raw data, or folders")
    add(
        "--out", required=True, type=Path, metavar="DIR", help="receives a table, a CSV file and two pictures"
    )
    tasks = [*NATURAL, "mri", "ct", "raw"]
    text = f"{', '.join(NATURAL)}; mri or ct, as simulate makes them; or raw, for data beside its reference"
    either("--task", nargs="+", choices=tasks, metavar="TASK", help=text)
    either("--results", nargs="+", type=Path, metavar="DIR", help="score these folders' results instead")
    text = f"each NAME or NAME:option=value,...; default: {' '.join(SOLVERS)}, where they apply"
    add("--solvers", nargs="+", default=SOLVERS, metavar="SOLVER", help=text)
    add("--nfe", nargs="+", type=int, default=(), metavar="N", help="budgets of network calls; default: 25")
    add("--prior", metavar="NAME|PATH", help="for every solver; default: each one's own")
    add(
        "--size", type=int, default=256, metavar="N", help="pictures are cut square and resized; default: 256"
    )
    add(
        "--best-of",
        type=int,
        default=1,
        metavar="N",
        help="for pictures, keep the run that fits the data best",
    )
    add("--perceptual", action="store_true", help="add LPIPS and FID, whose weights download on first use")
    add("--seed", type=int, default=0, help="default: 0")
    add("--device", default="auto", help="auto (CUDA if there is one), cpu, cuda or cuda:N")
    add("--overwrite", action="store_true", help="replace existing files")
    simulate.add_flags(parser)
    parser.set_defaults(run=run)


def run(parsed: argparse.Namespace) -> int:
    from tqdm.auto import tqdm

    from ddfire_med.evaluation.perceptual import Perceptual
    from ddfire_med.evaluation.scoreboard import FILES, Scoreboard
    from ddfire_med.io.atomic import refuse_to_replace
    from ddfire_med.settings import choose_device

    trials, status = _trials(parsed), 0
    jobs = [(task, *each) for task in trials for each in enumerate(_references(parsed, task))]
    refuse_to_replace(
        [parsed.out / name for name in FILES], [path for *_, (_, path) in jobs], parsed.overwrite
    )
    board = Scoreboard(
        Perceptual(choose_device(parsed.device)) if parsed.perceptual else None, -(-6 // len(trials))
    )
    parsed.out.mkdir(parents=True, exist_ok=True)
    try:
        for task, number, (name, path) in tqdm(jobs, disable=None):
            try:
                board.add(task, name, list(trials[task](name, path, number)))
            except FAILURES as error:
                complain(f"{path}: {str(error).removeprefix(f'{path}: ')}")
                status = 1
    finally:  # hours of scores outlive an interruption
        if board.scores:
            print(board.write(parsed.out), end="")
    if not (board.scores or status):
        raise InputError("none of these solvers applies to the task")
    return status


def _trials(parsed: argparse.Namespace) -> dict[str, Trial]:
    from ddfire_med.evaluation.methods import methods
    from ddfire_med.evaluation.tasks import TASKS
    from ddfire_med.evaluation.trials import Finished, Natural, Raw
    from ddfire_med.priors import load_prior
    from ddfire_med.settings import Settings, choose_device

    if parsed.results:
        return {"results": Finished(parsed.results)}
    if parsed.size % 4 or not 32 <= parsed.size <= 2048 or not 1 <= parsed.best_of <= 100:
        raise InputError("size must be a multiple of 4 from 32 to 2048, and best-of from 1 to 100")
    mri, ct, meant = simulate.simulations(parsed)
    if meant and meant not in parsed.task and simulate.given(parsed) != {"noise"}:
        raise InputError(f"{min(simulate.given(parsed) - {'noise'})} applies to the task {meant}")
    if (noise := vars(parsed).get("noise")) == 0 and "poisson" in parsed.task:
        raise InputError("photon counts cannot be without noise")
    prior = parsed.prior and load_prior(parsed.prior, choose_device(parsed.device))
    chosen = list(
        methods(parsed.solvers, parsed.nfe, Settings(prior=prior, seed=parsed.seed, device=parsed.device))
    )
    known: dict[str, Trial] = {
        "mri": Raw(chosen, mri.run),
        "ct": Raw(chosen, ct.run),
        "raw": Raw(chosen, None),
    }
    for name, task in TASKS.items():
        known[name] = Natural(
            name, task if noise is None else replace(task, noise=noise), chosen, parsed.size, parsed.best_of
        )
    return {name: known[name] for name in parsed.task}


def _references(parsed: argparse.Namespace, task: str) -> list[tuple[str, Path]]:
    from ddfire_med.batch import finding
    from ddfire_med.evaluation.references import find_images

    found: dict[Path, str] = {}
    for root in parsed.inputs:
        with naming(root), reading():
            raw = finding.raw_data(root, parsed.out) if task in ("raw", "mri") else ()
            scans = {each.source: "_".join(each.words) for each in raw if isinstance(each.source, Path)}
            if task != "raw" and set(scans) <= {root}:
                scans = {path: name for name, path in find_images(root, parsed.out)}
        found |= scans
    return [(name, path) for path, name in found.items()]
