"""Tells whether a case would come out as it did before, without reading it."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from ddfire_med.case import Case
from ddfire_med.io.ct.opening import geometry_beside
from ddfire_med.io.images.nifti import sidecar_of
from ddfire_med.record import versions
from ddfire_med.settings import Settings

_BART = (".hdr", ".cfl", ".traj.hdr", ".traj.cfl")


def input_files(case: Case) -> list[Path]:
    """With the companions that readers look for, and the content of folders."""
    paths = case.inputs
    if isinstance(case.source, Path):
        paths += [geometry_beside(case.source)]
        if ".nii" in case.source.name.lower():
            paths += [sidecar_of(case.source)]
    pairs = [path for path in paths if path.suffix in _BART or not path.exists()]
    paths += [
        Path(f"{path.with_suffix('') if path.suffix in _BART else path}{end}")
        for path in pairs
        for end in _BART
    ]
    files = (file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path]))
    return [file for file in dict.fromkeys(files) if file.is_file()]


def fingerprint(case: Case, settings: Settings, format: str) -> str:
    """A file has changed if its size or either of its times has. Device and batch size do not count."""
    files = [*input_files(case), *settings.prior_files]
    stamps = [
        (file.name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for file in files
        for stat in [file.stat()]
    ]
    solver = settings.make_solver()
    method = [type(solver).__name__, asdict(solver), sorted(settings.options), settings.prior, settings.seed]
    facts = [
        stamps,
        vars(case.how),
        method,
        format,
        settings.parts,
        settings.samples,
        versions()["ddfire-med"],
    ]
    return hashlib.sha256(json.dumps(facts, default=str, sort_keys=True).encode()).hexdigest()
