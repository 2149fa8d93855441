"""SIMD vectors for numba, which does not vectorise short loops by itself.

An array element is a record of float32 lanes, one for each slice, so that a ray is traced once for
all of them. Numba compiles a kernel for each number of lanes that it meets.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model
from torch import Tensor


def records(tensor: Tensor) -> np.ndarray:
    """A view of a contiguous float32 tensor in which the last axis is one element."""
    return tensor.numpy().view([("lanes", np.float32, (tensor.shape[-1],))])[..., 0]


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(f"float32x{lanes}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _Vector(array_type.dtype.size // 4).llvm.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """`array.flat[index]`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, *args), align=4)

    return _Vector(array.dtype.size // 4)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`array.flat[index] = value`, unchecked."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, array, *args[:2]), align=4)
        return context.get_dummy_value()

    return types.void(array, types.intp, value), emit


@intrinsic
def add_scaled(_: Any, total: Any, weight: Any, value: Any) -> Any:
    """`total + weight * value`, for a scalar weight."""

    def emit(_context: Any, builder: Any, _: Any, args: Any) -> Any:
        blank = ir.Constant(total.llvm, ir.Undefined)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), total.llvm.count), None)
        weights = builder.shuffle_vector(
            builder.insert_element(blank, args[1], ir.IntType(32)(0)), blank, lane_zero
        )
        return builder.fadd(args[0], builder.fmul(weights, args[2], flags=["contract"]), flags=["contract"])

    return total(total, types.float32, value), emit
