"""SIMD vectors of 16 float32 lanes for numba kernels.

LLVM lowers them to the widest instructions that the processor has. Every sum has a fixed order, so a row's
result does not depend on its position in a batch. Arrays must be C-contiguous, `offset` is a flat element
offset, and a scalar is broadcast wherever a vector is expected. Operations that match one instruction have
that instruction's usual name.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from . import numba_internals

LANE_COUNT = 16
INDEX_MASK = 1023  # The low mantissa bits in which `embed_indices` stores an index.
MAX_INDEX_COUNT = INDEX_MASK + 1
# With AVX-512, the registers hold more than eight vectors. This sets tile sizes, and changes no result.
HAS_AVX512 = "+avx512f" in numba_internals.get_cpu_features()

_INT32 = ir.IntType(32)
_FLOAT_VECTOR, _INT_VECTOR, _DOUBLE_VECTOR = (
    ir.VectorType(element, LANE_COUNT) for element in (ir.FloatType(), _INT32, ir.DoubleType())
)
_LANE_INDICES = _INT_VECTOR(list(range(LANE_COUNT)))


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("SimdVector")
_ARRAY = None  # In an intrinsic's parameter types: an array, which the emitter receives as its address.


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOAT_VECTOR)


def pad_length(length: int, multiple: int = LANE_COUNT) -> int:
    """Round `length` up to a positive multiple of `multiple`."""
    return max(-(-length // multiple), 1) * multiple


def _define_intrinsic(result_type: Any, *parameter_types: Any) -> Callable[..., Callable[..., Any]]:
    """Return a decorator that turns an LLVM emitter ``f(builder, *values)`` into a numba intrinsic."""

    def wrap_emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = numba_internals.unpack_tuple(builder, values[0])
            arguments = zip(parameter_types, signature.args[0], unpacked, strict=True)
            result = emit(builder, *(_cast_argument(context, builder, *entry) for entry in arguments))
            return context.get_dummy_value() if result_type is types.void else result

        def infer_signature(context: Any, *arguments: Any) -> Any:
            return result_type(types.StarArgTuple.from_types(arguments)), generate_code

        infer_signature.__name__ = infer_signature.__qualname__ = emit.__name__
        return intrinsic(infer_signature)

    return wrap_emitter


def _cast_argument(context: Any, builder: Any, expected_type: Any, actual_type: Any, value: Any) -> Any:
    if expected_type is _ARRAY:
        return numba_internals.get_array_pointer(context, builder, actual_type, value)
    if expected_type is _VECTOR and actual_type is not _VECTOR:
        return _emit_broadcast(builder, context.cast(builder, value, actual_type, types.float32))
    return context.cast(builder, value, actual_type, expected_type)


def _emit_broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, LANE_COUNT)(None), scalar, _INT32(0))
    return builder.shuffle_vector(first, first, _INT_VECTOR(None))


def _emit_address(builder: Any, array: Any, offset: Any, vector_type: Any = _FLOAT_VECTOR) -> Any:
    return builder.bitcast(builder.gep(array, [offset]), vector_type.as_pointer())


def _emit_call(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(result_type, [value.type for value in values])
    return builder.call(numba_internals.declare_function(builder, function_type, name), values)


def _emit_prefix_mask(builder: Any, count: Any) -> Any:
    return builder.icmp_signed("<", _LANE_INDICES, _emit_broadcast(builder, count))


def _emit_select(builder: Any, comparison: str, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _emit_unsigned_min(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", a, b), a, b)


def _emit_reduction(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    """Combine the two halves of `vector` repeatedly, until one element is left."""
    for half in (8, 4, 2, 1):
        low, high = (ir.VectorType(_INT32, half)(list(range(start, start + half))) for start in (0, half))
        vector = combine(*(builder.shuffle_vector(vector, vector, lanes) for lanes in (low, high)))
    return builder.extract_element(vector, _INT32(0))


def _register_operator(symbol: Any, instruction: str) -> None:
    type_callable(symbol)(lambda context: lambda a, b: _VECTOR if _VECTOR in (a, b) else None)

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(signature.args, values, strict=True)
        emit = getattr(builder, instruction)
        return emit(*(_cast_argument(context, builder, _VECTOR, *operand) for operand in operands))

    for operand_types in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
        lower_builtin(symbol, *operand_types)(generate_code)


_register_operator(operator.add, "fadd")
_register_operator(operator.sub, "fsub")
_register_operator(operator.mul, "fmul")
_register_operator(operator.truediv, "fdiv")


@_define_intrinsic(_VECTOR, _VECTOR)
def broadcast(builder: Any, scalar: Any) -> Any:
    """Return a vector with `scalar` in every lane."""
    return scalar


@_define_intrinsic(_VECTOR, _ARRAY, types.intp)
def load(builder: Any, array: Any, offset: Any) -> Any:
    return builder.load(_emit_address(builder, array, offset), align=4)


@_define_intrinsic(_VECTOR, _ARRAY, types.intp)
def load_broadcast(builder: Any, array: Any, offset: Any) -> Any:
    """Load one element into every lane."""
    return _emit_broadcast(builder, builder.load(builder.gep(array, [offset])))


@_define_intrinsic(_VECTOR, _ARRAY, types.intp, types.int32)
def load_masked(builder: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load up to `count` elements, and set the other lanes to 0."""
    mask, address = _emit_prefix_mask(builder, count), _emit_address(builder, array, offset)
    name = "llvm.masked.load.v16f32.p0"
    return _emit_call(builder, name, _FLOAT_VECTOR, address, _INT32(4), mask, _FLOAT_VECTOR(0.0))


