"""Conversions between dtypes, with the rounding and the saturation of an NVIDIA GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgen.runtime.arrays import Array
from opgen.runtime.dtypes import DType

_UNSIGNED: dict[int, DType] = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
_LARGEST = {"float8_e4m3fn": 448, "float8_e5m2": 57344}


def unsigned_dtype(dtype: DType) -> DType:
    return _UNSIGNED[dtype.itemsize]


def bits(values: Array) -> Array:
    """The same bytes, as unsigned integers."""
    return values.view(_UNSIGNED[values.itemsize])


def signed(values: Array) -> Array:
    """The one bit of a boolean is its sign."""
    return -values.astype(np.int8) if values.dtype == np.bool_ else values


def as_unsigned(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make `function` read integers of one width as unsigned, and give the same width back."""

    def apply(*operands: Array) -> Array:
        dtype = np.result_type(*operands)
        result = function(*(bits(each.astype(dtype, copy=False)) for each in operands))
        return result if result.dtype == np.bool_ else result.view(dtype)

    return apply


def to_integer(values: Array, dtype: DType) -> Array:
    """Round toward zero. A value out of range gives the nearest limit, and NaN gives 0."""
    limits = np.iinfo(dtype)
    wide = np.nan_to_num(values.astype(np.float64))
    inside = np.maximum(wide, limits.min).astype(dtype)
    return np.where(wide >= limits.max, np.array(limits.max, dtype), inside)


def to_float(values: Array, dtype: DType) -> Array:
    """Round to the nearest. The 8-bit floats saturate, where wider ones overflow to infinity."""
    if dtype.itemsize == 1:
        largest = _LARGEST[dtype.name]
        values = np.clip(values.astype(np.float32), -largest, largest)
    elif values.itemsize == 1:
        values = values.astype(np.float32)
    return values.astype(dtype)


def rounded(values: Array, dtype: DType, direction: str) -> Array:
    """Round to the nearest ("n"), toward zero ("z"), up ("u") or down ("d")."""
    nearest = to_float(values, dtype)
    if direction == "n":
        return nearest
    exact, got = values.astype(np.longdouble), nearest.astype(np.float64)
    wrong: Any = {"z": np.abs(got) > np.abs(exact), "u": got < exact, "d": got > exact}[direction]
    # The bits of a float count its steps away from zero.
    neighbour = np.where(np.abs(got) > np.abs(exact), bits(nearest) - 1, bits(nearest) + 1)
    return np.where(wrong, neighbour, bits(nearest)).view(dtype)


def multiply_high(left: Array, right: Array) -> Array:
    """The upper half of a product of integers that is twice as wide as they are."""
    width = 8 * left.itemsize
    wide = object if width == 64 else np.dtype(f"{left.dtype.kind}8")
    product: Array = left.astype(wide) * right.astype(wide)
    return (product >> width).astype(left.dtype)


def fused_multiply_add(left: Array, right: Array, addend: Array) -> Array:
    wide = np.longdouble if left.itemsize == 8 else np.float64
    exact: Array = left.astype(wide) * right.astype(wide) + addend.astype(wide)
    return exact.astype(left.dtype)
