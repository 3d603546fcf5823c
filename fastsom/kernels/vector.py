"""SIMD primitives.

A vector is `LANES` numbers, which LLVM spreads over two or four of the CPU's registers. Each
primitive's body is its NumPy form, which runs when the JIT is off. Offsets count elements from
the start of a C-ordered array, and are not checked.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from fastsom.kernels.jit import Function, inner
from fastsom.kernels.target import LANES, QUAD_LANES

Vector: TypeAlias = np.ndarray

CACHE_LINE = 64
_INT = ir.IntType(32)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an uninitialised array whose vectors do not straddle cache lines."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.empty(n_bytes + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % CACHE_LINE)


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype} x {LANES})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        element = manager.lookup(vector_type.dtype).get_value_type()
        super().__init__(manager, vector_type, ir.VectorType(element, LANES))


def _primitive(
    result_type: Callable[..., Any], emit: Callable[..., Any]
) -> Callable[[Function], Function]:
    """Compile calls of what this decorates as ``emit(builder, *values)``; arrays are pointers."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        result = emit(builder, *values)
        return context.get_dummy_value() if signature.return_type == types.none else result

    def register(function: Function) -> Function:
        type_callable(function)(lambda _: result_type)
        lower_builtin(function, types.VarArg(types.Any))(lower)
        return function

    return register


def _call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _lanewise(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        return _call_llvm(builder, f"{name}.v{LANES}{kind.element.intrinsic_name}", kind, *vectors)

    return emit


def _address(builder: Any, data: Any, offset: Any) -> Any:
    vector = ir.VectorType(data.type.pointee, LANES)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, lanes: list[int], second: Any = None) -> Any:
    return builder.shuffle_vector(vector, second or vector, ir.VectorType(_INT, len(lanes))(lanes))


