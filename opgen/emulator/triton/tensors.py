"""The operations that rearrange a tensor, and the products of matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgen.emulator.faults import NotCoveredError
from opgen.emulator.triton.ir import Operation, Value
from opgen.emulator.triton.numbers import bits
from opgen.runtime.arrays import Array
from opgen.runtime.dtypes import as_dtype

_Rearrange = Callable[..., Any]

# By `ScaleDotElemType`. Two of the 4-bit floats share a byte.
_SCALED_FORMATS = {0: "float8_e4m3fn", 1: "float8_e5m2", 5: "bfloat16", 6: "float16"}
_E2M1 = 4
_E2M1_VALUES = np.array([sign * x for sign in (1, -1) for x in (0, 0.5, 1, 1.5, 2, 3, 4, 6)], "f4")


def spread(values: Array, shape: tuple[int, ...]) -> Array:
    """`values` with every element of `shape` in its own place."""
    if values.shape == shape:
        return values
    result = np.empty(shape, values.dtype)
    result[...] = values
    return result


def whole(values: Array, of: Value) -> Array:
    """`values` at the full shape of its type. It may still be one for all programs."""
    return spread(values, (len(values), *of.type.shape))


def aligned(operands: tuple[Array, ...], of: list[Value]) -> list[Array]:
    """The operands at the full shapes of their types, and for the same number of programs."""
    count = max(map(len, operands))
    return [spread(x, (count, *value.type.shape)) for x, value in zip(operands, of, strict=True)]


def _make_range(operation: Operation) -> _Rearrange:
    start, end = operation.integer("start"), operation.integer("end")
    return lambda: np.arange(start, end, dtype=np.int32)[None]


def _splat(operation: Operation) -> _Rearrange:
    shape = (-1,) + (1,) * len(operation.type.shape)
    return lambda values: values.reshape(shape)


def _expand_dims(operation: Operation) -> _Rearrange:
    index = (slice(None),) * (1 + operation.integer("axis")) + (None,)
    return lambda values: values[index]


def _reshape(operation: Operation) -> _Rearrange:
    source, shape = operation.operands[0], (-1, *operation.type.shape)
    return lambda values: whole(values, source).reshape(shape)


def _transpose(operation: Operation) -> _Rearrange:
    order = (0, *(axis + 1 for axis in operation.integers("order")))
    return lambda values: values.transpose(order)


def _concatenate(operation: Operation) -> _Rearrange:
    return lambda *halves: np.concatenate(aligned(halves, operation.operands), axis=1)


def _join(operation: Operation) -> _Rearrange:
    return lambda *halves: np.stack(np.broadcast_arrays(*halves), axis=-1)


def _split(operation: Operation) -> _Rearrange:
    return lambda values: (values[..., 0], values[..., -1])


def _gather(operation: Operation) -> _Rearrange:
    axis = 1 + operation.integer("axis")

    def gather(*operands: Array) -> Array:
        source, indices = aligned(operands, operation.operands)
        # An index out of range gives some element on a GPU, and kernels mask that later.
        return np.take_along_axis(source, indices % source.shape[axis], axis)

    return gather


def _histogram(operation: Operation) -> _Rearrange:
    (bins,) = operation.type.shape

    def histogram(*operands: Array) -> Array:
        values, *masks = aligned(operands, operation.operands)
        counted = np.logical_and.reduce([values >= 0, values.astype(np.int64) < bins, *masks])
        places = values + bins * np.arange(len(values))[:, None]
        counts = np.bincount(places[counted], minlength=bins * len(values))
        return counts.reshape(-1, bins).astype(operation.type.dtype)

    return histogram


def _dot(operation: Operation) -> _Rearrange:
    """A product in TF32 is computed in float32, as a GPU without tensor cores would."""
    dtype, (first, second, _) = operation.type.dtype, operation.operands
    # Sums of 8-bit integers are exact in float64, for which BLAS has a routine.
    working = np.float64 if dtype.kind == "i" or dtype.itemsize == 8 else np.float32

    def dot(left: Array, right: Array, addend: Array) -> Array:
        left, right = (each.astype(working, copy=False) for each in (left, right))
        product = whole(left, first) @ whole(right, second)
        if dtype.kind == "i":
            product = product.astype(np.int64)
        total: Array = product + addend
        return total.astype(dtype, copy=False)

    return dot


def _dot_scaled(operation: Operation) -> _Rearrange:
    """Each scale holds for a run of elements along the axis that is summed."""
    formats = operation.integer("a_elem_type"), operation.integer("b_elem_type")
    if not set(formats) <= {_E2M1, *_SCALED_FORMATS}:
        raise NotCoveredError("a scaled product of 6-bit floats")
    packs_k = [operation.attributes.get(f"{side}_k_pack") != "false" for side in ("lhs", "rhs")]
    has_scale = operation.integers("operandSegmentSizes")[3:]

    def dot(*operands: Array) -> Array:
        left, right, addend, *scales = aligned(operands, operation.operands)
        factors = []
        for side, rows in enumerate((left, right.swapaxes(-1, -2))):
            rows = _decoded(rows, formats[side], -1 if packs_k[side] else -2)
            if has_scale[side]:
                scale = _decoded_scale(scales.pop(0))
                rows = rows * scale.repeat(rows.shape[-1] // scale.shape[-1], axis=-1)
            factors.append(rows)
        total: Array = factors[0] @ factors[1].swapaxes(-1, -2) + addend
        return total.astype(operation.type.dtype)

    return dot


def _decoded(values: Array, form: int, packed_axis: int) -> Array:
    if form != _E2M1:
        return values.view(as_dtype(_SCALED_FORMATS[form])).astype(np.float32)
    packed = bits(values).swapaxes(packed_axis, -1)
    codes = np.stack([packed & 0xF, packed >> 4], axis=-1).reshape(*packed.shape[:-1], -1)
    decoded: Array = _E2M1_VALUES[codes]
    return decoded.swapaxes(packed_axis, -1)


def _decoded_scale(scale: Array) -> Array:
    if scale.dtype.kind == "i":
        scale = scale.view(as_dtype("float8_e8m0fnu"))
    return scale.astype(np.float32)


BUILDERS: dict[str, Callable[[Operation], _Rearrange]] = {
    "tt.make_range": _make_range,
    "tt.splat": _splat,
    "tt.unsplat": _splat,
    "tt.broadcast": lambda operation: np.asarray,
    "tt.expand_dims": _expand_dims,
    "tt.reshape": _reshape,
    "tt.trans": _transpose,
    "tt.cat": _concatenate,
    "tt.join": _join,
    "tt.split": _split,
    "tt.gather": _gather,
    "tt.histogram": _histogram,
    "tt.dot": _dot,
    "tt.dot_scaled": _dot_scaled,
}
