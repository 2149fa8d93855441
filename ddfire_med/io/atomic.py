"""Writing that leaves either the old files or the new ones, whole."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from ddfire_med.errors import InputError


@contextmanager
def atomic(*paths: Path) -> Iterator[list[Path]]:
    """Yields drafts of files or folders. Once all are complete, they replace `paths` in order.

    The paths lie in the first one's folder, or one below it.
    """
    with drafts_for(paths[0]) as folder:
        drafts = [Path(folder, *path.parts[len(paths[0].parts) - 1 :]) for path in paths]
        for draft in drafts:
            draft.parent.mkdir(exist_ok=True)
        yield drafts
        for written in chain(*map(files_of, drafts)):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            if path.is_dir():  # a folder cannot be renamed over another
                path.rename(draft.with_name(f"{draft.name}.old"))
            path.parent.mkdir(exist_ok=True)
            draft.replace(path)


def drafts_for(path: Path) -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix=_prefix(path.name), dir=path.parent)


def remove_drafts(folder: Path, names: Iterable[str]) -> None:
    """What killed runs left of `atomic` for these first names. Other runs may be at work on other names."""
    prefixes = set(map(_prefix, names))
    for draft in folder.glob(".ddfire-*-*"):
        if draft.name[: len(_prefix(""))] in prefixes:
            shutil.rmtree(draft, ignore_errors=True)


def files_of(path: Path) -> list[Path]:
    return sorted(path.iterdir()) if path.is_dir() else [path]


def refuse_to_replace(
    paths: Sequence[Path], inputs: Sequence[Path], overwrite: bool, ours: Sequence[str] = ()
) -> None:
    """Raises if writing `paths` would replace an input or, without `overwrite`, something not in `ours`."""
    for path in filter(Path.exists, paths):
        if any(
            each.exists() and (path.samefile(each) or path.samefile(each.resolve().parent)) for each in inputs
        ):
            raise InputError("its result would replace the input itself; choose another --out")
        if path.is_dir() and not all(
            file.suffix == ".dcm" and file.stem.isdecimal() for file in files_of(path)
        ):
            raise InputError(f"the folder {path} is in the way, and holds more than a result")
        if path.name not in ours and not overwrite:
            raise InputError(f"{path} is in the way; --overwrite replaces it")


def _prefix(name: str) -> str:
    return f".ddfire-{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}-"
