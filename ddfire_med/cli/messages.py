"""How the command line works through its inputs and reports a failure."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from ddfire_med.errors import DDfireError, InputError

FAILURES = (DDfireError, OSError, MemoryError)


def for_each(inputs: Sequence[Path], job: Callable[[Path], object], named_results: bool = False) -> int:
    """Prints what `job` gives for each input, and returns the exit status. A bad input stops no other."""
    owners: dict[str, Path] = {}
    status = 0
    for path in dict.fromkeys(inputs):
        try:
            if named_results and (owner := owners.setdefault(path.stem.casefold(), path)) != path:
                raise InputError(f"{path}: its result would have the same name as that of {owner}")
            print(job(path))
        except FAILURES as error:
            complain(error if isinstance(error, DDfireError) else f"{path}: {error}")
            status = 1
    return status


def complain(problem: object) -> None:
    print(printable(f"ddfire-med: {problem}"), file=sys.stderr)


def printable(text: object) -> str:
    """One line. Control characters from a file or its name are shown, not obeyed."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
