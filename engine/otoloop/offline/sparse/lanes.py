"""A block of 64 floats as one value in compiled code, which LLVM keeps in vector registers.

numba's vectoriser neither holds a sum in registers across an inner loop nor finds a largest value
quickly. Places are flat indices into C-ordered float32 arrays, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic, models, register_model

LANES = 64

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)
_intrinsic: Callable[[Any], Callable[..., Any]] = intrinsic
trailing_zeros: Callable[..., Any] = numbers.trailing_zeros


class _BlockType(types.Type):
    pass


_BLOCK = _BlockType("Block")
register_model(_BlockType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


@_intrinsic
def zeros(_: Any) -> Any:
    return _BLOCK(), lambda *_: _VECTOR(None)


@_intrinsic
def load(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _BLOCK(array, types.intp), emit


@_intrinsic
def store(_: Any, array: Any, place: Any, block: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _BLOCK), emit


@_intrinsic
def add_scaled(_: Any, total: Any, weight: Any, block: Any) -> Any:
    """total + weight · block."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(_spread(builder, values[1]), values[2], flags=_FAST)
        return builder.fadd(values[0], product, flags=_FAST)

    return _BLOCK(_BLOCK, types.float32, _BLOCK), emit


@_intrinsic
def peak(_: Any, block: Any) -> Any:
    """The largest magnitude."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        magnitudes = _call(builder, "fabs", _VECTOR, values[0])
        return _call(builder, "vector.reduce.fmax", ir.FloatType(), magnitudes)

    return types.float32(_BLOCK), emit


@_intrinsic
def reaching(_: Any, block: Any, bound: Any) -> Any:
    """A bit for each lane, set where its magnitude is `bound` or more."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        magnitudes = _call(builder, "fabs", _VECTOR, values[0])
        flags = builder.fcmp_ordered(">=", magnitudes, _spread(builder, values[1]))
        return builder.bitcast(flags, ir.IntType(LANES))

    return types.int64(_BLOCK, types.float32), emit


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), _VECTOR.as_pointer())


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _call(builder: Any, name: str, result: Any, vector: Any) -> Any:
    kind = ir.FunctionType(result, [_VECTOR])
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, [vector], fastmath=_FAST)
