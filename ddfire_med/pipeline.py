"""The Python interface: one input to one result."""

import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from ddfire_med.case import Case, Reconstruction
from ddfire_med.errors import naming, reading
from ddfire_med.io.destination import result_name
from ddfire_med.io.hints import Hints, Source, path_of
from ddfire_med.io.images.nifti import is_nifti
from ddfire_med.io.images.opening import only_stack
from ddfire_med.io.images.pictures import picture_format
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.io.images.series import Stack
from ddfire_med.settings import FilePath, Settings

__all__ = ["Reconstruction", "reconstruct", "restore"]

_BAR = {"bar_format": "{l_bar}{bar}| {n:.1f}/{total} slices [{elapsed}<{remaining}]", "mininterval": 0.5}


def reconstruct(
    source: Source, out: FilePath | None = None, *, progress: bool = True, **options: Any
) -> Reconstruction:
    """Reconstruct a raw file or an array, and write the result into the folder `out` if one is given.

    `options` are the command's flags: `solver` (a name or a `Solver`), `prior` (a name, a file or a `Prior`),
    `seed`, `device`, `batch_size`, `format`, `phase`, `samples`, `keep_samples`, `study` and `overwrite`;
    those that describe the data, such as `mask` and `geometry`; and those of a solver that is given by name,
    such as `nfe`.
    Raises `InputError` or `SolverError`, naming the file.
    """
    return _run(source, Hints(**take(Hints, options)), out, progress, options)


def restore(
    source: Source, out: FilePath | None = None, *, task: str, progress: bool = True, **options: Any
) -> Reconstruction:
    """Denoise, superresolve, deblur, inpaint or dequantise NIfTI, one DICOM stack, a picture or an array.

    `options` are as for `reconstruct`, with `modality`, `noise`, `photons`, `factor`, `through_plane`,
    `blur`, `kernel` and `mask` describing the task.
    """
    wanted = Restoration(task=task, **take(Restoration, options))
    return _run(source, wanted, out, progress, options)


def image_source(source: Source) -> Source | Stack:
    """For DICOM, the one stack that the path holds."""
    with naming(path := path_of(source)), reading():
        return (
            only_stack(path)
            if path and not (path.is_file() and (is_nifti(path) or picture_format(path)))
            else source
        )


def take(kind: type, options: dict[str, Any]) -> dict[str, Any]:
    """Removes and returns the options that are fields of a dataclass."""
    return {field.name: options.pop(field.name) for field in fields(kind) if field.name in options}


def _run(
    source: Source,
    how: Hints | Restoration,
    out: FilePath | None,
    progress: bool,
    options: dict[str, Any],
) -> Reconstruction:
    path = path_of(source)
    case = Case(
        image_source(source) if isinstance(how, Restoration) else source,
        how,
        result_name(path) if path else "reconstruction",
        options.pop("study", None),
    )
    settings = Settings(**take(Settings, options), options=options)
    opened = case.open(settings, None if out is None else case.destination(Path(out), settings))
    with tqdm(total=len(opened.scan), desc=path and path.name, disable=not progress, **_BAR) as bar:
        result, _ = opened.solve(lambda planes: bar.update(min(planes, bar.total - bar.n)))
        bar.update(bar.total - bar.n)
    if note := result.record["doubt"]:
        warnings.warn(f"{case.title or 'the array'}: {note}", RuntimeWarning, stacklevel=3)
    if opened.destination:
        opened.write(result)
    return result
