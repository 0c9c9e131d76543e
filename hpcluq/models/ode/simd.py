"""A value for each lane, as one SIMD vector that compiled code can add, subtract, multiply and divide.

LLVM unrolls a short loop over the lanes, and then leaves it scalar. With vectors, a stiff step is about twice as quick.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from hpcluq.models.ode import LANES
from hpcluq.numerics.arrays import Floats
from hpcluq.numerics.compiled import part

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_ROW = types.float64[::1]
_ALIGNMENT = 8  # bytes: NumPy promises no more
_LINE = 64  # bytes
_INSTRUCTIONS = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("LaneVector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _VectorType) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def _address(context: Any, builder: ir.IRBuilder, row: ir.Value) -> ir.Value:
    return builder.bitcast(context.make_array(_ROW)(context, builder, row).data, _DOUBLES.as_pointer())


@intrinsic
def _load(typing: Any, row: types.Type) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_address(context, builder, values[0]), align=_ALIGNMENT)

    return _VECTOR(_ROW), generate


@intrinsic
def _store(typing: Any, row: types.Type, vector: types.Type) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[1], _address(context, builder, values[0]), align=_ALIGNMENT)

    return types.void(_ROW, _VECTOR), generate


def _as_vector(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """A number stands for itself in every lane."""
    if value.type == _DOUBLES:
        return value
    vector = _DOUBLES(None)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: types.Type, right: types.Type) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            vectors = [_as_vector(builder, value) for value in values]
            return getattr(builder, instruction)(*vectors, flags=["contract"])

        return _VECTOR(left, right), generate

    def implementation(left: Any, right: Any) -> Any:
        return apply(left, right)

    @overload(operation, jit_options={"forceinline": True})
    def choose(left: Any, right: Any) -> Any:
        if {left, right} in ({_VECTOR}, {_VECTOR, types.float64}):
            return implementation
        return None


for _operation, _instruction in _INSTRUCTIONS.items():
    _define(_operation, _instruction)


def lane_zeros(*shape: int) -> Floats:
    """Shape (*shape, lane). It starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * LANES
    room = np.zeros(size + _LINE // _ALIGNMENT)
    start = -room.ctypes.data % _LINE // _ALIGNMENT
    return room[start : start + size].reshape(*shape, LANES)


@part
def read(row: Floats) -> Any:
    """The vector of a contiguous array (lane,)."""
    return _load(row)


@part
def write(row: Floats, vector: Any) -> None:
    _store(row, vector)


@part
def copy(source: Floats, out: Floats) -> None:
    """Both are (row, lane)."""
    for i in range(len(out)):
        write(out[i], read(source[i]))
