"""Helpers for CuPy arrays, where those for NumPy do not serve."""

from typing import Any

import cupy
import numpy as np


def strided(values: Any, strides: list[int], offset: int, size: int, guard: int = 77) -> Any:
    """`values`, laid out in a larger buffer that is otherwise full of `guard`."""
    buffer, step = cupy.full(size, guard, values.dtype), values.itemsize
    start, steps = buffer.data + offset * step, tuple(s * step for s in strides)
    array = cupy.ndarray(values.shape, values.dtype, start, steps)
    array[...] = values
    return array


def expanded(array: Any, shape: list[int]) -> Any:
    return cupy.ndarray(shape, array.dtype, array.data, array.strides)


def shares_memory(first: Any, second: Any) -> bool:
    return first.data.mem is second.data.mem


def elements(array: Any) -> Any:
    return np.array(cupy.asnumpy(array))


def synchronize() -> None:
    cupy.cuda.Device().synchronize()


def random_state(*generators: Any) -> Any:
    """CuPy makes its default generator at the first draw. Any draw moves a generator's start."""
    given = [generator.bit_generator._state[:256].tobytes() for generator in generators]
    numpys = [np.array(part).tolist() for part in np.random.get_state()]
    return bool(cupy.random._generator._random_states), numpys, given


def contents(array: Any) -> Any:
    """Its elements, and where they lie."""
    return array.tobytes(), array.shape, array.strides, array.dtype, array.data.ptr


def buffer_bytes(array: Any) -> bytes:
    memory = array.data.mem
    return bytes(cupy.ndarray((memory.size,), "u1", cupy.cuda.MemoryPointer(memory, 0)).get())


def seed() -> None:
    np.random.seed(0)
    cupy.random.seed(0)
