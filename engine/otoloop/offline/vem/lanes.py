"""Eight frequencies at once, as one number that numba keeps in vector registers.

The matrices of this method are too small for LAPACK or for a compiler's loop vectoriser, but
every frequency does the same work. So the kernels are written for one complex number, and that
number is a `Lanes`. Arrays stay ordinary NumPy arrays, with frequency as their last axis.
"""

import operator
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typeconv.castgraph import Conversion
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model
from numba.np.arrayobj import populate_array

WIDTH = 8
_FAST = ("nnan", "ninf", "nsz", "contract")  # enough to fuse, and to drop products with zero
Function = TypeVar("Function", bound=Callable[..., Any])
# Numba's annotations cover neither these options nor what an intrinsic looks like to its caller.
_jit: Any = partial(cast(Any, numba.njit), no_cfunc_wrapper=True, error_model="numpy")
_intrinsic: Callable[[Any], Any] = intrinsic


def compiled(function: Function) -> Function:
    """For a kernel's helpers, which Python never calls."""
    return cast(Function, _jit(function, no_cpython_wrapper=True))


def kernel(function: Callable[..., None]) -> Callable[..., None]:
    """Compile `function(block, *arrays)`. The result runs it on every block, on every core."""
    run = _jit(function, cache=True, nogil=True)

    def on_every_block(*arrays: Any) -> None:
        blocks = np.arange(arrays[0].shape[-1] // WIDTH)

        def work(share: Any) -> None:
            for block in share.tolist():
                run(block, *arrays)

        threads = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        mine, *others = np.array_split(blocks, min(threads, len(blocks)))
        with ThreadPoolExecutor(max(1, len(others))) as pool:
            running = [pool.submit(work, share) for share in others]
            work(mine)
            for share in running:
                share.result()

    return on_every_block


class Lanes(types.Type):
    """WIDTH complex numbers. In memory they are "real", "interleaved" or "split" in two halves."""

    def __init__(self, bits: int, storage: str = "split") -> None:
        self.bits, self.storage = bits, storage
        super().__init__(f"Lanes({bits}, {storage})")

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, Lanes) and other.bits == self.bits else None

    def unify(self, context: Any, other: Any) -> Any:
        return Lanes(self.bits) if isinstance(other, Lanes) else None


def _vector(kind: Lanes) -> Any:
    return ir.VectorType(ir.FloatType() if kind.bits == 32 else ir.DoubleType(), WIDTH)


def _join(builder: Any, *parts: Any) -> Any:
    value = ir.LiteralStructType([part.type for part in parts], packed=True)(ir.Undefined)
    for index, part in enumerate(parts):
        value = builder.insert_value(value, part, index)
    return value


def _parts(builder: Any, value: Any) -> list[Any]:
    return [builder.extract_value(value, index) for index in range(len(value.type.elements))]


def _shuffle(builder: Any, pair: Any, order: Any) -> Any:
    return builder.shuffle_vector(*pair, ir.VectorType(ir.IntType(32), WIDTH)(list(order)))


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        pair = ir.LiteralStructType([_vector(kind)] * 2, packed=True)
        super().__init__(manager, kind, pair)  # type: ignore[no-untyped-call]

    def get_data_type(self) -> Any:
        count = 1 if self.fe_type.storage == "real" else 2
        return ir.LiteralStructType([_vector(self.fe_type)] * count, packed=True)

    def from_data(self, builder: Any, value: Any) -> Any:
        parts = _parts(builder, value)
        if self.fe_type.storage == "real":
            parts.append(parts[0].type(None))
        elif self.fe_type.storage == "interleaved":
            parts = [_shuffle(builder, parts, range(first, 2 * WIDTH, 2)) for first in (0, 1)]
        return _join(builder, *parts)

    def as_data(self, builder: Any, value: Any) -> Any:
        parts = _parts(builder, value)
        if self.fe_type.storage == "real":
            parts.pop()
        elif self.fe_type.storage == "interleaved":
            order = [lane + half for lane in range(WIDTH) for half in (0, WIDTH)]
            parts = [_shuffle(builder, parts, half) for half in (order[:WIDTH], order[WIDTH:])]
        return _join(builder, *parts)


