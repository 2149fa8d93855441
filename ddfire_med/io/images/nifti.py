"""NIfTI files. A volume's axes are the file's in reverse."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.limits import check_size
from ddfire_med.io.volume import Volume

_MILLIMETRES = {"meter": 1e3, "micron": 1e-3}
_BEST_COMPRESSION = 1100  # that gzip can reach


@dataclass(frozen=True, eq=False)
class Header:
    """What a result keeps of its input's header. It holds no text."""

    sform_code: int
    qform_code: int
    to_qform: np.ndarray
    """From the world of the volume's affine to that of the qform, which may be another."""
    time_step: float
    time_unit: str
    axes: int


def is_nifti(path: Path) -> bool:
    return any(kind.path_maybe_image(path)[0] for kind in (nibabel.Nifti1Image, nibabel.Nifti2Image))


def sidecar_of(path: Path) -> Path:
    return path.with_name(re.sub(r"(?i)\.nii(\.\w+)?$", ".json", path.name))


def sidecar(path: Path) -> dict[str, Any]:
    """The BIDS file beside it, if there is one."""
    try:
        return dict(json.loads(sidecar_of(path).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def read_nifti(path: Path) -> Volume:
    """In the file's scaled values, which are complex if it is."""
    file: Any = nibabel.load(path, mmap=False)
    header = file.header
    columns, rows, slices, volumes, *more = [*map(int, file.shape), 1, 1, 1]
    if math.prod(more) > 1 or (kind := header.get_data_dtype().kind) not in "uifc":
        raise InputError(f"{header.get_data_dtype()} of shape {file.shape} is no grey image of up to 4 axes")
    check_size(slices * volumes, (rows, columns), (rows, columns))
    if math.prod(file.shape) * header.get_data_dtype().itemsize > _BEST_COMPRESSION * path.stat().st_size:
        raise InputError(f"the file is truncated: it is far too small for {file.shape} voxels")
    image = np.asarray(file.dataobj, np.complex64 if kind == "c" else np.float32).T
    image = image.reshape(volumes, slices, rows, columns)

    space_unit, time_unit = header.get_xyzt_units()
    scale = _MILLIMETRES.get(space_unit, 1)
    codes = int(header["sform_code"]), int(header["qform_code"])
    affine, qform = (np.diag([scale] * 3 + [1]) @ form for form in (file.affine, header.get_qform()))
    if not (np.isfinite(affine).all() and np.linalg.matrix_rank(affine) == 4):
        raise InputError("its affine is singular, or holds NaN")
    depth, height, width = nibabel.affines.voxel_sizes(affine)[::-1].tolist()
    known = any(codes) or space_unit != "unknown" or (depth, height, width) != (1, 1, 1)
    kept = Header(*codes, qform @ np.linalg.inv(affine), float(header["pixdim"][4]), time_unit, file.ndim)
    return Volume(
        np.ascontiguousarray(image if volumes > 1 else image[0]),
        "as stored",
        (depth, height, width) if known else None,
        affine if any(codes) else None,
        _stated_modality(header["descrip"].item(), sidecar(path)),
        header=kept,
    )


def _stated_modality(description: bytes, sidecar: dict[str, Any]) -> str | None:
    """By BIDS, by dcm2niix's note of the echo time, or by our own writer."""
    if "Modality" in sidecar:
        return {"MR": "mri", "CT": "ct"}.get(str(sidecar["Modality"]), str(sidecar["Modality"])[:16])
    if description.startswith(b"TE=") or re.fullmatch(b"ddfire-med;.*; magnitude", description):
        return "mri"
    return "ct" if re.fullmatch(b"ddfire-med;.*; HU", description) else None


def write_nifti(volume: Volume, path: Path) -> None:
    """Axes are (columns, rows, slices, volumes). Without an affine the form codes stay 0, 'unknown'."""
    kept = volume.header if isinstance(volume.header, Header) else Header(1, 1, np.eye(4), 1, "unknown", 3)
    flat = kept.axes == 2 and len(volume.image) == 1
    image = nibabel.Nifti1Image(volume.image[0].T if flat else volume.image.T, None)
    image.header["descrip"] = f"ddfire-med; research use only; {volume.unit}"
    step = kept.time_step if 0 < kept.time_step < math.inf else 1
    image.header.set_zooms((*(volume.voxel_mm or (1, 1, 1))[::-1], step)[: image.ndim])
    image.header.set_xyzt_units("mm" if volume.voxel_mm else "unknown", kept.time_unit)
    if volume.affine is not None:
        qform = kept.to_qform @ volume.affine if kept.qform_code else volume.affine
        directions = qform[:3, :3] / nibabel.affines.voxel_sizes(qform)
        # A qform cannot hold the shear of a tilted gantry, and a wrong one is worse than none.
        if np.allclose(directions.T @ directions, np.eye(3), atol=1e-3):
            image.set_qform(qform, kept.qform_code or kept.sform_code)
        image.set_sform(volume.affine, kept.sform_code or kept.qform_code)
    nibabel.save(image, path)
