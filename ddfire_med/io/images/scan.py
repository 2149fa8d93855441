"""An image that is to be restored, with what the user wants done to it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.ndimage import affine_transform

from ddfire_med.errors import InputError, NotAnatomy, naming, reading
from ddfire_med.io.hints import Source, path_of
from ddfire_med.io.images.nifti import is_nifti, sidecar
from ddfire_med.io.images.opening import read_image, slice_axis
from ddfire_med.io.images.pictures import picture_format
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.io.images.series import Stack
from ddfire_med.io.limits import check_size
from ddfire_med.io.stored import kind_of
from ddfire_med.io.volume import Volume


@dataclass(frozen=True, eq=False)
class ImageScan:
    """A real volume of a known modality. Its 2D problems lie along the axis `across`."""

    format: str
    volume: Volume
    modality: str
    wanted: Restoration
    factors: tuple[int, ...]
    """By which the result has more slices, rows and columns."""
    across: int
    holes: np.ndarray | None
    """What to inpaint, in the shape of one volume."""

    @property
    def volumes(self) -> list[dict[str, int]]:
        return [{"time": n} for n in range(len(self.volume.image))] if self.volume.image.ndim > 3 else [{}]

    def __len__(self) -> int:
        return self.volume.image.size // self.volume.planes(self.across)[0, 0].size


def open_image(source: Source | Stack | Volume, wanted: Restoration) -> ImageScan:
    """Raises `NotAnatomy` for images that no prior of ours should touch."""
    if wanted.task == "dequantise" or wanted.kernel is not None or wanted.photons:
        raise InputError("dequantise, kernel and photons are for pictures, not for MRI or CT")
    if isinstance(source, Stack):
        volume, format, path = read_image(source), "DICOM", None
    elif path := path_of(source):
        volume = read_image(path)
        format = "NIfTI" if path.is_file() and is_nifti(path) else (picture_format(path) or "DICOM").upper()
    else:
        volume, format = source if isinstance(source, Volume) else in_memory(source), "array"
    if np.iscomplexobj(volume.image):
        raise InputError("it is complex, and restore takes magnitudes")
    if not np.isfinite(volume.image).any() or np.nanmin(volume.image) == np.nanmax(volume.image):
        raise NotAnatomy("an empty image")
    if format != "DICOM":
        _require_anatomy(volume, sidecar(path) if path else {})
    modality = _modality(volume, wanted.modality)
    volume = replace(volume, modality=modality)
    if modality == "ct" and (volume.unit == "HU" or _has_air(volume)):
        volume = replace(volume, unit="HU", padding=_padding(volume))

    thick, factors = slice_axis(volume), np.ones(3, int)
    if wanted.task == "superresolve":
        factors[(np.arange(3) == thick) == bool(wanted.through_plane)] = wanted.factor or 2
    if wanted.through_plane and (volume.slice_affines is not None or volume.image.shape[thick - 3] < 4):
        raise InputError("through_plane needs four or more evenly spaced slices")
    size = factors * volume.image.shape[-3:]
    check_size(len(volume.planes(0)) * int(size[0]), *[size[1:].tolist()] * 2)
    across = (thick + 1) % 3 if wanted.through_plane else thick
    holes = _holes(wanted.mask, volume) if wanted.task == "inpaint" else None
    return ImageScan(format, volume, modality, wanted, tuple(factors.tolist()), across, holes)


def in_memory(source: Any) -> Volume:
    image = np.asarray(source.numpy(force=True) if hasattr(source, "numpy") else source)
    if not (2 <= image.ndim <= 4 and image.size and image.dtype.kind in "uifc"):
        raise InputError(
            f"an image must be (slices, rows, columns), not {image.dtype} of shape {image.shape}"
        )
    return Volume(
        np.array(image, np.complex64 if image.dtype.kind == "c" else np.float32, ndmin=3), "as stored"
    )


def _sample(volume: Volume) -> np.ndarray:
    values = volume.image.ravel()[:: volume.image.size // 1_000_003 * 2 + 1]
    return values[np.isfinite(values)]


def _require_anatomy(volume: Volume, sidecar: dict[str, Any]) -> None:
    values = _sample(volume)
    low, high = values.min(initial=0), values.max(initial=0)
    wrapped = any(
        abs(low / edge + 1) < 0.01 > abs(high / edge - 1) for edge in (np.pi, 1e3 * np.pi, 4096, 180)
    )
    if wrapped or {"P", "PHASE"} & {*np.ravel(sidecar.get("ImageType", ())).tolist()}:
        raise NotAnatomy("phase images")
    if volume.modality not in (None, "mri", "ct"):
        raise NotAnatomy(f"neither MR nor CT ({volume.modality})")
    if low >= 0 and (values % 1 == 0).all() and len(np.unique(values)) < 20:
        raise NotAnatomy("a mask or a map of labels")


def _has_air(volume: Volume) -> bool:
    return bool((np.abs(_sample(volume) + 1000) < 100).mean() > 0.01)


def _modality(volume: Volume, given: str | None) -> str:
    """NIfTI does not say. Air at -1000 marks CT, but other values could be anything."""
    values = _sample(volume)
    like_ct = _has_air(volume) and (np.abs(values) < 200).mean() > 0.005
    if (modality := volume.modality or ("ct" if like_ct else given)) is None:
        raise InputError("nothing in it says whether it is MRI or CT; give --modality mri or --modality ct")
    if modality == "rgb":
        raise InputError("the modality rgb is for pictures")
    if modality == "mri" and np.percentile(values, 1) < -0.2 * np.percentile(values, 99):
        raise InputError("it has large negative values, so it is no MR magnitude image")
    return modality


def _padding(volume: Volume) -> float | None:
    """Converters drop or garble the declared value. One that is common and far below air is padding too."""
    values = _sample(volume)
    undeclared = values.min() < -1100 and (values == values.min()).mean() > 0.005
    return float(values.min()) if undeclared and volume.padding is None else volume.padding


def _holes(mask: Source | None, volume: Volume) -> np.ndarray:
    """Where the mask is not zero. A mask with a place in the world is put there, however its axes run."""
    if mask is None:
        raise InputError("inpaint needs --mask, which is not zero where the image is to be filled in")
    path, shape = path_of(mask), volume.image.shape[-3:]
    with naming(path and f"its mask {path.name}"), reading():
        if path and not (path.is_file() and kind_of(path) == "npy"):
            found = read_image(path)
        else:
            found = in_memory(np.asarray(np.load(path, allow_pickle=False) if path else mask) * 1)
        holes = np.nan_to_num(found.image) != 0
        if found.affine is not None and volume.affine is not None and holes.ndim == 3:
            to_mask = np.linalg.inv(found.affine) @ volume.affine
            holes = affine_transform(
                holes.T, to_mask, output_shape=shape[::-1], order=0, mode="grid-constant"
            ).T
        elif holes.shape not in (shape, (1, *shape[1:])):
            raise InputError(f"a mask of shape {holes.shape} does not fit an image of {shape}")
        if not holes.any() or holes.all():
            raise InputError("it marks all of the image or none of it")
    return np.broadcast_to(holes, shape)
