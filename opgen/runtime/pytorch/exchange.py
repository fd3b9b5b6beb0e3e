"""Tensors as NumPy or CuPy arrays and back, over the same memory."""

import ctypes
import sys
from contextlib import AbstractContextManager
from functools import cache
from sys import getrefcount
from typing import Any

import numpy as np
import torch

from opgen.runtime import buffers
from opgen.runtime.arrays import Backend, DType, address, is_cupy, leaves
from opgen.runtime.dtypes import ML_DTYPES, as_dtype

# What torch.compile takes for granted of a new tensor.
ALIGNMENT = 16
_SEQUENCES = (list, tuple)


@cache
def numpy_dtype(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    if name not in np.sctypeDict and name not in ML_DTYPES:
        raise TypeError(f"NumPy and CuPy kernels cannot take {dtype}")
    return as_dtype(name)


def torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def plain(value: Any) -> Any:
    """A value other than a tensor or a generator, as kernels know it."""
    if isinstance(value, torch.dtype):
        return numpy_dtype(value)
    if isinstance(value, torch.device | torch.layout | torch.memory_format):
        return str(value).removeprefix("torch.")
    return value


class _Memory(ctypes.c_char * (sys.maxsize // 2)):  # type: ignore[misc]
    """The bytes from an address on, kept alive by `tensor`.

    `Tensor.numpy()` would bar the tensor from growing for good, and takes no bfloat16. One type
    of a size that no tensor reaches is quicker than a type for each size.
    """

    __slots__ = ("tensor",)


def as_array(tensor: Any) -> Any:
    dtype, pointer = numpy_dtype(tensor.dtype), tensor.data_ptr()
    strides = None if tensor.is_contiguous() else [s * dtype.itemsize for s in tensor.stride()]
    if tensor.is_cuda:
        from opgen.runtime.pytorch import device

        return device.as_array(tensor, dtype, strides)
    if not pointer:  # It is empty, and has no address.
        return np.empty(tensor.shape, dtype)
    memory = _Memory.from_address(pointer)
    memory.tensor = tensor
    return np.ndarray(tensor.shape, dtype, memory, 0, strides)


def as_tensor(array: Any) -> Any:
    """A new result, or None for None. It is dense, as the fake kernels promise."""
    if type(array) is not np.ndarray:
        if array is None:
            return None
        if is_cupy(array):
            from opgen.runtime.pytorch import device

            return device.as_tensor(array, torch_dtype(array.dtype))
        array = np.asarray(array)
    shape = array.shape
    if 0 in shape:
        return torch.empty(shape, dtype=torch_dtype(array.dtype))
    if not array.flags.carray:
        array = array.copy(order="C")
    if 1 in shape:  # Such a dimension may have any stride, and gets the one that torch would.
        array = array.reshape(-1).reshape(shape)
    if array.dtype.isbuiltin == 2:  # It is one of ml_dtypes'.
        tensor = torch.from_numpy(array.view(f"i{array.itemsize}")).view(torch_dtype(array.dtype))
    else:
        tensor = torch.from_numpy(array)
    return tensor.clone() if tensor.data_ptr() % ALIGNMENT else tensor


def take(results: list[Any], index: int = 0) -> Any:
    """A new result as a tensor, or a list of them. Nothing of the caller's but `results` holds it.

    An array is copied if anything else can reach its memory: an argument, another result, or a
    cache that the kernel keeps. A write to the tensor would otherwise change that too.
    """
    # One reference is the list's, or the view's, and one is that of `getrefcount` itself.
    is_alone = getrefcount(results[index]) == 2
    value = results[index]
    if isinstance(value, _SEQUENCES):
        results[index] = value = [*value]
        return [take(value, position) for position in range(len(value))]
    if is_alone and getattr(value, "base", None) is not None:
        is_alone = getrefcount(value.base) == 2 and _owns(value.base)
    return as_tensor(value if is_alone else _copied(value))


def _owns(base: Any) -> bool:
    return (isinstance(base, np.ndarray) or is_cupy(base)) and base.base is None


def _copied(value: Any) -> Any:
    return buffers.dense_copy(value) if isinstance(value, np.ndarray) or is_cupy(value) else value


def all_close(first: Any, second: Any) -> Any:
    """Whether two calls gave the same tensors but for rounding, as a tensor."""
    verdict = torch.tensor(True)
    for a, b in zip(leaves(first), leaves(second), strict=True):
        if isinstance(a, torch.Tensor) and a.shape == b.shape:
            a, b = (t.float() if t.element_size() == 1 else t for t in (a, b))
            verdict = verdict & torch.isclose(a, b, equal_nan=True).all()
        else:
            verdict = verdict & (not isinstance(a, torch.Tensor) and a == b)
    return verdict


def dense_copy(tensor: Any) -> Any:
    return None if tensor is None else tensor.clone(memory_format=torch.contiguous_format)


def as_view(tensor: Any, base: Any, view: Any) -> Any:
    """`view`, which a kernel made of the array `base`, as the same view of `tensor`."""
    if view.dtype != base.dtype or any(stride < 0 for stride in view.strides):
        raise TypeError("a view for PyTorch must keep its dtype, and have no negative stride")
    if not view.size:
        return tensor.as_strided(view.shape, [1] * view.ndim)
    strides = [stride // view.itemsize for stride in view.strides]
    offset = (address(view) - address(base)) // view.itemsize
    return tensor.as_strided(view.shape, strides, tensor.storage_offset() + offset)


def on_current_stream(device: Any) -> AbstractContextManager[None]:
    """Make torch's current stream and its allocator CuPy's too."""
    from opgen.runtime.pytorch.device import running_on

    return running_on(device)


class Seeded:
    """A NumPy or CuPy generator, seeded from one of torch's, or with None from its default one."""

    def __init__(self, source: Any, backend: Backend) -> None:
        if backend == "cuda":
            from opgen.runtime.pytorch import device

            self.generator, self._unused = device.generator(source), None
            return
        self._source = torch.default_generator if source is None else source
        self._before = self._source.get_state()
        self.generator = np.random.default_rng(_draw_seed(self._source))
        self._unused = self.generator.bit_generator.state

    def rewind_if_unused(self) -> None:
        """A call that drew nothing, as in evaluation mode, leaves torch's stream where it was."""
        if self._unused and self.generator.bit_generator.state == self._unused:
            alone = torch.Generator(self._source.device).set_state(self._before)
            _draw_seed(alone)
            # If another thread has drawn since, it would get the same numbers again.
            if self._source.get_state().equal(alone.get_state()):
                self._source.set_state(self._before)


def _draw_seed(source: Any) -> int:
    return int(torch.randint(2**62, (), generator=source, device=source.device))
