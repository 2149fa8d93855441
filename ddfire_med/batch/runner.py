"""Works through cases. One is read and another written while a third is solved, and none stops the others."""

import hashlib
import json
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from ddfire_med.batch import report
from ddfire_med.batch.cases import Entry
from ddfire_med.batch.fingerprint import fingerprint, input_files
from ddfire_med.batch.outcome import Outcome
from ddfire_med.batch.preview import save_preview
from ddfire_med.batch.progress import Progress
from ddfire_med.batch.team import Team, joined
from ddfire_med.case import OpenCase, Reconstruction
from ddfire_med.errors import DDfireError, NotAnatomy
from ddfire_med.io.atomic import remove_drafts
from ddfire_med.io.destination import Writer
from ddfire_med.settings import Settings

Listener = Callable[[Entry, Outcome], object]


def run(
    entries: Sequence[Entry], out: Path, settings: Settings, listener: Listener, redo: bool, progress: bool
) -> list[Outcome] | None:
    """Tells `listener` of this process's cases. The process that ends the last one gets all outcomes."""
    sizes = [1 + sum(file.stat().st_size for file in input_files(entry.case)) for entry in entries]
    job = hashlib.sha256(
        repr([out.name, *((entry.case.title, entry.case.name) for entry in entries)]).encode()
    )
    with joined(job.hexdigest(), out) as team:
        # With the largest first, a team's last cases are short ones.
        order = sorted(range(len(entries)), key=lambda index: -sizes[index] * (team.size > 1))
        with closing(Progress(team, [sizes[i] for i in order], progress)) as bar:
            work = _Work([entries[i] for i in order], out, settings, team, listener, redo, bar)
            work.run()
        if not work.was_last:
            return None
        outcomes = [Outcome(**json.loads(team.store.get(f"{n}"))) for n in range(len(entries))]
    remove_drafts(out, [f"{entry.case.name}.json" for entry in entries])
    if any(outcome.image for outcome in outcomes):
        report.write(outcomes, out, settings)
    return outcomes


@dataclass(eq=False)
class _Work:
    entries: Sequence[Entry]
    out: Path
    settings: Settings
    team: Team
    listener: Listener
    redo: bool
    progress: Progress
    was_last: bool = False

    def run(self) -> None:
        with ThreadPoolExecutor(1) as reader, ThreadPoolExecutor(1) as writer:
            ahead, written = None, None
            while current := (ahead.result() if ahead else None) or self._open_next():
                # Near the end, a case that is read ahead could have gone to an idle process.
                plenty = len(self.entries) - self.team.count("taken") >= self.team.size
                ahead = reader.submit(self._open_next) if plenty else None
                written = self._solve(*current, writer, written)
            if written:
                written.result()

    def _open_next(self) -> tuple[int, OpenCase, str] | None:
        """The next case that needs solving."""
        while (index := self.team.count("taken", 1) - 1) < len(self.entries):
            case = self.entries[index].case
            try:
                destination = case.destination(self.out, self.settings)
                mark = fingerprint(case, self.settings, destination.format)
                if self.redo or not (record := destination.finished(mark)):
                    return index, case.open(self.settings, destination), mark
                self._end(index, Outcome.of(case.name, destination.image().name, record, earlier=True))
            except Exception as error:
                self._fail(index, error)
        return None

    def _solve(
        self,
        index: int,
        opened: OpenCase,
        mark: str,
        writer: ThreadPoolExecutor,
        written: Future[None] | None,
    ) -> Future[None] | None:
        try:
            result, preview = opened.solve(self.progress.start(index, len(opened.scan)), preview=True)
        except Exception as error:
            self._fail(index, error)
            return written
        if written:
            written.result()  # so that results cannot pile up behind a slow disk
        return writer.submit(
            self._write, index, opened, result, mark, preview and partial(save_preview, preview)
        )

    def _write(
        self, index: int, opened: OpenCase, result: Reconstruction, mark: str, preview: Writer | None
    ) -> None:
        assert opened.destination is not None
        try:
            opened.write(result, mark, preview)
            self._end(index, Outcome.of(opened.case.name, opened.destination.image().name, result.record))
        except Exception as error:
            self._fail(index, error)

    def _fail(self, index: int, error: Exception) -> None:
        entry = self.entries[index]
        if isinstance(error, DDfireError):
            note = str(error).removeprefix(f"{entry.case.title}: ")
        else:
            note = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        passed = isinstance(error, NotAnatomy) and not entry.named
        self._end(index, Outcome(entry.case.name, "passed over" if passed else "failed", note))

    def _end(self, index: int, outcome: Outcome) -> None:
        self.team.store.set(f"{index}", json.dumps(asdict(outcome)))
        if self.progress.end(index, solved=bool(outcome.image) and not outcome.earlier):
            self.was_last = True
        self.listener(self.entries[index], outcome)
