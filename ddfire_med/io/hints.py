"""What users can say about raw data that does not describe itself."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ddfire_med.errors import InputError
from ddfire_med.io.plugin import Reader
from ddfire_med.io.stored import Stored, open_arrays

Source = str | PathLike[str] | np.ndarray | Tensor

FILES = ("mask", "maps", "trajectory", "geometry", "flats", "darks", "kernel")


@dataclass(frozen=True, eq=False, kw_only=True)
class Hints:
    """`docs/mri.md` and `docs/ct.md` describe each."""

    mask: Source | None = None
    maps: Source | None = None
    trajectory: Source | None = None
    axes: str | Sequence[str] | None = None
    image_size: int | Sequence[int] | None = None
    variable: str | None = None
    geometry: str | PathLike[str] | Mapping[str, Any] | None = None
    flats: Source | None = None
    darks: Source | None = None
    centre: float | None = None
    reader: str | Reader | None = None

    def described(self) -> dict[str, Any]:
        return described(vars(self))

    def allow(self, kind: str, *names: str) -> None:
        if unused := [name for name, value in vars(self).items() if value is not None and name not in names]:
            raise InputError(f"{unused[0]} does not apply to {kind}")

    @property
    def axis_names(self) -> Sequence[str] | None:
        return self.axes.replace(",", " ").lower().split() if isinstance(self.axes, str) else self.axes


def described(hints: Mapping[str, Any]) -> dict[str, Any]:
    """The hints that were given, for a record: files by name, and data in memory as 'given'."""
    given = {name: value for name, value in hints.items() if value is not None}
    return given | {
        name: Path(given[name]).name if isinstance(given[name], str | PathLike) else "given"
        for name in given
        if name in FILES
    }


def path_of(source: object) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) else None


def arrays_in(source: Source, files: ExitStack) -> Mapping[str, Stored]:
    if isinstance(source, np.ndarray | Tensor):
        return {"": source.numpy(force=True) if isinstance(source, Tensor) else source}
    return files.enter_context(open_arrays(Path(source)))


def choose(names: Sequence[str], asked: str | None, usual: Sequence[str]) -> str:
    """The name that was asked for, or the usual one, or the only one."""
    found = [name for name in ([asked] if asked else usual) if name in names]
    if found or (len(names) == 1 and not asked):
        return [*found, *names][0]
    raise InputError(
        f"there is no {asked or usual[0]!r} and no single array that could be it; --variable chooses"
    )
