"""Decide what uninitialised memory holds, so that a result which depends on it can be told."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_M_PERTURB = -6
_USUAL = 0x4D
_mallopt = getattr(ctypes.CDLL(None), "mallopt", None)


def fill_new_memory(byte: int = _USUAL) -> None:
    """Have glibc's malloc fill what it hands out. Other allocators are left as they are."""
    if _mallopt:
        _mallopt(_M_PERTURB, byte ^ 0xFF)


@contextmanager
def other_garbage(byte: int) -> Iterator[None]:
    fill_new_memory(byte)
    try:
        yield
    finally:
        fill_new_memory()
