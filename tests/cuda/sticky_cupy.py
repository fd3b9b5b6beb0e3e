"""A stand-in for CuPy on a device, with as much of it as `opgen lint --device cuda` uses.

As on a device, a fault is reported late and then by every call, and a context survives no fork.
"""

import os
from types import SimpleNamespace

import numpy as np

state = SimpleNamespace(owner=None, has_faulted=False)


class CUDARuntimeError(RuntimeError):
    pass


def synchronize():
    state.owner = state.owner or os.getpid()
    if state.owner != os.getpid():
        raise CUDARuntimeError("cudaErrorInitializationError: initialization error")
    if state.has_faulted:
        raise CUDARuntimeError("cudaErrorIllegalAddress: an illegal memory access was encountered")


class Memory:
    def __init__(self, size):
        self.bytes = np.zeros(size + 1, np.uint8)
        self.ptr, self.size = self.bytes.ctypes.data, size


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.offset, self.ptr = mem, offset, mem.ptr + offset

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.offset + offset)


class ndarray:
    device = SimpleNamespace(id=0, synchronize=synchronize)

    def __init__(self, shape, dtype, memptr, strides=None):
        synchronize()
        self.data = memptr
        self.host = np.ndarray(shape, dtype, memptr.mem.bytes, memptr.offset, strides)

    def __getattr__(self, name):
        return getattr(self.host, name)

    def __setitem__(self, index, value):
        self.host[index] = value.get()

    def reshape(self, shape):
        return array(self.get().reshape(shape))

    def get(self):
        synchronize()
        return self.host.copy()


def array(values, dtype=None):
    values = np.asarray(values, dtype)
    made = ndarray(values.shape, values.dtype, MemoryPointer(Memory(values.nbytes), 0))
    made.host[...] = values
    return made


def full(shape, value, dtype):
    return array(np.full(shape, value, dtype))


def draw():
    _states[0] = True
    return 0


_states = {}
asnumpy = ndarray.get
cuda = SimpleNamespace(
    Device=lambda: ndarray.device,
    MemoryPointer=MemoryPointer,
    runtime=SimpleNamespace(CUDARuntimeError=CUDARuntimeError, getDeviceCount=lambda: 1),
)
random = SimpleNamespace(
    BitGenerator=(),
    RandomState=(),
    rand=draw,
    reset_states=_states.clear,
    _generator=SimpleNamespace(_random_states=_states),
)
