"""Tensors as NumPy or CuPy arrays and back, over the same memory."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
import torch

from opgen.runtime.arrays import Backend, DType, address, import_cupy, is_cupy

# What torch.compile takes for granted of a new tensor.
_ALIGNMENT = 16


@cache
def numpy_dtype(dtype: Any) -> DType:
    name = str(dtype).removeprefix("torch.")
    if name not in np.sctypeDict:
        raise TypeError(f"NumPy and CuPy kernels cannot take {dtype}")
    return np.dtype(name)


def torch_dtype(dtype: DType) -> Any:
    return getattr(torch, dtype.name)


def plain(value: Any) -> Any:
    """A value other than a tensor or a generator, as kernels know it."""
    if isinstance(value, torch.dtype):
        return numpy_dtype(value)
    if isinstance(value, torch.device | torch.layout | torch.memory_format):
        return str(value).removeprefix("torch.")
    return value


class _Exported:
    """A tensor behind an array interface. `Tensor.numpy()` would bar it from growing for good."""

    __slots__ = ("__array_interface__", "__cuda_array_interface__", "tensor")
    __array_interface__: dict[str, Any]
    __cuda_array_interface__: dict[str, Any]
    tensor: Any


def as_array(tensor: Any) -> Any:
    dtype, on_device = numpy_dtype(tensor.dtype), tensor.is_cuda
    if not tensor.numel():  # It has no address.
        return (import_cupy() if on_device else np).empty(tuple(tensor.shape), dtype)
    interface = {
        "version": 3,
        "typestr": dtype.str,
        "shape": tuple(tensor.shape),
        "data": (tensor.data_ptr(), False),
    }
    if not tensor.is_contiguous():
        interface["strides"] = tuple(stride * dtype.itemsize for stride in tensor.stride())
    exported = _Exported()
    exported.tensor = tensor
    if on_device:
        exported.__cuda_array_interface__ = interface
        return import_cupy().asarray(exported)
    exported.__array_interface__ = interface
    return np.asarray(exported)


def as_tensor(array: Any) -> Any:
    """A new result, or None for None. It is dense, as the fake kernels promise."""
    if array is None:
        return None
    on_device = is_cupy(array)
    array = array if on_device else np.asarray(array)
    if not array.size:
        device = f"cuda:{array.device.id}" if on_device else "cpu"
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype), device=device)
    flags = array.flags
    if not (flags.c_contiguous and (on_device or flags.writeable)):
        array = array.copy(order="C")
    if 1 in array.shape:  # Such a dimension may have any stride, and gets the one that torch would.
        array = array.reshape(-1).reshape(array.shape)
    if on_device:
        from opgen.runtime.pytorch.device import as_tensor as as_cuda_tensor

        tensor = as_cuda_tensor(array, torch_dtype(array.dtype))
    else:
        tensor = torch.from_numpy(array)
    return tensor.clone() if tensor.data_ptr() % _ALIGNMENT else tensor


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
        seed = int(torch.randint(2**62, (), generator=self._source, device=self._source.device))
        self.generator = np.random.default_rng(seed)
        self._unused = self.generator.bit_generator.state

    def rewind_if_unused(self) -> None:
        """A call that drew nothing, as in evaluation mode, leaves torch's stream where it was."""
        if self._unused and self.generator.bit_generator.state == self._unused:
            self._source.set_state(self._before)
