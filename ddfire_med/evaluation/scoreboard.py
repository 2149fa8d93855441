"""Collects the scores of attempts, and writes them as a table, a CSV file, a picture grid and a plot."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ddfire_med.evaluation.metrics import interval, quality
from ddfire_med.evaluation.perceptual import Perceptual
from ddfire_med.evaluation.picture import Panel, save_grid
from ddfire_med.evaluation.trials import Attempt
from ddfire_med.io.atomic import atomic
from ddfire_med.io.tables import write_csv

FILES = ("table.md", "scores.csv", "grid.png", "calls.png")


class Score(NamedTuple):
    task: str
    solver: str
    calls: int | None
    reference: str
    psnr: float
    ssim: float
    nmse: float
    lpips: float | None
    seconds: float | None


class Scoreboard:
    def __init__(self, perceptual: Perceptual | None, pictured: int) -> None:
        """The grid shows the first `pictured` references of each task."""
        self.scores: list[Score] = []
        self._perceptual, self._pictured = perceptual, pictured
        self._panels: dict[str, list[list[Panel]]] = defaultdict(list)

    def add(self, task: str, name: str, attempts: Sequence[Attempt]) -> None:
        """All methods' attempts at one reference, so that their means are over the same images."""
        panels = {}
        for label, reference, image, calls, seconds in attempts:
            is_picture, lpips = reference.modality == "rgb", None
            if self._perceptual:
                lpips = self._perceptual.add((task, label, calls), image, reference.image, is_picture)
            self.scores.append(
                score := Score(task, label, calls, name, *quality(image, reference.image), lpips, seconds)
            )
            shown = slice(None) if is_picture else len(image) // 2
            white = 1 if is_picture else float(np.percentile(reference.image[shown], 99.8)) or 1
            window = (0.25, 0.75) if reference.modality == "ct" else (0, white)
            panels[""] = Panel(reference.image[shown].copy(), window, f"{task}: {name}")
            panels[label] = Panel(image[shown].copy(), window, f"{label}: {score.psnr:.2f} dB")
        if panels and len(self._panels[task]) < self._pictured:
            self._panels[task].append(list(panels.values()))

    def table(self) -> str:
        """Means with 95% confidence intervals. The gain is over a task's first row, image by image."""
        heads = ["Task", "Solver", "Calls", "Images", "PSNR", "Gain", "SSIM", "NMSE"]
        rows, firsts = (
            [heads + ["LPIPS", "FID"] * bool(self._perceptual) + ["Seconds"]],
            dict[str, list[float]](),
        )
        for (task, solver, calls), scores in self._groups():
            *_, psnr, ssim, nmse, lpips, seconds = map(list, zip(*scores, strict=True))
            first = firsts.setdefault(task, psnr)
            gain = (
                _mean(np.subtract(psnr, first).tolist(), "+.2f")
                if first is not psnr and len(first) == len(psnr)
                else ""
            )
            row = [task, solver, "" if calls is None else f"{calls}", f"{len(scores)}"]
            row += [_mean(psnr, ".2f"), gain, _mean(ssim, ".3f"), _mean(nmse, ".4f")]
            if self._perceptual:
                row += [_mean(lpips, ".4f"), _mean([self._perceptual.fid((task, solver, calls))], ".2f")]
            rows.append([*row, _mean(seconds, ".2f")])
        rows = [[_literal(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in rows)

    def write(self, out: Path) -> str:
        """Returns the table."""
        with atomic(*(out / name for name in FILES)) as (table, scores, grid, plot):
            table.write_text(text := self.table(), "utf-8")
            write_csv(scores, [Score._fields, *self.scores])
            save_grid([row for rows in self._panels.values() for row in rows], grid)
            self._plot(plot)
        return text

    def _groups(self) -> Iterator[tuple[tuple[str, str, int | None], list[Score]]]:
        groups = defaultdict(list)
        for score in self.scores:
            groups[score.task, score.solver, score.calls].append(score)
        return iter(groups.items())

    def _plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        curves: dict[str, dict[str, list[tuple[int, float]]]] = defaultdict(lambda: defaultdict(list))
        for (task, solver, calls), scores in self._groups():
            curves[task][solver].append((calls or 0, float(np.mean([score.psnr for score in scores]))))
        solvers = list(dict.fromkeys(score.solver for score in self.scores))
        across, down = min(len(curves), 3), -(-len(curves) // 3)
        figure = Figure((4.5 * across, 3.5 * down), layout="constrained")
        for place, (task, lines) in enumerate(curves.items(), 1):
            axes = figure.add_subplot(
                down, across, place, title=task, xlabel="network calls", ylabel="PSNR, dB"
            )
            for solver, points in lines.items():
                style: dict[str, Any] = {"color": f"C{solvers.index(solver)}", "label": _literal(solver)}
                if points[0][0]:
                    axes.semilogx(*zip(*sorted(points), strict=True), "o-", **style)
                else:
                    axes.axhline(points[0][1], linestyle=":", **style)
            ticks = sorted({calls for points in lines.values() for calls, _ in points if calls})
            axes.set_xticks(ticks, map(str, ticks))
            axes.minorticks_off()
            axes.legend(fontsize="small")
        figure.savefig(path, dpi=110)


def _mean(values: Sequence[float | None], format: str) -> str:
    mean, reach = interval([np.nan if value is None else value for value in values])
    if np.isnan(mean):
        return ""
    return f"{mean:{format}}" + ("" if np.isnan(reach) else f" ± {reach:{format.lstrip('+')}}")


def _literal(text: str) -> str:
    """A folder's name must not turn into Markdown, or into matplotlib's mathematics."""
    return "".join(f"\\{c}" if c in "\\|<[*`$" else c if c.isprintable() else "?" for c in text)
