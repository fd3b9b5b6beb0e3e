"""The operations that work on each element alone.

A value is an array whose first axis runs over the programs of a batch. Any axis along which it does
not vary may have size 1, so a splat or a broadcast costs nothing.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from opgen.emulator.faults import NotCoveredError
from opgen.emulator.triton import libdevice
from opgen.emulator.triton.ir import Operation
from opgen.emulator.triton.numbers import (
    as_unsigned,
    bits,
    fused_multiply_add,
    multiply_high,
    rounded,
    signed,
    to_float,
    to_integer,
    unsigned_dtype,
)
from opgen.runtime.arrays import Array

Compute = Callable[..., Array]


def _divide(left: Array, right: Array) -> Array:
    """As in C, toward zero."""
    quotient: Array = (left - np.fmod(left, right)) // right
    return quotient


FUNCTIONS: dict[str, Compute] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.negf": np.negative,
    "arith.maximumf": np.maximum,
    "arith.minimumf": np.minimum,
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": _divide,
    "arith.divui": as_unsigned(np.floor_divide),
    "arith.remsi": np.fmod,
    "arith.remui": as_unsigned(np.remainder),
    "arith.maxsi": np.maximum,
    "arith.minsi": np.minimum,
    "arith.maxui": as_unsigned(np.maximum),
    "arith.minui": as_unsigned(np.minimum),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.shrui": as_unsigned(np.right_shift),
    "math.absf": np.abs,
    "math.absi": np.abs,
    "math.ceil": np.ceil,
    "math.floor": np.floor,
    "math.cos": np.cos,
    "math.sin": np.sin,
    "math.exp": np.exp,
    "math.exp2": np.exp2,
    "math.log": np.log,
    "math.log2": np.log2,
    "math.sqrt": np.sqrt,
    "math.rsqrt": libdevice.FLOAT_FUNCTIONS["rsqrt"],
    "math.erf": libdevice.FLOAT_FUNCTIONS["erf"],
    "math.fma": fused_multiply_add,
    "tt.precise_sqrt": np.sqrt,
    "tt.precise_divf": np.divide,
    "tt.approx_divf": np.divide,
    "tt.mulhiui": as_unsigned(multiply_high),
    "tt.int_to_ptr": np.asarray,
    "tt.ptr_to_int": np.asarray,
}
# Sums of one bit wrap too, where NumPy's would saturate.
_ON_ONE_BIT: dict[str, Compute] = {"arith.addi": np.not_equal, "arith.subi": np.not_equal}
_ORDERS: tuple[Compute, ...] = (np.less, np.less_equal, np.greater, np.greater_equal)
_FLOAT_ORDERS: tuple[Compute, ...] = (np.equal, np.greater, np.greater_equal, *_ORDERS[:2])
_TOWARD_ZERO = 0


def plain(operation: Operation) -> Compute:
    if operation.type.element == "i1" and operation.name in _ON_ONE_BIT:
        return _ON_ONE_BIT[operation.name]
    return FUNCTIONS[operation.name]


def _constant(operation: Operation) -> Compute:
    dtype = operation.type.dtype
    literal = operation.attributes["value"].removeprefix("dense<").removesuffix(">")
    if literal[0] in '["':
        raise NotCoveredError("a constant tensor whose elements differ")
    if literal in ("true", "false"):
        value = np.array(literal == "true")
    elif literal.startswith("0x"):
        value = np.array(int(literal, 16), unsigned_dtype(dtype)).view(dtype)
    else:
        value = np.array(int(literal) if dtype.kind == "i" else float(literal)).astype(dtype)
    return partial(value.reshape, (1,) * (1 + len(operation.type.shape)))


def _poison(operation: Operation) -> Compute:
    return partial(np.zeros, (1,) * (1 + len(operation.type.shape)), operation.type.dtype)


def _compare_integers(operation: Operation) -> Compute:
    """The predicates are eq, ne, the four signed orders and the four unsigned ones."""
    predicate = operation.integer("predicate")
    if predicate < 2:
        return (np.equal, np.not_equal)[predicate]
    if predicate >= 6:
        return as_unsigned(_ORDERS[predicate - 6])
    order = _ORDERS[predicate - 2]
    if operation.operands[0].type.element == "i1":
        return lambda left, right: order(signed(left), signed(right))
    return order


def _compare_floats(operation: Operation) -> Compute:
    """Predicates 0 to 7 are false for NaN. Each of the others is the negation of one of them."""
    ordered: tuple[Compute, ...] = (
        lambda left, right: (left < right) & (left > right),
        *_FLOAT_ORDERS,
        lambda left, right: (left < right) | (left > right),
        lambda left, right: (left <= right) | (left > right),
    )
    predicate = operation.integer("predicate")
    if predicate < len(ordered):
        return ordered[predicate]
    opposite = ordered[(6, 5, 4, 3, 2, 1, 7, 0)[predicate - len(ordered)]]
    return lambda left, right: ~opposite(left, right)


def _select(operation: Operation) -> Compute:
    if operation.operands[0].type.shape == operation.type.shape:
        return np.where
    shape = (-1,) + (1,) * len(operation.type.shape)

    def select(condition: Array, left: Array, right: Array) -> Array:
        return np.where(condition.reshape(shape), left, right)

    return select


def _clamp(operation: Operation) -> Compute:
    if operation.integer("propagateNan"):
        return lambda values, low, high: np.minimum(np.maximum(values, low), high)
    return lambda values, low, high: np.fmin(np.fmax(values, low), high)


def _add_pointer(operation: Operation) -> Compute:
    size = operation.type.pointee.itemsize
    return lambda pointers, offsets: pointers + np.multiply(offsets, size, dtype=np.int64)


def _convert(operation: Operation) -> Compute:
    source, target = operation.operands[0].type.dtype, operation.type.dtype
    match operation.name:
        case "arith.trunci" if target == np.bool_:
            return lambda values: (values & 1).astype(target)
        case "arith.extsi" | "arith.trunci":
            return lambda values: signed(values).astype(target)
        case "arith.extui":
            return lambda values: bits(values).astype(target)
        case "arith.sitofp":
            return lambda values: to_float(signed(values), target)
        case "arith.uitofp":
            return lambda values: to_float(bits(values), target)
        case "arith.fptosi":
            return lambda values: to_integer(values, target)
        case "arith.fptoui":
            return lambda values: to_integer(values, unsigned_dtype(target)).view(target)
        case "arith.bitcast" | "tt.bitcast":
            return lambda values: values.astype(source, copy=False).view(target)
        case "tt.fp_to_fp" if operation.attributes.get("rounding") == str(_TOWARD_ZERO):
            return lambda values: rounded(values, target, "z")
    return lambda values: to_float(values, target)


def _external(operation: Operation) -> Compute:
    return libdevice.function(operation.text("symbol"), operation.type.dtype)


_CONVERSIONS = (
    *("arith.trunci", "arith.extsi", "arith.extui", "arith.truncf", "arith.extf", "tt.fp_to_fp"),
    *("arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui"),
    *("arith.bitcast", "tt.bitcast"),
)
BUILDERS: dict[str, Callable[[Operation], Compute]] = {
    **dict.fromkeys(FUNCTIONS, plain),
    **dict.fromkeys(_CONVERSIONS, _convert),
    "arith.constant": _constant,
    "ub.poison": _poison,
    "arith.cmpi": _compare_integers,
    "arith.cmpf": _compare_floats,
    "arith.select": _select,
    "tt.clampf": _clamp,
    "tt.addptr": _add_pointer,
    "tt.extern_elementwise": _external,
}
