"""What a user wants done to an image."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ddfire_med.errors import InputError
from ddfire_med.io.hints import Source, described

_OPTIONS = {
    "denoise": ("photons",),
    "superresolve": ("factor", "through_plane"),
    "deblur": ("blur", "kernel"),
    "inpaint": ("mask",),
    "dequantise": (),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Restoration:
    """`docs/images.md` and `docs/pictures.md` describe each field."""

    task: str
    modality: str | None = None
    noise: float | None = None
    photons: float | None = None
    factor: int | None = None
    through_plane: bool | None = None
    blur: float | None = None
    kernel: Source | None = None
    mask: Source | None = None

    def __post_init__(self) -> None:
        if self.task not in _OPTIONS:
            raise InputError(f"task must be one of {', '.join(_OPTIONS)}, not {self.task!r}")
        for task, names in _OPTIONS.items():
            if task != self.task and (given := [name for name in names if getattr(self, name) is not None]):
                raise InputError(f"{given[0]} applies to {task}, not to {self.task}")
        if self.modality not in (None, "mri", "ct", "rgb"):
            raise InputError(f"modality must be mri, ct or rgb, not {self.modality!r}")
        if self.factor not in (None, *range(2, 9)):
            raise InputError("factor must be a whole number from 2 to 8")
        for name in ("noise", "blur", "photons"):
            if (value := getattr(self, name)) is not None and not (
                isinstance(value, Real) and 0 < float(value) < math.inf
            ):
                raise InputError(f"{name} must be a positive number, not {value!r}")
        if self.task == "deblur" and (self.blur is None) == (self.kernel is None):
            raise InputError(
                "deblur needs --blur, the full width of the blur at half its height, in millimetres or "
                "a picture's pixels; or else --kernel"
            )

    def described(self) -> dict[str, Any]:
        return described(vars(self))
