"""Decide what uninitialised memory holds, so that a result which depends on it can be told."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_PERTURB = -1, -3, -6
_USUAL = 0x4D
_mallopt = getattr(ctypes.CDLL(None), "mallopt", None)


def fill_new_memory(byte: int = _USUAL) -> None:
    """Have glibc's malloc fill what it hands out. Other allocators are left as they are."""
    if _mallopt:
        _mallopt(_M_PERTURB, byte ^ 0xFF)


def keep_freed_memory() -> None:
    """Spare the page faults that come of handing memory back between calls."""
    if _mallopt:
        _mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        _mallopt(_M_MMAP_THRESHOLD, 16 << 20)


@contextmanager
def scattered() -> Iterator[None]:
    """Take up the heap's holes and leave others, so that new blocks get other neighbours."""
    blocks = [bytearray(600 + 136 * (index % 37)) for index in range(1500)]
    del blocks[::3]
    yield


@contextmanager
def other_garbage(byte: int) -> Iterator[None]:
    fill_new_memory(byte)
    try:
        yield
    finally:
        fill_new_memory()
