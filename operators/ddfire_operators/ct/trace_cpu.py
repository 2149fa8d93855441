"""The projector's inner loops for the CPU. `projector._Bundle` describes their arguments."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from ddfire_operators.ct.lanes import add_scaled, load, records, store

_LANES = 8
_BAND = 32  # rows traced at a time, so that neighbouring rays find them in the cache


def project(images: Tensor, rays: Tensor) -> Tensor:
    packed = _pack(images)
    values = packed.new_zeros(len(packed), len(rays), packed.shape[-1])
    _run(packed, values, rays, adjoint=False)
    return _unpack(values, images)


def back_project(values: Tensor, rays: Tensor, rows: int, columns: int) -> Tensor:
    packed = _pack(values)
    images = packed.new_zeros(len(packed), rows, columns, packed.shape[-1])
    _run(images, packed, rays, adjoint=True)
    return _unpack(images, values)


def _pack(x: Tensor) -> Tensor:
    """(batch, ...) to (groups, ..., lanes) on the host."""
    lanes = _LANES if len(x) > 1 else 1
    if spare := -len(x) % lanes:
        x = torch.cat([x, x.new_zeros(spare, *x.shape[1:])])
    return x.detach().cpu().unflatten(0, (-1, lanes)).movedim(1, -1).contiguous()


def _unpack(packed: Tensor, like: Tensor) -> Tensor:
    return packed.movedim(-1, 1).flatten(0, 1)[: len(like)].to(like.device)


def _run(images: Tensor, values: Tensor, rays: Tensor, adjoint: bool) -> None:
    threads = torch.get_num_threads() if len(rays) * images.shape[1] > 2**17 else 1
    # A forked data loader runs on one thread, and must not touch its parent's thread pool.
    trace = _trace_in_parallel if threads > 1 else _trace
    for image, sums in zip(images, values, strict=True):
        trace(records(image), records(sums), rays.cpu().numpy(), adjoint, 0, threads)


@numba.njit(cache=True, parallel=True)
def _trace_in_parallel(image: Any, values: Any, rays: Any, adjoint: bool, first: int, parts: int) -> None:
    for part in numba.prange(first, parts):
        _trace(image, values, rays, adjoint, np.intp(part), parts)


@numba.njit(cache=True, nogil=True, fastmath={"contract"})
def _trace(image: Any, values: Any, rays: Any, adjoint: bool, part: int, parts: int) -> None:
    """One thread's share: its own rays when projecting and its own rows in the adjoint, so none collide."""
    rows, columns = image.shape
    top, bottom, left, right = 0, rows, 0, len(rays)
    if adjoint:
        top, bottom = rows * part // parts, rows * (part + 1) // parts
    else:
        left, right = len(rays) * part // parts, len(rays) * (part + 1) // parts
    for band in range(top, bottom, _BAND):
        for ray in range(left, right):
            start, slope, first, stop = rays[ray, 0], rays[ray, 1], int(rays[ray, 2]), int(rays[ray, 3])
            value = load(values, ray)
            for row in range(max(first, band), min(stop, band + _BAND, bottom)):
                position = start + slope * np.float32(row)
                column = int(position)
                far = position - np.trunc(position)
                near, pixel = np.float32(1) - far, row * columns + column
                if adjoint:
                    store(image, pixel, add_scaled(load(image, pixel), near, value))
                    store(image, pixel + 1, add_scaled(load(image, pixel + 1), far, value))
                else:
                    value = add_scaled(value, near, load(image, pixel))
                    value = add_scaled(value, far, load(image, pixel + 1))
            if not adjoint:
                store(values, ray, value)
