"""Projections as sinograms, whatever order they are stored in."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ddfire_med.errors import InputError
from ddfire_med.io.stored import Stored

SINOGRAMS, PROJECTIONS = ("slice", "view", "detector"), ("view", "slice", "detector")
_BLOCK = 2**26  # values read at a time from a file that stores whole projections


@dataclass(eq=False)
class Stack:
    """An array with the named `axes`, read as (slices, views, detectors). `frames` picks some views."""

    array: Stored
    axes: Sequence[str]
    frames: np.ndarray | None = None
    _block: tuple[int, np.ndarray] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        shape, names = self.array.shape, self.axes
        if self.array.dtype.kind not in "uif" or not 0 < len(shape) <= 3:
            raise InputError(f"projections must be real, with up to 3 axes, not {self.array.dtype} {shape}")
        if not (len(shape) == len(names) == len({*names} & {*SINOGRAMS}) and "detector" in names):
            raise InputError(f"its {len(shape)} axes need different names among {', '.join(SINOGRAMS)}")

    @property
    def shape(self) -> tuple[int, int, int]:
        slices, views, detectors = (
            self.array.shape[self.axes.index(name)] if name in self.axes else 1 for name in SINOGRAMS
        )
        return slices, views if self.frames is None else len(self.frames), detectors

    def __getitem__(self, index: int) -> np.ndarray:
        """One sinogram in float32."""
        step = 1 if self.axes[0] == "slice" else max(_BLOCK // (self.shape[1] * self.shape[2]), 1)
        first = index - index % step
        if self._block is None or self._block[0] != first:
            self._block = first, self._read(slice(first, first + step))
        return self._block[1][index - first].astype(np.float32, order="C")

    def _read(self, slices: slice) -> np.ndarray:
        views = slice(None) if self.frames is None else slice(self.frames.min(), self.frames.max() + 1)
        wanted = {"slice": slices, "view": views, "detector": slice(None)}
        values = np.asarray(self.array[tuple(wanted[name] for name in self.axes)])
        names = [*(name for name in SINOGRAMS if name not in self.axes), *self.axes]
        values = np.array(values, copy=None, ndmin=3).transpose([names.index(name) for name in SINOGRAMS])
        return values if self.frames is None else values[:, self.frames - views.start]


def fields(array: Stored, like: Stack) -> Stack:
    """Flats or darks for these projections: a stack in their order or frame by frame, or a single frame."""
    slices, _, detectors = like.shape
    choices: dict[int, list[Sequence[str]]] = {
        1: [["detector"]],
        2: [[name for name in like.axes if name != ("view" if slices > 1 else "slice")]],
        3: [like.axes, PROJECTIONS, SINOGRAMS],
    }
    for axes in choices.get(len(array.shape), []):
        if len(axes) == len(array.shape) and (stack := Stack(array, axes)).shape[::2] == (slices, detectors):
            return stack
    raise InputError(f"flats or darks of shape {array.shape} do not fit a detector of {slices} x {detectors}")
