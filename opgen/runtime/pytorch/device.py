"""Lends torch's stream, memory and random numbers to CuPy. Importing this imports CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from opgen.runtime import buffers
from opgen.runtime.arrays import DType, import_cupy
from opgen.runtime.pytorch.exchange import ALIGNMENT

cupy = import_cupy()

# A CUDA generator's offset counts Philox's outputs, which come four at a time.
_PHILOX_STEP = 4


class _TorchMemory(cupy.cuda.UnownedMemory):  # type: ignore[name-defined, misc]
    """Memory from torch's caching allocator. A CUDA graph rejects results from any other pool."""

    def __init__(self, tensor: Any, device_id: int) -> None:
        super().__init__(tensor.data_ptr(), tensor.numel(), tensor, device_id)
        self.storage = tensor.untyped_storage()


def _allocate(device: Any, size: int) -> Any:
    tensor = torch.empty(size, dtype=torch.uint8, device=device)
    return cupy.cuda.MemoryPointer(_TorchMemory(tensor, device.index), 0)


@contextmanager
def running_on(device: Any) -> Iterator[None]:
    """Make CuPy use torch's current stream and allocator, so that neither waits for the other."""
    stream = torch.cuda.current_stream(device)
    with torch.cuda.device(stream.device), cupy.cuda.Device(stream.device.index):
        if hasattr(stream, "__cuda_stream__"):
            borrowed = cupy.cuda.Stream.from_external(stream)
        else:
            borrowed = cupy.cuda.ExternalStream(stream.cuda_stream, stream.device.index)
        with borrowed, cupy.cuda.using_allocator(partial(_allocate, stream.device)):
            yield


def as_array(tensor: Any, dtype: DType, strides: list[int] | None) -> Any:
    """A CUDA tensor as a CuPy array. Over given memory, CuPy takes dtypes that it lacks."""
    storage = tensor.untyped_storage()
    memory = cupy.cuda.UnownedMemory(
        storage.data_ptr(), storage.nbytes(), tensor, tensor.device.index
    )
    pointer = cupy.cuda.MemoryPointer(memory, tensor.storage_offset() * dtype.itemsize)
    return cupy.ndarray(tuple(tensor.shape), dtype, pointer, strides and tuple(strides))


def as_tensor(array: Any, dtype: Any) -> Any:
    """A CuPy array as a dense tensor of torch's `dtype`, in a storage that torch allocated."""
    device = torch.device("cuda", array.device.id)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device=device)
    # The kernel may also have kept the array from outside a torch call.
    is_usable = isinstance(array.data.mem, _TorchMemory) and array.data.ptr % ALIGNMENT == 0
    if not (is_usable and array.flags.c_contiguous):
        with cupy.cuda.using_allocator(partial(_allocate, device)):
            array = buffers.dense_copy(array)
    memory = array.data.mem
    offset = (array.data.ptr - memory.ptr) // array.itemsize
    return torch.empty(0, dtype=dtype, device=device).set_(memory.storage, offset, array.shape)


class _DeferredBits(cupy.random.XORWOW):  # type: ignore[name-defined, misc]
    """A bit generator that is seeded at its first draw, since that fills megabytes of state."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        if "_source" not in vars(self):
            raise AttributeError(name)
        super().__init__(_next_seed(self.__dict__.pop("_source")))
        return getattr(self, name)


def generator(source: Any) -> Any:
    """A CuPy generator that follows one of torch's, or with None the current device's default.

    `source` advances only if something is drawn.
    """
    return cupy.random.default_rng(_DeferredBits(source))


def _next_seed(source: Any) -> list[int]:
    if source is None:
        source = torch.cuda.default_generators[torch.cuda.current_device()]
    if source.device.type != "cuda":
        return [int(torch.randint(2**62, (), generator=source))]
    # The seed and the offset are on the host, so reading them does not wait for the device.
    offset = source.get_offset()
    source.set_offset(offset + _PHILOX_STEP)
    return [source.initial_seed(), offset]
