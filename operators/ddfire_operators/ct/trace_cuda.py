"""The projector's inner loops for CUDA. `projector._Bundle` describes their arguments."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def project(images: Tensor, rays: Tensor) -> Tensor:
    values = images.new_empty(len(rays), len(images))
    _run(images.permute(1, 2, 0).contiguous(), values, rays, adjoint=False)
    return values.T


def back_project(values: Tensor, rays: Tensor, rows: int, columns: int) -> Tensor:
    images = values.new_zeros(rows, columns, len(values))
    _run(images, values.T.contiguous(), rays, adjoint=True)
    return images.permute(2, 0, 1)


def _run(images: Tensor, values: Tensor, rays: Tensor, adjoint: bool) -> None:
    """The batch is the last axis, so that a ray is traced once for all the slices in a block."""
    _, columns, batch = images.shape
    lanes = min(triton.next_power_of_2(batch), 32)
    block = min(512 // lanes, 128)
    grid = (triton.cdiv(len(rays), block), triton.cdiv(batch, lanes))
    with torch.cuda.device_of(images):
        _trace[grid](images, values, rays, len(rays), columns, batch, adjoint, block, lanes)


@triton.jit
def _trace(
    image: tl.tensor,
    values: tl.tensor,
    rays: tl.tensor,
    count: tl.tensor,
    columns: tl.tensor,
    batch: tl.constexpr,
    adjoint: tl.constexpr,
    block: tl.constexpr,
    lanes: tl.constexpr,
) -> None:
    ray = tl.program_id(0) * block + tl.arange(0, block)[:, None]
    lane = tl.program_id(1) * lanes + tl.arange(0, lanes)[None, :]
    exists = ray < count
    start, slope = tl.load(rays + 4 * ray, exists), tl.load(rays + 4 * ray + 1, exists)
    first = tl.load(rays + 4 * ray + 2, exists, 1e9).to(tl.int32)
    stop = tl.load(rays + 4 * ray + 3, exists, 0).to(tl.int32)
    wanted = exists & (lane < batch)
    value = tl.load(values + ray * batch + lane, wanted & adjoint, 0.0)
    for row in range(tl.min(first), tl.max(stop)):
        position = start + slope * row
        column = position.to(tl.int32)
        far = position - column
        pixel = image + (row * columns + column) * batch + lane
        inside = wanted & (row >= first) & (row < stop)
        if adjoint:
            tl.atomic_add(pixel, (1 - far) * value, inside, sem="relaxed")
            tl.atomic_add(pixel + batch, far * value, inside, sem="relaxed")
        else:
            value += (1 - far) * tl.load(pixel, inside, 0.0) + far * tl.load(pixel + batch, inside, 0.0)
    if not adjoint:
        tl.store(values + ray * batch + lane, value, wanted)
