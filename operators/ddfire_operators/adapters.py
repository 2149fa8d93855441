"""Other libraries' linear maps as operators."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from ddfire_operators.linear import LinearOperator


class SigPyOperator(LinearOperator):
    """Any `sigpy.linop.Linop`, applied to each sample. A 2D input gets a channel axis in front.

    Where CuPy is installed, CUDA tensors are shared with it and never copied to the host. SigPy then
    expects the Linop's own arrays, such as coil maps, to be on that device too.
    """

    def __init__(self, linop: Any, dtype: torch.dtype = torch.complex64) -> None:
        super().__init__([1] * (3 - len(linop.ishape)) + [int(n) for n in linop.ishape], dtype)
        self._forward, self._adjoint, self._normal = linop, linop.H, linop.N

    def forward(self, x: Tensor) -> Tensor:
        return _apply(self._forward, x)

    def adjoint(self, y: Tensor) -> Tensor:
        return self._as_images(_apply(self._adjoint, y))

    def normal(self, x: Tensor) -> Tensor:
        return self._as_images(_apply(self._normal, x))

    def _as_images(self, x: Tensor) -> Tensor:
        """For real images and complex measurements, the adjoint is the real part of SigPy's."""
        return (x if self.dtype.is_complex else x.real).to(self.dtype).reshape(-1, *self.image_shape)


def _apply(linop: Any, batch: Tensor) -> Tensor:
    from sigpy import config

    batch = batch.detach().resolve_conj().reshape(-1, *linop.ishape)
    if batch.is_cuda and config.cupy_enabled:
        import cupy

        results = [from_dlpack(linop(cupy.from_dlpack(sample))) for sample in batch]
    else:
        results = [torch.from_numpy(linop(sample).copy()) for sample in batch.cpu().numpy()]
    stacked = torch.stack(results)
    # SigPy often widens to double precision.
    return stacked.to(
        batch.device, batch.dtype.to_complex() if stacked.is_complex() else batch.dtype.to_real()
    )
