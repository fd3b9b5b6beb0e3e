"""Skips the work of CuPy's own functions on large arrays, and keeps the shapes of their results."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opgen.emulator import huge
from opgen.emulator.faults import UnavailableError
from opgen.runtime.arrays import Array, leaves

_CREATING = {"empty", "full", "ones", "zeros"}
# Like a ufunc, these give a result of the shape to which their arrays broadcast.
_ELEMENTWISE = {
    *("array", "asanyarray", "asarray", "ascontiguousarray", "astype", "clip", "copy", "copyto"),
    *("empty_like", "fill", "full_like", "ones_like", "require", "where", "zeros_like"),
}
_FREE = {
    *("atleast_1d", "atleast_2d", "broadcast_arrays", "broadcast_to", "expand_dims", "moveaxis"),
    *("may_share_memory", "ndim", "result_type", "shape", "size", "squeeze", "swapaxes"),
    *("transpose", "view"),
}
_FREE_IF_CONTIGUOUS = {"ravel", "reshape"}


def refuse_if_large(*arrays: Array) -> None:
    if huge.is_active() and any(array.size > huge.LARGE for array in arrays):
        raise UnavailableError("it needs the values of a huge array")


def called(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of NumPy's. In a huge call, a large result is only mapped."""
    if not huge.is_active():
        return function(*args, **kwargs)
    huge.take_step()
    name, given = getattr(function, "__name__", ""), [*leaves([*args, *kwargs.values()])]
    arrays = [each for each in given if isinstance(each, np.ndarray)]
    sizes = [array.size for array in arrays]
    sizes += (abs(int(each)) for each in given if isinstance(each, int | np.integer))
    is_contiguous = all(array.flags.c_contiguous for array in arrays)
    is_free = name in _FREE or (name in _FREE_IF_CONTIGUOUS and is_contiguous)
    if is_free or math.prod(max(size, 1) for size in sizes) <= huge.LARGE:
        return function(*args, **kwargs)
    if name in _CREATING and args:
        shape = np.broadcast_shapes(args[0])
        if math.prod(shape) <= huge.LARGE:
            return function(*args, **kwargs)
        return huge.zeros(function(1, *args[1:], **kwargs), shape)
    is_elementwise = name in _ELEMENTWISE or isinstance(getattr(np, name, None), np.ufunc)
    if not is_elementwise or name == "matmul" or "shape" in kwargs:
        raise UnavailableError(f"`{name}` needs the values of a huge array")
    if math.prod(shape := np.broadcast_shapes(*(array.shape for array in arrays))) <= huge.LARGE:
        return function(*args, **kwargs)
    # Two elements along each dimension show the dtype, and whether the function makes a copy.
    samples = {id(x): _sample(x) for x in arrays}
    result = function(
        *(samples.get(id(x), x) for x in args),
        **{k: samples.get(id(x), x) for k, x in kwargs.items()},
    )
    for array in arrays:
        if samples[id(array)] is result:
            return array
    return huge.zeros(result, shape) if isinstance(result, np.ndarray) else result


def _sample(array: Array) -> Array:
    shape = [min(size, 2) for size in array.shape]
    sample = np.zeros([*shape, 1 if array.flags.c_contiguous else 2], array.dtype)
    return sample[..., 0]
