"""Training slices on a prior's scale, by subject, from whatever a folder holds."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from ddfire_med.batch import finding
from ddfire_med.errors import InputError, NotAnatomy, naming, reading
from ddfire_med.io.hints import Hints
from ddfire_med.io.images.dicom_reader import Sources
from ddfire_med.io.images.pictures import SUFFIXES
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.io.images.scan import open_image
from ddfire_med.io.images.series import Stack
from ddfire_med.io.mri.kspace import KSpace, is_fully_sampled
from ddfire_med.io.readers import is_raw, open_scan
from ddfire_med.pipeline import reconstruct
from ddfire_med.prepare.images.levels import outside, scale_of

MAX_PIXELS = 2**33
_PICTURES = (*SUFFIXES, ".bmp", ".webp")

Subjects = dict[str, list[Tensor]]
"""Each subject's slices, (channels, rows, columns), in float16. MRI with its phase has two channels."""


def load(folders: Sequence[Path], modality: str, tell: Callable[[str], object]) -> Subjects:
    """Images of another kind are passed over, and a damaged one stops the training before it starts."""
    subjects: Subjects = defaultdict(list)
    pixels = 0
    for root in folders:
        for source in _sources(root, modality):
            path = source.files[0] if isinstance(source, Stack) else source
            try:
                with naming(path), reading():
                    slices, patient = _slices(source, modality)
            except NotAnatomy as error:
                tell(f"{path}: left out, being {error.what}")
                continue
            if (pixels := pixels + slices.size) > MAX_PIXELS:
                raise InputError(f"the images are past the limit of {MAX_PIXELS:,} pixels in all")
            kept = [torch.from_numpy(each).half() for each in slices if np.ptp(each) > 0.2]
            subjects[patient or _subject(path, root)] += kept
    if not any(subjects.values()):
        raise InputError(f"{folders[0]}: there are no {modality} images to train on")
    return {name: slices for name, slices in sorted(subjects.items()) if slices}


def split(subjects: Subjects, share: float, seed: int) -> tuple[Subjects, Subjects]:
    """Training and validation. No subject is in both, so with only one there is no validation."""
    names = list(subjects)
    count = min(int(np.ceil(share * len(names))), len(names) - 1)
    held = {names[index] for index in np.random.default_rng(seed).permutation(len(names))[:count]}
    return {n: s for n, s in subjects.items() if n not in held}, {
        n: s for n, s in subjects.items() if n in held
    }


def _sources(root: Path, modality: str) -> Iterator[Path | Stack]:
    if not root.exists():
        raise InputError(f"{root}: no such folder")
    for path in filter(Path.is_file, finding.walk(root, None)):
        if path.suffix.lower() in _PICTURES or (modality != "rgb" and is_raw(path)):
            yield path
    if modality != "rgb":
        for source in (found.source for found in finding.images(root, None)):
            if isinstance(source, Stack) or not (source.is_dir() or source.suffix.lower() in _PICTURES):
                yield source


def _subject(path: Path, root: Path) -> str:
    """BIDS's `sub-ID`, the name before an `@`, the first subfolder, or else the file itself."""
    if named := re.search(r"sub-[A-Za-z0-9]+", str(path)) or re.match(r".+(?=@)", path.name):
        return named[0]
    return str(root.joinpath(*path.relative_to(root).parts[:1]))


def _slices(source: Path | Stack, modality: str) -> tuple[np.ndarray, str | None]:
    """(slices, channels, rows, columns), and the patient if the source names one."""
    if isinstance(source, Path) and source.suffix.lower() in _PICTURES:
        return _picture(source, modality)[None], None
    if isinstance(source, Path) and ".nii" not in source.name.lower() and is_raw(source):
        return _raw(source, modality), None
    scan = open_image(source, Restoration(task="denoise", modality=modality))
    if scan.modality != modality:
        raise NotAnatomy(scan.modality)
    values, header = scan.volume.planes(scan.across), scan.volume.header
    known = ~outside(scan, values)
    zero, unit = scale_of(values[known], modality, scan.volume.unit)
    patient = header.frames[0][0].header.get("PatientID") if isinstance(header, Sources) else None
    return np.where(known, (values - zero) / unit, 0).clip(0).reshape(-1, 1, *values.shape[2:]), patient


def _picture(path: Path, modality: str) -> np.ndarray:
    with Image.open(path) as file:
        upright = ImageOps.exif_transpose(file)
    if modality == "rgb" and upright.mode[0] not in "IF":
        return np.asarray(upright.convert("RGB"), np.float32).transpose(2, 0, 1) / 127.5 - 1
    values = np.asarray(upright.convert("F"))[None]
    if modality == "rgb":
        return (2 * values / max(values.max(), 1e-30) - 1).repeat(3, axis=0)
    return values / scale_of(values, modality, "as stored")[1]


def _raw(path: Path, modality: str) -> np.ndarray:
    with open_scan(path, Hints(), check=False) as scan:
        if scan.modality != modality:
            raise NotAnatomy(scan.modality)
        if not (
            is_fully_sampled(scan)
            if isinstance(scan, KSpace)
            else scan.values.shape[1] >= min(scan.image_size)
        ):
            raise InputError("it is undersampled, so its artefacts would be learned")
    solver = "zero-filled" if modality == "mri" else "fbp"
    result = reconstruct(path, solver=solver, phase=modality == "mri", progress=False)
    zero, unit = scale_of(result.image, modality, result.unit)
    images = ((result.image - zero) / unit).clip(0)
    parts = (
        [images] if result.phase is None else [images * np.cos(result.phase), images * np.sin(result.phase)]
    )
    return np.stack(parts, axis=-3).reshape(-1, len(parts), *images.shape[-2:])