@_define_intrinsic(_VECTOR, _ARRAY, types.intp, types.int32, _ARRAY, _ARRAY, types.intp)
def load_affine(builder: Any, rows: Any, offset: Any, count: Any, origin: Any, gain: Any, column: Any) -> Any:
    """Load up to `count` float64 values x, and round only ``(x - origin) * gain`` to float32.

    `origin` and `gain` are read from `column` on. The other lanes are 0.
    """
    origin, gain = (
        builder.load(_emit_address(builder, array, column, _DOUBLE_VECTOR), align=8)
        for array in (origin, gain)
    )
    mask, address = _emit_prefix_mask(builder, count), _emit_address(builder, rows, offset, _DOUBLE_VECTOR)
    name = "llvm.masked.load.v16f64.p0"
    values = _emit_call(builder, name, _DOUBLE_VECTOR, address, _INT32(8), mask, origin)
    return builder.fptrunc(builder.fmul(builder.fsub(values, origin), gain), _FLOAT_VECTOR)


@_define_intrinsic(types.void, _ARRAY, types.intp, _VECTOR)
def store(builder: Any, array: Any, offset: Any, vector: Any) -> None:
    builder.store(vector, _emit_address(builder, array, offset), align=4)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Fused multiply-add: ``a * b + c``."""
    return _emit_call(builder, "llvm.fmuladd.v16f32", _FLOAT_VECTOR, a, b, c)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Lane-wise minimum. NaN in `b` propagates."""
    return _emit_select(builder, "<", a, b)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Lane-wise maximum. NaN in `b` propagates."""
    return _emit_select(builder, ">", a, b)


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR, _VECTOR)
def select_greater(builder: Any, a: Any, threshold: Any, if_true: Any, if_false: Any) -> Any:
    """Lane-wise ``if_true if a > threshold else if_false``."""
    return builder.select(builder.fcmp_ordered(">", a, threshold), if_true, if_false)


@_define_intrinsic(types.boolean, _VECTOR, _VECTOR)
def is_any_greater(builder: Any, a: Any, threshold: Any) -> Any:
    mask = builder.bitcast(builder.fcmp_ordered(">", a, threshold), ir.IntType(LANE_COUNT))
    return builder.icmp_unsigned("!=", mask, mask.type(0))


@_define_intrinsic(_VECTOR, _VECTOR)
def approximate_log2(builder: Any, a: Any) -> Any:
    """Piecewise quadratic log2, within 0.01 for ``a >= 1``. Its slope is continuous, and 4/3 at 1."""
    bits = builder.bitcast(a, _INT_VECTOR)
    biased_exponent = builder.lshr(bits, _INT_VECTOR(23))
    exponent = builder.sitofp(builder.sub(biased_exponent, _INT_VECTOR(127)), _FLOAT_VECTOR)
    mantissa_bits = builder.or_(builder.and_(bits, _INT_VECTOR(2**23 - 1)), _INT_VECTOR(127 << 23))
    mantissa = builder.bitcast(mantissa_bits, _FLOAT_VECTOR)
    parabola = builder.fmul(
        builder.fsub(mantissa, _FLOAT_VECTOR(1.0)), builder.fsub(_FLOAT_VECTOR(5.0), mantissa)
    )
    return builder.fadd(exponent, builder.fmul(parabola, _FLOAT_VECTOR(1 / 3)))


@_define_intrinsic(types.float32, _VECTOR)
def reduce_sum(builder: Any, a: Any) -> Any:
    return _emit_reduction(builder, a, builder.fadd)


@_define_intrinsic(types.float32, _VECTOR)
def reduce_min(builder: Any, a: Any) -> Any:
    return _emit_reduction(builder, a, partial(_emit_select, builder, "<"))


@_define_intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)
def update_min_ulps(builder: Any, a: Any, start: Any, min_ulps: Any) -> Any:
    """Return the smaller of `min_ulps` and the distance in ULPs from `start` up to `a`, as integer bits.

    `a` and `start` must not be negative. An `a` below `start` wraps around to a huge unsigned distance, so
    this finds the smallest value at or above `start` without a comparison.
    """
    a, start, min_ulps = (builder.bitcast(value, _INT_VECTOR) for value in (a, start, min_ulps))
    return builder.bitcast(_emit_unsigned_min(builder, builder.sub(a, start), min_ulps), _FLOAT_VECTOR)


@_define_intrinsic(types.float32, _VECTOR, _VECTOR)
def reduce_min_ulps(builder: Any, start: Any, min_ulps: Any) -> Any:
    """Return the float that lies above `start` by the smallest lane of an `update_min_ulps` result."""
    ulps = _emit_reduction(
        builder, builder.bitcast(min_ulps, _INT_VECTOR), partial(_emit_unsigned_min, builder)
    )
    start_bits = builder.extract_element(builder.bitcast(start, _INT_VECTOR), _INT32(0))
    return builder.bitcast(builder.add(start_bits, ulps), ir.FloatType())


@_define_intrinsic(_VECTOR, _VECTOR)
def next_up(builder: Any, a: Any) -> Any:
    """IEEE 754 nextUp, for positive values."""
    return builder.bitcast(builder.add(builder.bitcast(a, _INT_VECTOR), _INT_VECTOR(1)), _FLOAT_VECTOR)


@_define_intrinsic(_VECTOR, _VECTOR, types.int32)
def embed_indices(builder: Any, a: Any, first_index: Any) -> Any:
    """Write ``first_index + lane`` into each value's low bits, so that a minimum is also an argmin."""
    high_bits = builder.and_(builder.bitcast(a, _INT_VECTOR), _INT_VECTOR(~INDEX_MASK))
    indices = builder.add(_emit_broadcast(builder, first_index), _LANE_INDICES)
    return builder.bitcast(builder.or_(high_bits, indices), _FLOAT_VECTOR)


@_define_intrinsic(types.uintp, types.float32)
def extract_index(builder: Any, value: Any) -> Any:
    """Read the index that `embed_indices` wrote into `value`."""
    return builder.zext(builder.and_(builder.bitcast(value, _INT32), _INT32(INDEX_MASK)), ir.IntType(64))


@_define_intrinsic(_VECTOR, _VECTOR)
def add_lane_indices(builder: Any, first: Any) -> Any:
    """Return ``first + lane`` in each lane."""
    return builder.fadd(first, builder.sitofp(_LANE_INDICES, _FLOAT_VECTOR))
