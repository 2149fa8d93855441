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


class NotAnatomy(InputError):
    """An image that is fine, but is no anatomical MR or CT image. The message says what it is."""

    def __init__(self, what: str) -> None:
        super().__init__(f"not restored, being {what}")
        self.what = what


class SolverError(DDfireError, ArithmeticError):
    """A solver's result is not finite, or it ran out of memory."""


@contextmanager
def naming(path: Path | str | None) -> Iterator[None]:
    """Puts a file's name in front of our errors."""
    try:
        yield
    except DDfireError as error:
        if path is not None:
            error.args = (f"{path}: {error}",)
        raise


@contextmanager
def reading() -> Iterator[None]:
    """Turns what libraries raise for a damaged file, which is every kind of error, into an `InputError`."""
    try:
        yield
    except (DDfireError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise InputError(f"no such file: {Path(error.filename or '').name}") from error
    except Exception as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error


def explain(error: "ValidationError") -> str:
    """A pydantic error on one line."""
    faults = [
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ") for fault in error.errors()
    ]
    return "; ".join(faults[:4]).replace("Value error, ", "")
