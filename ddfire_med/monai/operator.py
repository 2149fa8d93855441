"""MONAI transforms as measurement operators."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.data.meta_tensor import MetaTensor
from monai.transforms.compose import Compose
from monai.transforms.traits import RandomizableTrait

from ddfire_med.errors import InputError
from ddfire_operators import FunctionOperator


def transform_operator(
    transform: Callable[[Any], Any],
    image_shape: Sequence[int],
    affine: Any = None,
    dtype: torch.dtype = torch.float32,
    device: str | torch.device = "cpu",
) -> FunctionOperator:
    """A linear array transform or `Compose` of (channel, *space) images, with its exact adjoint.

    Spatial transforms see images with this `affine`. Raises `InputError` for random and nonlinear ones.
    """
    _refuse_random(transform)

    def apply(x: torch.Tensor) -> torch.Tensor:
        return transform(MetaTensor(x, affine=affine)).as_subclass(torch.Tensor)

    try:
        return FunctionOperator(apply, image_shape, dtype, torch.device(device))
    except ValueError as error:
        raise InputError(f"{type(transform).__name__} cannot be an operator: {error}") from error


def _refuse_random(transform: object) -> None:
    if type(transform) is Compose:  # its subclasses choose or shuffle
        for each in transform.transforms:
            _refuse_random(each)
    elif isinstance(transform, RandomizableTrait):
        raise InputError(f"{type(transform).__name__} cannot be an operator: it is random")
