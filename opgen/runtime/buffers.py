"""Allocates and copies arrays of any dtype. Those that CuPy lacks are handled as plain bits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from numpy.typing import DTypeLike

from opgen.runtime.arrays import Array, DType, array_module, is_cupy, may_overlap
from opgen.runtime.dtypes import as_dtype, is_ml_dtype


def empty(shape: Sequence[int], dtype: DTypeLike, *, like: Any) -> Array:
    """A new dense array, from the same library as the array `like`, and on its device."""
    with like.device if is_cupy(like) else nullcontext():
        return _allocate(array_module(like).empty, shape, as_dtype(dtype))


def zeros(module: Any, shape: Sequence[int], dtype: DType) -> Array:
    return _allocate(module.zeros, shape, dtype)


def dense_copy(array: Any) -> Any:
    if not is_ml_dtype(array.dtype):
        return array.copy(order="C")
    return as_bits(array).copy(order="C").view(array.dtype)


def converted(array: Any, dtype: DType) -> Any:
    """A copy with this dtype."""
    return dense_copy(array) if array.dtype == dtype else array.astype(dtype)


def assign(target: Any, value: Any) -> None:
    if is_ml_dtype(target.dtype) and getattr(value, "dtype", None) == target.dtype:
        target, value = as_bits(target), as_bits(value)
    target[...] = value


def as_bits(array: Any) -> Any:
    """The same memory, as unsigned integers."""
    return array.view(f"u{array.itemsize}")


@contextmanager
def dense(read: Sequence[Any], written: Sequence[Any] = ()) -> Iterator[list[Any]]:
    """Yield the arrays as a raw kernel needs them, those in `read` and then those in `written`.

    Each is contiguous, and no input lies under what is written. Copies are made only where
    needed, and are written back at the end. None stays None.
    """
    targets = [a if a is None or a.flags.c_contiguous else dense_copy(a) for a in written]

    def is_usable(array: Any) -> bool:
        overlaps = (may_overlap(array, target) for target in targets if target is not None)
        return array is None or (array.flags.c_contiguous and not any(overlaps))

    yield [*(array if is_usable(array) else dense_copy(array) for array in read), *targets]
    for array, target in zip(written, targets, strict=True):
        if target is not array:
            assign(array, target)


def _allocate(make: Any, shape: Sequence[int], dtype: DType) -> Array:
    is_foreign = is_ml_dtype(dtype)
    array: Array = make(tuple(shape), f"u{dtype.itemsize}" if is_foreign else dtype)
    return array.view(dtype) if is_foreign else array
