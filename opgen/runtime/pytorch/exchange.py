"""Tensors as NumPy or CuPy arrays and back, over the same memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch

from opgen.runtime.arrays import DType, address, import_cupy, is_cupy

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
    """A tensor behind the array interface. `Tensor.numpy()` would bar it from growing for good."""

    def __init__(self, tensor: Any, dtype: DType) -> None:
        self.tensor = tensor
        interface = {
            "version": 3,
            "typestr": dtype.str,
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
            "data": (tensor.data_ptr(), False),
        }
        vars(self)["__cuda_array_interface__" if tensor.is_cuda else "__array_interface__"] = (
            interface
        )


def as_array(tensor: Any) -> Any:
    module, dtype = import_cupy() if tensor.is_cuda else np, numpy_dtype(tensor.dtype)
    if not tensor.numel():  # It has no address.
        return module.empty(tuple(tensor.shape), dtype)
    return module.asarray(_Exported(tensor, dtype))


def as_tensor(array: Any) -> Any:
    """A new result. It is dense, as the fake kernels promise."""
    on_device = is_cupy(array)
    array = array if on_device else np.asarray(array)
    if not array.size:
        device = f"cuda:{array.device.id}" if on_device else "cpu"
        return torch.empty(array.shape, dtype=torch_dtype(array.dtype), device=device)
    usable = array.flags.c_contiguous and (on_device or array.flags.writeable)
    if not usable or address(array) % _ALIGNMENT:
        array = array.copy(order="C")
    # This gives dimensions of size 1 the strides that torch would.
    array = array.reshape(-1).reshape(array.shape)
    return torch.from_dlpack(array) if on_device else torch.from_numpy(array)


def as_view(tensor: Any, base: Any, view: Any) -> Any:
    """`view`, which a kernel made of the array `base`, as the same view of `tensor`."""
    if view.dtype != base.dtype or any(stride < 0 for stride in view.strides):
        raise TypeError("a view for PyTorch must keep its dtype, and have no negative stride")
    if not view.size:
        return tensor.as_strided(view.shape, [1] * view.ndim)
    strides = [stride // view.itemsize for stride in view.strides]
    offset = (address(view) - address(base)) // view.itemsize
    return tensor.as_strided(view.shape, strides, tensor.storage_offset() + offset)


@contextmanager
def on_current_stream(device: Any) -> Iterator[None]:
    """Make torch's current stream CuPy's too, so that neither has to wait for the other."""
    cupy, stream = import_cupy(), torch.cuda.current_stream(device)
    with torch.cuda.device(stream.device), cupy.cuda.Device(stream.device.index):
        if hasattr(cupy.cuda.Stream, "from_external") and hasattr(stream, "__cuda_stream__"):
            borrowed = cupy.cuda.Stream.from_external(stream)
        else:
            borrowed = cupy.cuda.ExternalStream(stream.cuda_stream, stream.device.index)
        with borrowed:
            yield


@contextmanager
def seeded(generator: Any, module: Any) -> Iterator[Any]:
    """A generator of `module`, seeded from one of torch's, or with None from its default one."""
    generator = torch.default_generator if generator is None else generator
    before = generator.get_state()
    seed = int(torch.randint(2**62, (), generator=generator, device=generator.device))
    derived = module.random.default_rng(seed)
    unused = derived.bit_generator.state if module is np else None
    yield derived
    # A call that drew nothing, as in evaluation mode, leaves torch's stream where it was.
    if module is np and derived.bit_generator.state == unused:
        generator.set_state(before)
