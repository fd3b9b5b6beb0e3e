"""What NumPy and CuPy arrays have in common, without importing CuPy."""

import sys
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from opgen.runtime.dtypes import DType as DType
from opgen.runtime.dtypes import as_dtype, can_narrow

# CuPy has no type annotations, so its arrays pass for NumPy's.
Array: TypeAlias = NDArray[Any]
Scalar: TypeAlias = bool | int | float | complex
Generator: TypeAlias = np.random.Generator

# "host" is the CUDA kernel, run on the CPU over NumPy arrays.
Backend: TypeAlias = Literal["cpu", "cuda", "host"]

_SEQUENCES = (list, tuple)


class Shaped:
    """The shape and dtype of an array, without its data.

    A size may be one of torch's symbols. In a result, None stands for one that follows the data.
    """

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Iterable[int | None], dtype: DTypeLike) -> None:
        self.shape: tuple[Any, ...] = tuple(shape)
        self.dtype = as_dtype(dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        size = 1
        for extent in self.shape:
            size *= extent
        return size

    def __repr__(self) -> str:
        return f"Shaped({self.shape}, {self.dtype.name!r})"


def is_cupy(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return False
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def import_cupy() -> Any:
    try:
        return import_module("cupy")
    except ImportError as error:
        raise ImportError(
            "CUDA kernels need CuPy: install opgen's extra cuda12 or cuda13"
        ) from error


def array_module(array: object) -> Any:
    """`cupy` for one of its arrays, and otherwise `numpy`."""
    return sys.modules["cupy"] if is_cupy(array) else np


def device_of(array: Any) -> str:
    return f"cuda:{array.device.id}" if is_cupy(array) else "cpu"


def address(array: Any) -> int:
    """The address of the first element, on the array's own device."""
    return int(array.data.ptr if is_cupy(array) else array.__array_interface__["data"][0])


def extent(array: Any) -> tuple[int, int]:
    """The addresses of a non-empty array's first byte, and of the one after its last."""
    low = high = address(array)
    for size, stride in zip(array.shape, array.strides, strict=True):
        low += min(0, (size - 1) * stride)
        high += max(0, (size - 1) * stride)
    return low, high + array.itemsize


def may_overlap(first: Any, second: Any) -> bool:
    if not (first.size and second.size):
        return False
    (low, high), (other_low, other_high) = extent(first), extent(second)
    return low < other_high and other_low < high


def check_target(op: str, name: str, target: Any, value: Any, *, cast: bool) -> None:
    """Raise unless `target` can receive `value`. `cast` allows another dtype of the same kind."""
    where = f"{op}: `{name}`"
    if lacks_shape(target, value.shape):
        raise ValueError(f"{where} has shape {target.shape}, but the result has {value.shape}")
    is_same = np.can_cast(value.dtype, target.dtype, "equiv")
    if not (is_same or (cast and can_narrow(value.dtype, target.dtype))):
        raise TypeError(f"{where} has dtype {target.dtype}, but the result has {value.dtype}")
    if isinstance(target, Shaped):
        return
    if not isinstance(value, Shaped) and device_of(target) != device_of(value):
        raise ValueError(f"{where} is on {device_of(target)}, but the result on {device_of(value)}")
    if target.size and _overlaps_itself(target):
        raise ValueError(f"{where} is broadcast or overlaps itself: its elements share memory")
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ValueError(f"{where} is read-only")


def _overlaps_itself(array: Any) -> bool:
    """Whether its fastest dimensions, up to some one, have more elements than room for them."""
    needed = room = array.itemsize
    for stride, size in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        needed, room = needed * size, room + stride * (size - 1)
        if needed > room:
            return True
    return False


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """As NumPy's function of this name, but it leaves symbolic sizes symbolic."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            known = result[axis]
            if known == 1 if type(known) is int else surely(known == 1):
                result[axis] = size
            elif size is not known and not (surely(size == 1) or _assumed(size == known)):
                raise ValueError(f"shapes {', '.join(map(str, shapes))} do not broadcast")
    return tuple(result)


def lacks_shape(array: Any, shape: Sequence[Any]) -> bool:
    """Whether its shape is known to be another. A size that follows the data may match any."""
    if not isinstance(array, Shaped):
        return tuple(array.shape) != tuple(shape)
    # A symbol differs from any subclass of int.
    shape = [int(size) if isinstance(size, int) else size for size in shape]
    return array.ndim != len(shape) or any(
        a is not None and b is not None and surely(a != b)
        for a, b in zip(array.shape, shape, strict=True)
    )


def surely(condition: Any) -> bool:
    """A comparison of sizes. One of torch's that only the data can decide counts as false."""
    node: Any = getattr(condition, "node", None)
    return bool(node.guard_or_false("", 0) if hasattr(node, "guard_or_false") else condition)


def _assumed(condition: Any) -> bool:
    """As `surely`, but it counts as true, and torch checks it when the graph runs."""
    return bool(condition.node.expect_true("", 0) if hasattr(condition, "node") else condition)


def map_leaves(function: Any, value: Any) -> Any:
    """Apply a function to a value, or to each item of a list or tuple of them."""
    if isinstance(value, _SEQUENCES):
        items = [map_leaves(function, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return function(value)


def leaves(value: Any) -> list[Any]:
    """The items of nested lists and tuples, without those that are None."""
    if isinstance(value, _SEQUENCES):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None else [value]


def pack(results: list[Any]) -> Any:
    """Results as a kernel returns them: nothing, one, or a tuple."""
    return tuple(results) if len(results) > 1 else next(iter(results), None)
