"""Where a device's arithmetic is not NumPy's: casts saturate, and float32 has no subnormals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from opgen.runtime.arrays import Array, DType

_TINY = float(np.finfo(np.float32).tiny)
_SINGLE = (np.float32, np.complex64)


def cast_as_on_device(values: Any, dtype: DType) -> Any:
    """The values, made ready for NumPy to cast them to `dtype` as PTX's `cvt` would."""
    if not isinstance(values, np.ndarray) or values.dtype.kind != "f" or dtype.kind not in "iu":
        return values
    # A narrower integer is cut from one of 32 bits.
    wide = np.dtype(f"{dtype.kind}{max(dtype.itemsize, 4)}")
    limits, exact = np.iinfo(wide), values.astype(np.float64)
    is_inside = (exact >= limits.min) & (exact < float(limits.max + 1))
    result: Array = np.where(is_inside, exact, 0).astype(wide)
    result[exact < limits.min], result[exact >= float(limits.max + 1)] = limits.min, limits.max
    if 8 in (values.itemsize, wide.itemsize):
        result[np.isnan(exact)] = limits.min or limits.max // 2 + 1
    return result.astype(dtype)


def flushed_operands(operands: Sequence[Any]) -> list[Any]:
    """A Python number counts as float32 where all the arrays beside it are."""
    dtypes = [each.dtype for each in operands if hasattr(each, "dtype")]
    is_single = bool(dtypes) and all(d in _SINGLE or d.itemsize == 1 for d in dtypes)
    is_single &= any(dtype in _SINGLE for dtype in dtypes)
    return [
        each * 0 if type(each) is float and is_single and abs(each) < _TINY else flushed(each)
        for each in operands
    ]


def flushed(values: Any) -> Any:
    """The values themselves, or a copy if any is subnormal. CuPy compiles with `-ftz=true`."""
    if not isinstance(values, np.ndarray | np.generic) or values.dtype != np.float32:
        return values
    is_subnormal = (np.abs(values) < _TINY) & (values != 0)
    return (
        np.where(is_subnormal, np.copysign(np.float32(0), values), values)
        if is_subnormal.any()
        else values
    )
