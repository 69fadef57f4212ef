"""Eight float32 lanes as one Numba value, so that inner loops keep their sums in registers.

LLVM maps the lanes to AVX, NEON or SSE. No operation is reordered, so results do not depend on it.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from tokenembed.intrinsics import call, operation

LANES = 8
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)


class _Lanes(types.Type):
    pass


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


_lanes = _Lanes("float32x8")


def _address(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.shape, 1)), column)
    return builder.bitcast(builder.gep(matrix.data, [offset]), _FLOATS.as_pointer())


@operation(_lanes)
def load(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + 8] of a C-contiguous float32 matrix, with no bounds check."""
    return builder.load(_address(builder, matrix, row, column), align=4)


@operation(types.void)
def store(builder: Any, matrix: Any, row: Any, column: Any, value: Any) -> None:
    builder.store(value, _address(builder, matrix, row, column), align=4)


@operation(types.void)
def store_halves(builder: Any, matrix: Any, row: Any, column: Any, value: Any) -> None:
    """Lanes 0-3 to matrix[row, column:], and lanes 4-7 to the row below."""
    for below in (0, 1):
        lanes = ir.VectorType(_INT, 4)([4 * below + lane for lane in range(4)])
        half = builder.shuffle_vector(value, value, lanes)
        address = _address(builder, matrix, builder.add(row, row.type(below)), column)
        builder.store(half, builder.bitcast(address, half.type.as_pointer()), align=4)


def _repeat(builder: Any, vector_type: Any, value: Any) -> Any:
    first = builder.insert_element(vector_type(None), value, _INT(0))
    return builder.shuffle_vector(first, first, _INTS([0] * LANES))


@operation(_lanes)
def where_equal(builder: Any, labels: Any, start: Any, label: Any, value: Any) -> Any:
    """`value` in the lanes where the int32 labels[start : start + 8] equal `label`, else 0."""
    address = builder.bitcast(builder.gep(labels.data, [start]), _INTS.as_pointer())
    wanted = _repeat(builder, _INTS, builder.trunc(label, _INT))
    matches = builder.icmp_signed("==", builder.load(address, align=4), wanted)
    return builder.select(matches, value, _FLOATS([0.0] * LANES))


@operation(_lanes)
def splat(builder: Any, value: Any) -> Any:
    """A float in every lane."""
    if value.type == ir.DoubleType():
        value = builder.fptrunc(value, ir.FloatType())
    return _repeat(builder, _FLOATS, value)


@operation(_lanes)
def splat_element(builder: Any, array: Any, flat_index: Any) -> Any:
    return _repeat(builder, _FLOATS, builder.load(builder.gep(array.data, [flat_index])))


@operation(_lanes)
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c."""
    return call(builder, "llvm.fmuladd.v8f32", _FLOATS, a, b, c)


@operation(_lanes)
def add_neighbors(builder: Any, a: Any, b: Any) -> Any:
    """(a0+a1, a2+a3, b0+b1, b2+b3, a4+a5, a6+a7, b4+b5, b6+b7)."""
    even = [0, 2, 8, 10, 4, 6, 12, 14]
    odd = [lane + 1 for lane in even]
    return builder.fadd(*(builder.shuffle_vector(a, b, _INTS(lanes)) for lanes in (even, odd)))


@operation(_lanes)
def add_halves(builder: Any, a: Any, b: Any) -> Any:
    """a[:4] + a[4:], then b[:4] + b[4:]."""
    low = [0, 1, 2, 3, 8, 9, 10, 11]
    high = [lane + 4 for lane in low]
    return builder.fadd(*(builder.shuffle_vector(a, b, _INTS(lanes)) for lanes in (low, high)))


@operation(_lanes)
def scaled_sigmoid(builder: Any, scale: Any, x: Any) -> Any:
    """scale / (1 + exp(-x)), to a relative error of 1e-5 for |x| up to 20, and flat beyond."""

    def constant(value: float) -> Any:
        return _FLOATS([value] * LANES)

    # exp(-x) = 2^whole * 2^fraction. The clamp also keeps slow subnormal numbers away.
    power = builder.fmul(x, constant(-1.4426950409))
    for comparison, bound in ((">", constant(-30.0)), ("<", constant(30.0))):
        power = builder.select(builder.fcmp_ordered(comparison, power, bound), power, bound)
    whole = call(builder, "llvm.rint.v8f32", _FLOATS, power)
    fraction = builder.fsub(power, whole)
    series = constant(0.0013333558)  # Taylor's series of 2^fraction.
    for coefficient in (0.0096181291, 0.0555041087, 0.2402265070, 0.6931471806, 1.0):
        series = call(
            builder, "llvm.fmuladd.v8f32", _FLOATS, series, fraction, constant(coefficient)
        )
    exponent = builder.shl(builder.fptosi(whole, _INTS), _INTS([23] * LANES))
    exponential = builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)
    return builder.fdiv(scale, builder.fadd(exponential, constant(1.0)))


add = operation(_lanes)(lambda builder, a, b: builder.fadd(a, b))
subtract = operation(_lanes)(lambda builder, a, b: builder.fsub(a, b))
multiply = operation(_lanes)(lambda builder, a, b: builder.fmul(a, b))
