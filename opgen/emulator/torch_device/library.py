"""The emulated device's state, read from its library. opgen_device.h describes each function."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_bool, c_char_p, c_int, c_int64, c_size_t
from functools import cache

from opgen.emulator.torch_device.build import library_path

DEVICE_COUNT = 2
PINNED = -1

OnHostWait = ctypes.CFUNCTYPE(c_bool, c_char_p)
OnNotCovered = ctypes.CFUNCTYPE(None, c_char_p)


class Block(ctypes.Structure):
    """Live memory of a device, or pinned memory of the host if `device` is PINNED."""

    _fields_ = (("start", c_size_t), ("size", c_size_t), ("device", c_int))


class MemoryUsage(ctypes.Structure):
    _fields_ = (("current", c_int64), ("peak", c_int64), ("allocated", c_int64))


@cache
def loaded() -> ctypes.CDLL:
    """The library. torch must have been imported, since it supplies those that this one needs."""
    library = ctypes.CDLL(str(library_path()))
    library.opgen_install.argtypes = (c_size_t, OnHostWait, OnNotCovered)
    library.opgen_current_stream.restype = library.opgen_new_stream.restype = c_int64
    library.opgen_set_stream.argtypes = (c_int, c_int64)
    library.opgen_block_at.argtypes = (c_size_t, POINTER(Block))
    library.opgen_block_at.restype = c_bool
    library.opgen_blocks.argtypes = (POINTER(Block), c_size_t)
    library.opgen_blocks.restype = c_size_t
    library.opgen_fill.restype = POINTER(c_int)
    library.opgen_usage.restype = POINTER(MemoryUsage)
    library.opgen_resize_storage.argtypes = (c_size_t, c_size_t)
    library.opgen_resize_storage.restype = c_bool
    return library


def current_device() -> int:
    return int(loaded().opgen_current_device())


def exchange_device(device: int) -> int:
    """Make `device` current, and return the one that was. As in torch, -1 changes nothing."""
    if device >= DEVICE_COUNT:
        raise RuntimeError("CUDA error: invalid device ordinal")
    return int(loaded().opgen_exchange_device(device))


def current_stream(device: int) -> int:
    return int(loaded().opgen_current_stream(device))


def block_at(address: int) -> Block | None:
    block = Block()
    return block if loaded().opgen_block_at(address, block) else None


def blocks() -> list[Block]:
    found = (Block * loaded().opgen_blocks(None, 0))()
    return list(found[: loaded().opgen_blocks(found, len(found))])


def usage(device: int) -> MemoryUsage:
    """The device's counters themselves, so that they can be reset."""
    counters: MemoryUsage = loaded().opgen_usage(device).contents
    return counters


def fill_byte() -> int:
    """What a new block holds. One of more than 64 MiB is only mapped, and holds zeros."""
    return int(loaded().opgen_fill()[0])


@contextmanager
def new_memory_filled(byte: int) -> Iterator[None]:
    fill = loaded().opgen_fill()
    before, fill[0] = fill[0], byte
    try:
        yield
    finally:
        fill[0] = before
