"""Other libraries' linear maps as operators."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from ddfire_operators.linear import LinearOperator, Map


class FunctionOperator(LinearOperator):
    """A real linear function of one image, (channel, *space). Autograd gives its adjoint.

    That would be meaningless for a nonlinear function, so one raises `ValueError`. Complex images are
    taken part by part.
    """

    def __init__(
        self,
        function: Map,
        image_shape: Sequence[int],
        dtype: torch.dtype = torch.float32,
        device: torch.device | None = None,
    ) -> None:
        super().__init__(image_shape, dtype, device)
        self._function = function
        self._traces: dict[torch.device, tuple[Tensor, Tensor]] = {}
        a, b = (x[0].real for x in islice(self._probes(), 2))
        first, second = function(a.clone()), function(b.clone())
        if not torch.equal(first, function(a.clone())):
            raise ValueError("it gives another result each time")
        for scale in (1e-3, 1e3):  # clipping shows only at some sizes
            expected = scale * (first - 2 * second)
            if not (function(scale * (a - 2 * b)) - expected).norm() <= 1e-3 * expected.norm():
                raise ValueError("it is not linear")
        if not self._traced(self.device)[1].requires_grad:
            raise ValueError("autograd cannot follow it, so it has no adjoint")

    def forward(self, x: Tensor) -> Tensor:
        return _each(lambda image: self._function(image.clone()), x)

    def adjoint(self, y: Tensor) -> Tensor:
        image, result = self._traced(y.device)
        return _each(
            lambda part: torch.autograd.grad(result, image, part.to(result), retain_graph=True)[0], y
        )

    def _traced(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """A linear function has the same graph at every image."""
        if device not in self._traces:
            with torch.inference_mode(False), torch.enable_grad():
                image = torch.zeros(self.image_shape, device=device, requires_grad=True)
                self._traces[device] = image, self._function(image.clone())
        return self._traces[device]


def _each(function: Map, batch: Tensor) -> Tensor:
    if batch.is_complex():
        return torch.complex(_each(function, batch.real), _each(function, batch.imag))
    return torch.stack([function(sample) for sample in batch]).to(batch.dtype)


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
