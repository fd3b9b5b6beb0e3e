"""Lends torch's stream, memory and random numbers to CuPy. Importing this imports CuPy."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from opgen.runtime import buffers
from opgen.runtime.arrays import DType, import_cupy
from opgen.runtime.pytorch.exchange import ALIGNMENT

cupy = import_cupy()

# cuRAND's XORWOW keeps six random words for each thread, and then six that start at zero.
_STATE_WORDS, _RANDOM_WORDS = 12, 6
# A CUDA generator's offset counts Philox's outputs, which come four at a time.
_PHILOX_STEP = 4
_THREADS = 1 << 15  # CuPy's own default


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
    storage, offset = tensor.untyped_storage(), tensor.storage_offset() * dtype.itemsize
    if not tensor.numel():  # Its offset may lie past its storage, which CuPy refuses.
        offset, strides = 0, None
    memory = cupy.cuda.UnownedMemory(
        storage.data_ptr(), storage.nbytes(), tensor, tensor.device.index
    )
    pointer = cupy.cuda.MemoryPointer(memory, offset)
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


class _TorchBits(cupy.random.BitGenerator):  # type: ignore[name-defined, misc]
    """Random bits that torch draws on the device, from `source` or else its default generator.

    So they follow all of its seed, nothing waits, and each replay of a CUDA graph gets new ones.
    """

    generator = cupy.random.XORWOW.generator

    def __init__(self, source: Any) -> None:
        self.lock, self._source = threading.Lock(), source

    def seed_words(self, count: int) -> Any:
        """For a kernel that has a counter-based generator of its own, and so needs no state."""
        return as_array(self._words(count), np.dtype(np.uint32), None)

    def seed_on_host(self) -> list[int]:
        """For a generator that the host seeds. torch refuses this while a graph is captured."""
        source = self._source or torch.cuda.default_generators[torch.cuda.current_device()]
        offset = source.get_offset()
        source.set_offset(offset + _PHILOX_STEP)
        words = np.random.SeedSequence([source.initial_seed(), offset]).generate_state(2)
        return list(map(int, words))

    def state(self) -> int:
        return int(self._state.data_ptr())

    def _state_size(self) -> int:
        return _THREADS

    @cached_property
    def _state(self) -> Any:
        state = self._words(_THREADS, _STATE_WORDS)
        state[:, _RANDOM_WORDS:].zero_()
        return state

    def _words(self, *shape: int) -> Any:
        source = self._source
        device = source.device if source else "cuda"
        words = torch.empty(shape, dtype=torch.int32, device=device)
        return words.random_(-(2**31), 2**31, generator=source).cuda()


def generator(source: Any) -> Any:
    """A CuPy generator that follows one of torch's, which advances only if something is drawn."""
    return cupy.random.Generator(_TorchBits(source))
