"""The projector's loops for CUDA, where a ray is traced for up to 32 slices or detector rows at a time."""

from types import FunctionType

import torch
import triton
import triton.language as tl
from torch import Tensor

from ddfire_operators.ct import joseph


def project(images: Tensor, rays: joseph.Rays) -> Tensor:
    """(slices, rows, columns) to (slices or detector rows, rays)."""
    values = images.new_empty(len(rays.table), len(rays.heights) or len(images))
    _run(images.permute(1, 2, 0).contiguous(), values, rays, adjoint=False)
    return values.T


def back_project(values: Tensor, rays: joseph.Rays, shape: tuple[int, int, int]) -> Tensor:
    """The adjoint, to images of `shape`."""
    images = values.new_zeros(*shape[1:], shape[0])
    _run(images, values.T.contiguous(), rays, adjoint=True)
    return images.permute(2, 0, 1)


def _run(images: Tensor, values: Tensor, rays: joseph.Rays, adjoint: bool) -> None:
    (count, outputs), (_, columns, slices) = values.shape, images.shape
    lanes = min(triton.next_power_of_2(outputs), 32)
    block = min(512 // lanes, 128)
    grid = (triton.cdiv(count, block), triton.cdiv(outputs, lanes))
    heights, band = (rays.heights, rays.band) if len(rays.heights) else (values, 0)
    with torch.cuda.device_of(images):
        _trace[grid](
            images, values, rays.table, heights, count, columns, slices, outputs, band, adjoint, block, lanes
        )


_walk = triton.jit(FunctionType(joseph.walk.__code__, globals()))  # Triton must see `tl` from within


@triton.jit
def _cell(start: tl.tensor, slope: tl.tensor, row: tl.tensor) -> tuple[tl.tensor, ...]:
    position = start + slope * row
    column = position.to(tl.int32)
    return column, 1 - (position - column), position - column


@triton.jit
def _gather(
    image: tl.tensor, pixel: tl.tensor, weight: tl.tensor, value: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    return value + weight * tl.load(image + pixel, inside, 0.0)


@triton.jit
def _scatter(
    image: tl.tensor, pixel: tl.tensor, weight: tl.tensor, value: tl.tensor, inside: tl.tensor
) -> tl.tensor:
    tl.atomic_add(image + pixel, weight * value, inside, sem="relaxed")
    return value


@triton.jit
def _trace(
    image: tl.tensor,
    values: tl.tensor,
    table: tl.tensor,
    heights: tl.tensor,
    count: tl.tensor,
    columns: tl.tensor,
    slices: tl.constexpr,
    outputs: tl.constexpr,
    band: tl.constexpr,
    adjoint: tl.constexpr,
    block: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    """A `band` of 0 keeps each ray in its slice."""
    index = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    lane = tl.program_id(1) * lanes + tl.arange(0, lanes)[None, :]
    exists, entry = index < count, table + (6 if band else 4) * index
    wanted = exists & (lane < outputs)
    first, stop = tl.load(entry + 2, exists, 1e9).to(tl.int32), tl.load(entry + 3, exists, 0).to(tl.int32)
    ray = (tl.load(entry, exists), tl.load(entry + 1, exists), first, tl.where(wanted, stop, 0))
    top, bottom, sizes = tl.min(first), tl.max(stop), (columns, slices)
    tap: tl.constexpr = _scatter if adjoint else _gather
    value = tl.load(values + index * outputs + lane, wanted & adjoint, 0.0)
    if band:
        height = tl.load(heights + lane, lane < outputs)
        rise, change = tl.load(entry + 4, exists), tl.load(entry + 5, exists)
        for row in range(top - top % band, bottom, band):
            position = (slices - 2) / 2 + (rise + change * (row + (band - 1) / 2)) * height
            level, near, far = _cell(tl.clamp(position, 0.0, slices - 2.0), 0.0, 0)
            # Projecting sums from zero and then weights; the adjoint weights and then spreads.
            seed = value * adjoint
            below = _walk(image, level, near * seed, ray, (row, row + band), sizes, _cell, tap)
            above = _walk(image, level + 1, far * seed, ray, (row, row + band), sizes, _cell, tap)
            if not adjoint:
                value += near * below + far * above
    else:
        value = _walk(image, lane, value, ray, (top, bottom), sizes, _cell, tap)
    if not adjoint:
        tl.store(values + index * outputs + lane, value, wanted)