def _join(builder: Any, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    low, high = _join(builder, parts[: len(parts) // 2]), _join(builder, parts[len(parts) // 2 :])
    return _shuffle(builder, low, list(range(2 * low.type.count)), high)


def _emit_splat(builder: Any, scalar: Any) -> Any:
    vector = ir.VectorType(scalar.type, LANES)(ir.Undefined)
    return _shuffle(builder, builder.insert_element(vector, scalar, _INT(0)), [0] * LANES)


def _emit_where_less(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), yes, no)


def _emit_least(builder: Any, vector: Any) -> Any:
    while (half := vector.type.count // 2) > 0:
        low = _shuffle(builder, vector, list(range(half)))
        high = _shuffle(builder, vector, list(range(half, 2 * half)))
        vector = _emit_where_less(builder, low, high, low, high)
    return builder.extract_element(vector, _INT(0))


def _emit_lanes_within(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


def _emit_load_across(builder: Any, data: Any, starts: Any, offset: Any) -> Any:
    """Transpose with the shuffles that stay within 128 bits, which every CPU has."""
    quad = ir.VectorType(data.type.pointee, 4).as_pointer()

    def load_quad(lane: int) -> Any:
        start = builder.load(builder.gep(starts, [_INT(lane)]))
        return builder.load(
            builder.bitcast(builder.gep(builder.gep(data, [offset]), [start]), quad), align=4
        )

    def weave(a: Any, b: Any, *picks: int) -> Any:
        firsts = range(0, LANES, 4)
        return _shuffle(
            builder, a, [at + it % 4 + it // 4 * LANES for at in firsts for it in picks], b
        )

    a, b, c, d = (
        _join(builder, list(map(load_quad, range(first, LANES, 4)))) for first in range(4)
    )
    pairs = [(weave(a, b, *picks), weave(c, d, *picks)) for picks in ((0, 4, 1, 5), (2, 6, 3, 7))]
    vectors = [weave(*pair, *picks) for pair in pairs for picks in ((0, 1, 4, 5), (2, 3, 6, 7))]
    return cgutils.pack_array(builder, vectors)


def _emit_to_float32(builder: Any, vector: Any) -> Any:
    single = ir.VectorType(ir.FloatType(), LANES)
    if vector.type.element == _INT:
        return builder.sitofp(vector, single)
    return vector if vector.type == single else builder.fptrunc(vector, single)


def _emit_to_pairs(builder: Any, *vectors: Any) -> Any:
    words, to_whole = ir.VectorType(_INT, LANES), _lanewise("llvm.rint")
    low, high = (builder.fptosi(to_whole(builder, vector), words) for vector in vectors)
    return builder.or_(builder.and_(low, words(0xFFFF)), builder.shl(high, words(16)))


def _emit_add_pair_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """Spell out what LLVM turns into one instruction, where the CPU has it."""
    halves, wide = ir.VectorType(ir.IntType(16), 2 * LANES), ir.VectorType(_INT, 2 * LANES)
    products = builder.mul(*(builder.sext(builder.bitcast(it, halves), wide) for it in (a, b)))
    even, odd = (_shuffle(builder, products, list(range(at, 2 * LANES, 2))) for at in (0, 1))
    return builder.add(total, builder.add(even, odd))


def _emit_to_quads(builder: Any, *vectors: Any) -> Any:
    words = ir.VectorType(_INT, LANES)
    parts = (builder.shl(builder.fptosi(it, words), words(8 * at)) for at, it in enumerate(vectors))
    return reduce(builder.or_, parts)


def _emit_add_quad_products(builder: Any, a: Any, b: Any, total: Any) -> Any:
    """Name the instruction, since LLVM does not find it by itself. Without it, spell it out."""
    if not QUAD_LANES:
        octets, wide = ir.VectorType(ir.IntType(8), 4 * LANES), ir.VectorType(_INT, 4 * LANES)
        a, b = builder.bitcast(a, octets), builder.bitcast(b, octets)
        products = builder.mul(builder.zext(a, wide), builder.sext(b, wide))
        parts = (_shuffle(builder, products, list(range(at, 4 * LANES, 4))) for at in range(4))
        return reduce(builder.add, parts, total)
    name, sums = f"llvm.x86.avx512.vpdpbusd.{32 * QUAD_LANES}", []
    for first in range(0, LANES, QUAD_LANES):
        own = [
            _shuffle(builder, it, list(range(first, first + QUAD_LANES))) for it in (total, a, b)
        ]
        sums.append(_call_llvm(builder, name, own[0].type, *own))
    return _join(builder, sums)


def _emit_prefetch(builder: Any, data: Any, offset: Any) -> Any:
    address = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t)
    read, keep_near, is_data = _INT(0), _INT(3), _INT(1)
    return _call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, keep_near, is_data)


@_primitive(
    lambda array, offset: _VectorType(array.dtype),
    lambda builder, data, offset: builder.load(_address(builder, data, offset), align=4),
)
def load(array: np.ndarray, offset: int) -> Vector:
    """Read the vector that starts at `offset`."""
    return array.reshape(-1)[offset + np.arange(LANES)]


@_primitive(
    lambda array, offset, value: types.none if value.dtype == array.dtype else None,
    lambda builder, data, offset, value: builder.store(value, _address(builder, data, offset), 4),
)
def store(array: np.ndarray, offset: int, value: Vector) -> None:
    """Write a vector at `offset`."""
    array.reshape(-1)[offset + np.arange(LANES)] = value


@_primitive(
    lambda array, offset: _VectorType(array.dtype),
    lambda builder, data, offset: _emit_splat(builder, builder.load(builder.gep(data, [offset]))),
)
def broadcast(array: np.ndarray, offset: int) -> Vector:
    """Read one element into every lane."""
    return np.full(LANES, array.reshape(-1)[offset])


@_primitive(
    lambda array, starts, offset: types.UniTuple(_VectorType(array.dtype), 4), _emit_load_across
)
def load_across(array: np.ndarray, starts: np.ndarray, offset: int) -> tuple[Vector, ...]:
    """Read four elements from `offset` on of the rows that begin at `starts`, a row to a lane."""
    return tuple(array.reshape(-1)[starts + offset + at] for at in range(4))


@_primitive(lambda a: _VectorType(types.float32), _emit_to_float32)
def to_float32(a: Vector) -> Vector:
    """Round each lane to float32."""
    return a.astype(np.float32)


@_primitive(lambda a, b: _VectorType(types.int32), _emit_to_pairs)
def to_pairs(a: Vector, b: Vector) -> Vector:
    """Round two vectors to int16, and join them lane by lane as int32."""
    return np.rint(np.column_stack([a, b])).astype(np.int16).view(np.int32).ravel()


@_primitive(lambda a, b, total: total, _emit_add_pair_products)
def add_pair_products(a: Vector, b: Vector, total: Vector) -> Vector:
    """Add to each lane of `total` the dot product of the pairs in `a` and `b`."""
    products = a.view(np.int16).astype(np.int32) * b.view(np.int16)
    return total + products[::2] + products[1::2]


@_primitive(lambda a, b, c, d: _VectorType(types.int32), _emit_to_quads)
def to_quads(a: Vector, b: Vector, c: Vector, d: Vector) -> Vector:
    """Join four vectors of whole numbers from 0 to 255 lane by lane, as int32."""
    return np.column_stack([a, b, c, d]).astype(np.uint8).view(np.int32).ravel()


@_primitive(lambda a, b, total: total, _emit_add_quad_products)
def add_quad_products(a: Vector, b: Vector, total: Vector) -> Vector:
    """Add to each lane of `total` the dot product of `a`'s unsigned and `b`'s signed bytes."""
    products = a.view(np.uint8).astype(np.int32) * b.view(np.int8)
    return total + products.reshape(-1, 4).sum(axis=1, dtype=np.int32)


@_primitive(lambda a: a, _lanewise("llvm.rint"))
def rint(a: Vector) -> Vector:
    """Round each lane to a whole number."""
    return np.rint(a)


@_primitive(lambda value: _VectorType(value), _emit_splat)
def splat(value: Any) -> Vector:
    """Put a number into every lane."""
    return np.full(LANES, value)


@_primitive(lambda a, b, c: a, _lanewise("llvm.fmuladd"))
def fma(a: Vector, b: Vector, c: Vector) -> Vector:
    """Return ``a * b + c``, fused where the CPU can."""
    return a * b + c


@_primitive(lambda a: a, _lanewise("llvm.sqrt"))
def sqrt(a: Vector) -> Vector:
    """Return each lane's square root."""
    return np.sqrt(a)


@_primitive(lambda a: a, _lanewise("llvm.fabs"))
def absolute(a: Vector) -> Vector:
    """Return each lane's magnitude."""
    return np.abs(a)


@_primitive(lambda a, b, yes, no: yes, _emit_where_less)
def where_less(a: Vector, b: Vector, yes: Vector, no: Vector) -> Vector:
    """Return `yes` in the lanes where ``a < b``, and `no` in the others."""
    return np.where(a < b, yes, no)


@_primitive(lambda a, b: a, lambda builder, a, b: _emit_where_less(builder, a, b, a, b))
def minimum(a: Vector, b: Vector) -> Vector:
    """Return the lesser value of each lane."""
    return np.where(a < b, a, b)


@_primitive(lambda a, b: a, lambda builder, a, b: _emit_where_less(builder, b, a, a, b))
def maximum(a: Vector, b: Vector) -> Vector:
    """Return the greater value of each lane."""
    return np.where(b < a, a, b)


@_primitive(lambda a: a.dtype, _emit_least)
def least(a: Vector) -> Any:
    """Return the least of all lanes."""
    return a.min()


@_primitive(lambda a, lane: a.dtype, lambda builder, a, lane: builder.extract_element(a, lane))
def lane_of(a: Vector, lane: int) -> Any:
    """Return one lane."""
    return a[lane]


@_primitive(lambda a, b: types.int64, _emit_lanes_within)
def lanes_within(a: Vector, b: Vector) -> int:
    """Return a mask with bit i set where ``a[i] <= b[i]``."""
    return sum(1 << int(lane) for lane in np.flatnonzero(a <= b))


@_primitive(lambda mask: mask, lambda builder, mask: builder.cttz(mask, cgutils.false_bit))
def first_lane(mask: int) -> int:
    """Return the lowest bit that is set in a mask."""
    return (mask & -mask).bit_length() - 1


@_primitive(lambda array, offset: types.none, _emit_prefetch)
def prefetch(array: np.ndarray, offset: int) -> None:
    """Ask for an element's cache line ahead of its use."""


@inner
def prefetch_row(array: np.ndarray, row: int, n_lines: int) -> None:
    """Ask for a row, or for the first `n_lines` cache lines of a long one."""
    width, line = array.shape[1], CACHE_LINE // array.itemsize
    prefetch(array, row * width)
    if width > line // 4:
        at = min(width, n_lines * line) - 1
        while at > 0:
            prefetch(array, row * width + at)
            at -= line


def _overload_operator(operation: Callable[..., Any], instruction: str) -> None:
    def result_type(a: Any, b: Any) -> Any:
        return a if isinstance(a, _VectorType) and a == b else None

    type_callable(operation)(lambda _: result_type)
    lower_builtin(operation, _VectorType, _VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
