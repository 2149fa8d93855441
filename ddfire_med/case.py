"""One input on its way to a result: read and prepare, solve, write. A batch overlaps these three stages."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from ddfire_med.errors import InputError, naming, reading
from ddfire_med.io import formats
from ddfire_med.io.destination import Destination, Writer
from ddfire_med.io.hints import FILES, Hints, Source, path_of
from ddfire_med.io.images.dicom_writer import Derivation
from ddfire_med.io.images.frames import study_in
from ddfire_med.io.images.picture_scan import is_picture, open_picture
from ddfire_med.io.images.pictures import picture_format
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.io.images.scan import open_image
from ddfire_med.io.images.series import Stack
from ddfire_med.io.limits import check_held
from ddfire_med.io.mri.kspace import KSpace
from ddfire_med.io.readers import open_scan
from ddfire_med.io.volume import Volume
from ddfire_med.prepare import AnyScan, Plan, prepare
from ddfire_med.record import make_record
from ddfire_med.settings import FilePath, Settings, choose_device
from ddfire_med.solving import Preview, Solving


@dataclass(frozen=True, eq=False, kw_only=True)
class Reconstruction(Volume):
    """A volume with the record of how it was made, and its file if one was written."""

    record: dict[str, Any]
    path: Path | None = None
    phase: np.ndarray | None = None
    """In radians, if it was asked for."""
    std: np.ndarray | None = None
    """With `samples`, the standard deviation of the image's error."""
    samples: list[np.ndarray] = field(default_factory=list)
    """With `keep_samples`."""


@dataclass(frozen=True, eq=False)
class Case:
    """Raw data with its hints, or an image with its restoration."""

    source: Source | Stack | Volume
    how: Hints | Restoration
    name: str
    """Of its results."""
    study: FilePath | None = None
    """DICOM whose patient and study a DICOM result joins."""

    @property
    def path(self) -> Path | None:
        return self.source.path if isinstance(self.source, Stack) else path_of(self.source)

    @property
    def title(self) -> str | None:
        """What messages call it."""
        label = getattr(self.source, "label", "")
        return None if self.path is None else f"{self.path}" + (f" (series {label})" if label else "")

    def destination(self, folder: Path, settings: Settings) -> Destination:
        is_dicom, label = isinstance(self.source, Stack), getattr(self.source, "label", "")
        origin = (
            hashlib.sha256(bytes(self.path.resolve()) + label.encode()).hexdigest() if self.path else None
        )
        own = self.path and isinstance(self.how, Restoration) and picture_format(self.path)
        return Destination(
            folder, self.name, settings.format or ("dicom" if is_dicom else own or "nifti"), origin
        )

    def open(self, settings: Settings, destination: Destination | None) -> "OpenCase":
        """Finds everything that would stop the case, as far as it can without solving."""
        started = time.perf_counter()
        with naming(self.title), ExitStack() as files:
            scan: AnyScan
            if isinstance(self.how, Restoration):
                named = settings.prior if settings.prior in ("mri", "ct") else None
                how = replace(self.how, modality=self.how.modality or named)
                scan = (open_picture if is_picture(self.source, how) else open_image)(self.source, how)
            else:
                assert not isinstance(self.source, Stack | Volume)
                scan = files.enter_context(open_scan(self.source, self.how))
            if (solver := settings.make_solver()).modality not in (None, scan.modality):
                raise InputError(
                    f"{type(solver).__name__} is for {solver.modality}, and this is {scan.modality} data"
                )
            if settings.phase and not isinstance(scan, KSpace):
                raise InputError("only raw MRI data has a phase")
            if self.study and (scan.format == "DICOM" or not destination or destination.format != "dicom"):
                raise InputError("study applies where DICOM is written from something else")
            with reading():
                study = study_in(Path(self.study)) if self.study else None
            plan = prepare(scan)
            check_held((1 + len(settings.parts), *plan.volume.image.shape))
            settings.prior_for(scan.modality, plan.task)
            if destination:
                formats.require_fit(plan.volume, destination.format)
                destination.claim(
                    ["", *(f".{part}" for part in settings.parts)], self.inputs, settings.overwrite
                )
            seconds = time.perf_counter() - started
            return OpenCase(self, settings, destination, scan, plan, study, seconds, files.pop_all())

    @property
    def inputs(self) -> list[Path]:
        """The file or folder, or the stack's files, and the files that the user named with it."""
        named = [getattr(self.how, name, None) for name in FILES] + [self.study]
        own = self.source.files if isinstance(self.source, Stack) else [self.path] if self.path else []
        return own + [Path(each) for each in named if isinstance(each, str | os.PathLike)]


@dataclass(frozen=True, eq=False)
class OpenCase:
    case: Case
    settings: Settings
    destination: Destination | None
    scan: AnyScan
    plan: Plan
    study: Dataset | None
    seconds: float
    files: ExitStack

    def solve(
        self, advance: Callable[[float], object], preview: bool = False
    ) -> tuple[Reconstruction, Preview | None]:
        """Closes the input. `advance` is told of progress, in planes."""
        started, settings, scan, volume = time.perf_counter(), self.settings, self.scan, self.plan.volume
        # What the plan has already filled in is the same in every sample.
        parts = {
            part: replace(volume, image=volume.image.copy()) if part.startswith("sample") else volume.blank()
            for part in settings.parts
        }
        with naming(self.case.title), self.files:
            solving = Solving(
                plan=self.plan,
                planes=len(scan),
                across=scan.across,
                solver=settings.make_solver(self.plan.task, self.plan.solver_options),
                prior=settings.prior_for(scan.modality, self.plan.task),
                seed=settings.seed,
                device=choose_device(settings.device),
                advance=advance,
                parts=parts,
                draws=settings.samples or 1,
                wants_preview=preview,
            )
            solving.run(settings.batch_size)
        record = make_record(self.case.path, scan, self.case.how, solving)
        record["seconds"] = round(self.seconds + time.perf_counter() - started, 3)
        extra: dict[str, Any] = {part: parts.pop(part).image for part in ("phase", "std") if part in parts}
        extra["samples"] = [sample.image for sample in parts.values()]
        path = self.destination.image() if self.destination else None
        return Reconstruction(**vars(volume), record=record, path=path, **extra), solving.preview

    def write(
        self, result: Reconstruction, fingerprint: str | None = None, preview: Writer | None = None
    ) -> None:
        assert self.destination is not None
        method = f"{result.record['solver']['name']} {getattr(self.case.how, 'task', 'reconstruction')}"
        derivation = Derivation(method, hashlib.sha256(result.image.data).hexdigest(), self.study)
        volumes: dict[str, Volume] = {"": result}
        if result.phase is not None:
            volumes[".phase"] = replace(self.plan.volume, image=result.phase, unit="rad")
        if result.std is not None:
            volumes[".std"] = replace(self.plan.volume, image=result.std, padding=None)
        volumes |= {
            f".sample{n}": replace(self.plan.volume, image=x) for n, x in enumerate(result.samples, 1)
        }
        write = partial(formats.write, format=self.destination.format, derivation=derivation)
        self.destination.write(
            {part: partial(write, v) for part, v in volumes.items()}, result.record, fingerprint, preview
        )
