"""Helpers for NumPy arrays."""

from typing import Any

import numpy as np


def strided(values: Any, strides: list[int], offset: int, size: int, guard: int = 77) -> Any:
    """`values`, laid out in a larger buffer that is otherwise full of `guard`."""
    buffer, step = np.full(size, guard, values.dtype), values.itemsize
    steps = [stride * step for stride in strides]
    array: Any = np.ndarray(values.shape, values.dtype, buffer, offset * step, steps)
    array[...] = values
    return array


def expanded(array: Any, shape: list[int]) -> Any:
    offset = array.ctypes.data - array.base.ctypes.data
    return np.ndarray(shape, array.dtype, array.base, offset, array.strides)


def whole_buffer(array: Any) -> Any:
    return array if array.base is None else whole_buffer(array.base)


def shares_memory(first: Any, second: Any) -> bool:
    a, b = (x.base if isinstance(x.base, np.ndarray) else x for x in (first, second))
    return a is b or np.may_share_memory(a, b)


def elements(array: Any) -> Any:
    return np.array(array)


def random_state(*generators: Any) -> Any:
    given = [repr(generator.bit_generator.state) for generator in generators]
    return [np.array(part).tolist() for part in np.random.get_state()], given


def moved_to(memory: Any, array: Any) -> Any:
    """An array laid out as `array` is, in `memory`."""
    offset = array.ctypes.data - whole_buffer(array).ctypes.data
    return np.ndarray(array.shape, array.dtype, memory, offset, array.strides)


def geometry(array: Any) -> Any:
    return array.shape, array.strides


def contents(array: Any) -> Any:
    """Its elements, and where they lie."""
    return array.tobytes(), geometry(array), array.dtype, array.ctypes.data


def buffer_bytes(array: Any) -> bytes:
    return bytes(whole_buffer(array).tobytes("A"))


def seed() -> None:
    np.random.seed(0)
