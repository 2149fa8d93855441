"""The sizes that we accept. Readers check them before anything is allocated."""

import math
from collections.abc import Sequence

import numpy as np

from ddfire_med.errors import InputError

MAX_SIDE = 4096
MAX_COILS = 256
MAX_SLICES = 2**16
MAX_SLICE_SAMPLES = 2**27
MAX_VOXELS = 2**32
MAX_HELD_SAMPLES = 2**32  # a 3D volume, or an array that cannot be read in parts
MAX_PICTURE_PIXELS = 2**28


def check_size(slices: int, image_size: Sequence[int], slice_shape: Sequence[int]) -> None:
    if not (slices and all(image_size) and all(slice_shape)):
        raise InputError(f"the data is empty: {slices} slices of shape {tuple(slice_shape)}")
    if max(image_size) > MAX_SIDE:
        raise InputError(f"images of {tuple(image_size)} are past the limit of {MAX_SIDE} pixels a side")
    if math.prod(slice_shape) > MAX_SLICE_SAMPLES:
        raise InputError(
            f"a slice of {tuple(slice_shape)} is past the limit of {MAX_SLICE_SAMPLES:,} samples"
        )
    if slices > MAX_SLICES or slices * math.prod(image_size) > MAX_VOXELS:
        raise InputError(
            f"{slices:,} slices of {tuple(image_size)} are past the limit of {MAX_SLICES:,} slices "
            f"or {MAX_VOXELS:,} voxels"
        )


def check_picture(width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PICTURE_PIXELS:
        raise InputError(f"{width} x {height} is empty, or past the limit of {MAX_PICTURE_PIXELS:,} pixels")


def check_coils(coils: int) -> None:
    if coils > MAX_COILS:
        raise InputError(f"{coils} coils are past the limit of {MAX_COILS}")


def check_held(shape: Sequence[int], limit: int = MAX_HELD_SAMPLES) -> None:
    if math.prod(shape) > limit:
        raise InputError(f"an array of {tuple(shape)} is past the limit of {limit:,} values in memory")


def finite(values: np.ndarray, index: int) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError(f"slice {index} holds NaN or infinity")
    return values
