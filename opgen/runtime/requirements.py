"""Checks of arguments that most kernels need. They take arrays, or `Shaped` in a shape function."""

from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

from opgen.runtime.arrays import lacks_shape
from opgen.runtime.dtypes import TRAINABLE, DType, dtype_name


def require_dtype(dtypes: Iterable[DTypeLike] = TRAINABLE, /, **arrays: Any) -> DType:
    """Return the dtype that all the arrays have, which must be among `dtypes`. None is skipped."""
    allowed = [*map(dtype_name, dtypes)]
    (first, dtype), *others = [(n, a.dtype) for n, a in arrays.items() if a is not None]
    if dtype.name not in allowed:
        raise TypeError(f"{first} must be {' or '.join(allowed)}, not {dtype}")
    for name, other in others:
        if other != dtype:
            raise TypeError(f"{name} must be {dtype}, as {first} is, not {other}")
    result: DType = dtype
    return result


def require_shape(shape: Sequence[int], /, **arrays: Any) -> None:
    """Raise unless each of the arrays has this shape. None is skipped."""
    for name, array in arrays.items():
        if array is not None and lacks_shape(array, shape):
            raise ValueError(f"{name} must have shape {tuple(shape)}, not {tuple(array.shape)}")


def require_dim(dim: int, ndim: int) -> int:
    """Return `dim` counted from the front. It must be one of `ndim` dimensions."""
    if not -ndim <= dim < ndim:
        raise IndexError(f"dim {dim} is out of range for {ndim} dimensions")
    return dim % ndim
