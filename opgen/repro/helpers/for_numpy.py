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


def raw(array: Any) -> Any:
    return list(array.tobytes())


def metadata(array: Any) -> Any:
    return array.shape, array.strides, array.dtype, array.ctypes.data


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


def gradient_at(output: Any, given: dict[tuple[int, ...], Any]) -> Any:
    """An output's incoming gradient, from those `given` by their paths. The rest are zeros."""
    if isinstance(output, list | tuple):
        under = [{at[1:]: g for at, g in given.items() if at[0] == i} for i in range(len(output))]
        return list(map(gradient_at, output, under))
    return None if output is None else given.get((), np.zeros_like(output))


def summed_to(gradient: Any, array: Any) -> Any:
    """The gradient in the shape of `array`. As in autograd, it may have the broadcast shape."""
    if gradient is None:
        return None
    gradient, extra = np.asarray(gradient), np.ndim(gradient) - array.ndim
    pairs = list(zip(array.shape, gradient.shape[max(extra, 0) :], strict=False))
    if extra < 0 or any(ours not in (1, theirs) for ours, theirs in pairs):
        raise ValueError(f"a gradient has shape {list(gradient.shape)}, not {list(array.shape)}")
    axes = [*range(extra), *(extra + i for i, (ours, theirs) in enumerate(pairs) if ours != theirs)]
    summed = gradient.sum(tuple(axes)).reshape(array.shape)
    return summed.astype(array.dtype) if np.iscomplexobj(array) else summed.real


def weighted_sum(outputs: list[Any], weights: list[Any]) -> float:
    """A loss for which `weights` are the incoming gradients of `outputs`."""
    pairs = zip(weights, outputs, strict=True)
    return sum(float(np.vdot(w.astype(complex), np.asarray(y, complex)).real) for w, y in pairs)
