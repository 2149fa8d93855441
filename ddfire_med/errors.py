"""Failures that a user can act on. The command line prints each as one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class DDfireError(Exception):
    """The base of this package's errors."""


class InputError(DDfireError, ValueError):
    """A file, an array or a setting that cannot be used."""


class SolverError(DDfireError, ArithmeticError):
    """A solver's result is not finite, or it ran out of memory."""


@contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Puts a file's name in front of our errors."""
    try:
        yield
    except DDfireError as error:
        if path is not None:
            error.args = (f"{path}: {error}",)
        raise


def explain(error: "ValidationError") -> str:
    """A pydantic error on one line."""
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ") for fault in error.errors()
    ]
    return "; ".join(faults[:4]).replace("Value error, ", "")
