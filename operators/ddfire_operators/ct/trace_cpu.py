"""The projector's loops for the CPU, where a ray is traced for eight slices at a time."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from ddfire_operators.ct import joseph
from ddfire_operators.ct.lanes import add_scaled, load, records, store

_LANES = 8
_BLOCK = 32  # rows traced at a time, so that neighbouring rays find them in the cache


def project(images: Tensor, rays: joseph.Rays) -> Tensor:
    """(slices, rows, columns) to (slices or detector rows, rays)."""
    count, cone = len(rays.heights) or len(images), len(rays.heights) > 0
    packed = _pack(images, cone)
    values = packed.new_zeros(len(packed), len(rays.table), count if cone else packed.shape[-1])
    _run(packed, values, rays, len(images), adjoint=False)
    return _unpack(values, count, images.device)


def back_project(values: Tensor, rays: joseph.Rays, shape: tuple[int, int, int]) -> Tensor:
    """The adjoint, to images of `shape`."""
    slices, cone = shape[0], len(rays.heights) > 0
    packed = values.detach().cpu().T.contiguous()[None] if cone else _pack(values, cone)
    images = packed.new_zeros(
        len(packed), *shape[1:], slices + -slices % _LANES if cone else packed.shape[-1]
    )
    _run(images, packed, rays, slices, adjoint=True)
    return _unpack(images, slices, values.device)


def _pack(x: Tensor, cone: bool) -> Tensor:
    """(slices, ...) to (groups, ..., lanes) on the host. A cone's rays need all slices in one group."""
    lanes = _LANES if len(x) > 1 else 1
    if spare := -len(x) % lanes:
        x = torch.cat([x, x.new_zeros(spare, *x.shape[1:])])
    return x.detach().cpu().unflatten(0, (-1, len(x) if cone else lanes)).movedim(1, -1).contiguous()


def _unpack(packed: Tensor, count: int, device: torch.device) -> Tensor:
    return packed.movedim(-1, 1).flatten(0, 1)[:count].to(device)


def _run(images: Tensor, values: Tensor, rays: joseph.Rays, slices: int, adjoint: bool) -> None:
    table, heights = rays.table.cpu().numpy(), rays.heights.cpu().numpy()
    threads = torch.get_num_threads() if len(table) * images[0, :, 0].numel() > 2**19 else 1
    # A forked data loader runs on one thread, and must not touch its parent's thread pool.
    trace = _trace_in_parallel if threads > 1 else _trace
    for image, sums in zip(images, values, strict=True):
        pixels = records(image.unflatten(-1, (-1, min(image.shape[-1], _LANES))))
        if len(heights):
            trace(pixels, None, sums.numpy(), table, (heights, slices, rays.band), adjoint, 0, threads)
        else:
            trace(pixels, records(sums), None, table, (heights, slices, rays.band), adjoint, 0, threads)


_compile = numba.njit(nogil=True, fastmath={"contract"}, forceinline=True)
_walk = _compile(joseph.walk)


@_compile
def _cell(start: Any, slope: Any, row: Any) -> Any:
    position = start + slope * np.float32(row)
    far = position - np.trunc(position)
    return int(position), np.float32(1) - far, far


@_compile
def _gather(image: Any, pixel: Any, weight: Any, value: Any, inside: Any) -> Any:
    return add_scaled(value, weight, load(image, pixel))


@_compile
def _scatter(image: Any, pixel: Any, weight: Any, value: Any, inside: Any) -> Any:
    store(image, pixel, add_scaled(load(image, pixel), weight, value))
    return value


@_compile
def _along(image: Any, lane: int, values: Any, index: int, ray: Any, rows: Any, adjoint: bool) -> None:
    """Joins `values[index]` to the pixels of a ray between two `rows`, which must lie on it."""
    value, line = load(values, index), (ray[0], ray[1], 0, 0)
    if adjoint:
        _walk(image, lane, value, line, rows, image.shape[1:], _cell, _scatter)
    else:
        store(values, index, _walk(image, lane, value, line, rows, image.shape[1:], _cell, _gather))


@_compile
def _climb(levels: Any, values: Any, heights: Any, rise: Any, slices: int, adjoint: bool) -> None:
    """Interpolates from slices to detector rows, or spreads back."""
    middle, highest = np.float32((slices - 2) / 2), np.float32(slices - 2)
    for row in range(len(heights)):
        position = min(max(middle + rise * heights[row], np.float32(0)), highest)
        level, far = np.uint32(position), position - np.trunc(position)
        above = level + np.uint32(1)
        if adjoint:
            levels[level] += values[row] - far * values[row]
            levels[above] += far * values[row]
        else:
            values[row] += levels[level] + far * (levels[above] - levels[level])


@numba.njit(cache=True, parallel=True)
def _trace_in_parallel(
    image: Any, planar: Any, conical: Any, table: Any, cone: Any, adjoint: bool, first: int, parts: int
) -> None:
    for part in numba.prange(first, parts):
        _trace(image, planar, conical, table, cone, adjoint, np.intp(part), parts)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _trace(
    image: Any, planar: Any, conical: Any, table: Any, cone: Any, adjoint: bool, part: int, parts: int
) -> None:
    """One thread's share: its own rays when projecting and its own rows in the adjoint, so none collide.

    The rays' values are either `planar` or `conical`; numba compiles the other one's branch away.
    """
    (rows, _, groups), (heights, slices, band) = image.shape, cone
    top, bottom, left, right = 0, rows, 0, len(table)
    if adjoint:
        bands = -(-rows // band)
        top, bottom = bands * part // parts * band, bands * (part + 1) // parts * band
    else:
        left, right = len(table) * part // parts, len(table) * (part + 1) // parts
    sums = np.zeros(groups, image.dtype)
    levels = sums.view(np.float32)
    for block in range(top, bottom, _BLOCK):
        end = min(block + _BLOCK, bottom)
        for index in range(left, right):
            ray, first, stop = (table[index, 0], table[index, 1]), int(table[index, 2]), int(table[index, 3])
            if planar is not None:
                _along(image, 0, planar, index, ray, (max(first, block), min(stop, end)), adjoint)
            if conical is not None:
                for row in range(max(first - first % band, block), min(stop, end), band):
                    rise = table[index, 4] + table[index, 5] * np.float32(row + (band - 1) / 2)
                    levels[:] = 0
                    if adjoint:
                        _climb(levels, conical[index], heights, rise, slices, True)
                    for lane in range(groups):
                        _along(
                            image, lane, sums, lane, ray, (max(first, row), min(stop, row + band)), adjoint
                        )
                    if not adjoint:
                        _climb(levels, conical[index], heights, rise, slices, False)