def _keep(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


def _spread(context: Any, builder: Any, source: Any, target: Lanes, value: Any) -> Any:
    zeros = _vector(target)(None)
    number = context.cast(builder, value, source, getattr(types, f"float{target.bits}"))
    first = builder.insert_element(zeros, number, ir.IntType(32)(0))
    return _join(builder, _shuffle(builder, (first, zeros), [0] * WIDTH), zeros)


lower_cast(Lanes, Lanes)(_keep)
lower_cast(types.Float, Lanes)(_spread)


def _operation(*names: Any) -> Callable[[Any], None]:
    """Define `names` on lanes, given code for the real and imaginary parts of the result."""

    def define(code: Any) -> None:
        arity = code.__code__.co_argcount // 2

        class Typing(AbstractTemplate):
            def generic(self, arguments: Any, keywords: Any) -> Any:
                kinds = [kind for kind in arguments if isinstance(kind, Lanes)]
                return signature(Lanes(kinds[0].bits), *arguments) if kinds else None

        def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
            cast = [
                context.cast(builder, value, kind, call.return_type)
                for value, kind in zip(values, call.args, strict=True)
            ]
            return _join(builder, *code(builder, *(x for v in cast for x in _parts(builder, v))))

        for name in names:
            infer_global(name)(type("Typing", (Typing,), {}))
            lower_builtin(name, *[Lanes] * arity)(lower)
            if arity == 2:
                lower_builtin(name, Lanes, types.Float)(lower)
                lower_builtin(name, types.Float, Lanes)(lower)

    return define


@_operation(operator.add, operator.iadd)
def _add(b: Any, re: Any, im: Any, re2: Any, im2: Any) -> Any:
    return b.fadd(re, re2, flags=_FAST), b.fadd(im, im2, flags=_FAST)


@_operation(operator.sub, operator.isub)
def _subtract(b: Any, re: Any, im: Any, re2: Any, im2: Any) -> Any:
    return b.fsub(re, re2, flags=_FAST), b.fsub(im, im2, flags=_FAST)


@_operation(operator.mul, operator.imul)
def _multiply(b: Any, re: Any, im: Any, re2: Any, im2: Any) -> Any:
    rr, ii, ri, ir_ = (
        b.fmul(x, y, flags=_FAST) for x, y in ((re, re2), (im, im2), (re, im2), (im, re2))
    )
    return b.fsub(rr, ii, flags=_FAST), b.fadd(ri, ir_, flags=_FAST)


@_operation(operator.truediv)
def _divide_by_real_part(b: Any, re: Any, im: Any, re2: Any, im2: Any) -> Any:
    return b.fdiv(re, re2, flags=_FAST), b.fdiv(im, re2, flags=_FAST)


@_operation(operator.neg)
def _negate(b: Any, re: Any, im: Any) -> Any:
    return b.fneg(re, flags=_FAST), b.fneg(im, flags=_FAST)


@_operation(np.conj)
def _conjugate(b: Any, re: Any, im: Any) -> Any:
    return re, b.fneg(im, flags=_FAST)


@_operation(np.real)
def _real(b: Any, re: Any, im: Any) -> Any:
    return re, re.type(None)


@_operation(np.spacing)
def _rounding_step(b: Any, re: Any, im: Any) -> Any:
    step = np.finfo(np.float32 if re.type.element == ir.FloatType() else np.float64).eps
    return b.fmul(re, re.type([float(step)] * WIDTH)), re.type(None)


def _array(
    context: Any, builder: Any, kind: Any, data: Any, shape: Any, strides: Any, owner: Any
) -> Any:
    array = context.make_array(kind)(context, builder)
    size = context.get_abi_sizeof(context.get_data_type(kind.dtype))
    data = builder.bitcast(data, array.data.type)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=owner)
    return array._getvalue()


@_intrinsic
def view(typing: Any, array: Any, block: Any) -> Any:
    """Block number `block` of the last axis of one of the kernel's arguments."""
    if array.layout != "C":
        return None
    is_real = isinstance(array.dtype, types.Float)
    bits = array.dtype.bitwidth // (1 if is_real else 2)
    kind = types.Array(Lanes(bits, "real" if is_real else "interleaved"), array.ndim - 1, "A")

    def code(context: Any, builder: Any, call: Any, values: Any) -> Any:
        whole = context.make_array(array)(context, builder, values[0])
        data = builder.gep(whole.data, [builder.mul(values[1], values[1].type(WIDTH))])
        shape, strides = (
            cgutils.unpack_tuple(builder, x)[:-1] for x in (whole.shape, whole.strides)
        )
        return _array(context, builder, kind, data, shape, strides, None)

    return kind(array, types.intp), code


@_intrinsic
def zeros(typing: Any, shape: Any, like: Any) -> Any:
    """Working memory, in the precision of the view `like`."""
    kind = types.Array(Lanes(like.dtype.bits), len(shape), "C")

    def code(context: Any, builder: Any, call: Any, values: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, values[0])
        strides = [context.get_constant(types.intp, WIDTH * like.dtype.bits // 4)]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        owner = context.nrt.meminfo_alloc_aligned(builder, strides[0], 64)
        data = context.nrt.meminfo_data(builder, owner)
        cgutils.memset(builder, data, strides[0], 0)
        return _array(context, builder, kind, data, lengths, strides[1:], owner)

    return kind(types.UniTuple(types.intp, len(shape)), like), code


@_intrinsic
def zero(typing: Any, like: Any) -> Any:
    """The start of a sum, in the precision of the array `like`."""
    kind = Lanes(like.dtype.bits)
    return kind(like), lambda context, *_: context.get_value_type(kind)(None)
