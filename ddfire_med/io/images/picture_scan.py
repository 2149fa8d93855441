"""A picture that is to be restored, with its mask or its kernel."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ddfire_med.errors import InputError, naming, reading
from ddfire_med.io.hints import Source, path_of
from ddfire_med.io.images.pictures import Look, picture_format, read_picture
from ddfire_med.io.images.restoration import Restoration
from ddfire_med.io.images.scan import in_memory
from ddfire_med.io.images.tiles import Tile, tiles
from ddfire_med.io.limits import check_picture
from ddfire_med.io.volume import Volume
from ddfire_operators.images import FWHM, gaussian_blur

MAX_KERNEL = 255


@dataclass(frozen=True, eq=False)
class PictureScan:
    """Its 2D problems are tiles."""

    modality: ClassVar[str] = "rgb"
    across: ClassVar[int] = 0
    volumes: ClassVar[Sequence[dict[str, int]]] = ({},)
    format: str
    volume: Volume
    wanted: Restoration
    factor: int
    kernel: np.ndarray | None
    holes: np.ndarray | None
    tiles: list[Tile]

    def __len__(self) -> int:
        return len(self.tiles)


def is_picture(source: object, wanted: Restoration) -> bool:
    """A grey picture that is said to be MRI or CT is restored as one."""
    if path := path_of(source):
        return wanted.modality in (None, "rgb") and picture_format(path) is not None
    return wanted.modality == "rgb" and hasattr(getattr(source, "image", source), "shape")


def open_picture(source: object, wanted: Restoration) -> PictureScan:
    path = path_of(source)
    with reading():
        volume = read_picture(path) if path else source if isinstance(source, Volume) else in_memory(source)
    shape, factor = volume.image.shape, (wanted.factor or 2) if wanted.task == "superresolve" else 1
    if shape[:-2] not in ((1,), (3,)) or np.iscomplexobj(volume.image) or not np.isfinite(volume.image).all():
        raise InputError(f"a picture must be real, finite and (1 or 3, rows, columns), not {shape}")
    if wanted.through_plane:
        raise InputError("through_plane does not apply to a picture")
    check_picture(factor * shape[2], factor * shape[1])
    kernel = _kernel(wanted) if wanted.task == "deblur" else None
    holes = _holes(wanted.mask, shape[1:]) if wanted.task == "inpaint" else None
    found = tiles(shape[1:], factor, 0 if kernel is None else max(kernel.shape) // 2)
    found = [tile for tile in found if holes is None or holes[tile.window].any()]
    format = volume.header.format.upper() if isinstance(volume.header, Look) else "array"
    return PictureScan(format, replace(volume, modality="rgb"), wanted, factor, kernel, holes, found)


def _kernel(wanted: Restoration) -> np.ndarray:
    if wanted.kernel is None:
        assert wanted.blur is not None
        if (reach := math.ceil(1.5 * wanted.blur)) > MAX_KERNEL // 2:
            raise InputError(f"a blur is past the limit of {MAX_KERNEL // 3 - 1} pixels")
        line = gaussian_blur(2 * reach + 1, wanted.blur / FWHM)[reach].numpy()
        return np.outer(line, line)
    with naming((path := path_of(wanted.kernel)) and f"its kernel {path.name}"), reading():
        kernel = _plane(wanted.kernel)
        if max(kernel.shape) > MAX_KERNEL or not 0 < np.abs(kernel).sum() < 2 * kernel.sum():
            raise InputError(f"a kernel must be mostly positive, and up to {MAX_KERNEL} pixels a side")
    return kernel / kernel.sum()


def _holes(mask: Source | None, size: tuple[int, ...]) -> np.ndarray:
    if mask is None:
        raise InputError("inpaint needs --mask, which is white where the picture is to be filled in")
    with naming((path := path_of(mask)) and f"its mask {path.name}"), reading():
        marks = np.abs(_plane(mask))
        if marks.shape != size:
            raise InputError(f"a mask of shape {marks.shape} does not fit a picture of {size}")
        # JPEG's ringing is no mark.
        holes = marks > (marks.max() / 2 if path and picture_format(path) == "jpeg" else 0)
        if not holes.any() or holes.all():
            raise InputError("it marks all of the image or none of it")
    return holes


def _plane(source: Source) -> np.ndarray:
    """One finite 2D array from a picture, where what is transparent is black, a `.npy` file, or a table."""
    if (path := path_of(source)) is None:
        values = in_memory(np.atleast_2d(np.asarray(source) * 1)).image
    elif picture_format(path):
        picture = read_picture(path)
        values = picture.image * (1 if picture.header.alpha is None else picture.header.alpha)
    elif path.suffix.lower() == ".npy":
        values = in_memory(np.atleast_2d(np.load(path, allow_pickle=False) * 1)).image
    else:
        values = np.loadtxt(path.read_text("utf-8-sig").replace(",", " ").splitlines(), ndmin=2)[None]
    if values.shape[:-2] not in ((1,), (3,)) or not np.isfinite(values).all() or np.iscomplexobj(values):
        raise InputError("it must be one plane of finite real numbers")
    return values.mean(0)
