"""Lends torch's stream, memory and random numbers to CuPy. Importing this imports CuPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from opgen.runtime.arrays import import_cupy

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


def as_tensor(array: Any, dtype: Any) -> Any:
    """A dense CuPy array as a tensor of torch's `dtype`, in a storage that torch allocated."""
    memory = array.data.mem
    if not isinstance(memory, _TorchMemory):  # The kernel kept it from outside a torch call.
        with cupy.cuda.using_allocator(partial(_allocate, torch.device("cuda", array.device.id))):
            array = array.copy()
        memory = array.data.mem
    offset = (array.data.ptr - memory.ptr) // array.itemsize
    tensor = torch.empty(0, dtype=dtype, device=memory.storage.device)
    return tensor.set_(memory.storage, offset, array.shape)


class _DeferredBits(cupy.random.XORWOW):  # type: ignore[name-defined, misc]
    """A bit generator that is seeded at its first draw, since that fills megabytes of state."""

    def __init__(self, source: Any) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        if "_source" not in vars(self):
            raise AttributeError(name)
        super().__init__(_next_seed(vars(self).pop("_source")))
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
