"""Set up the heap of a process that calls kernels."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from opgen.repro.helpers.common import USUAL_FILL, fill_new_memory

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare() -> None:
    """Make uninitialised memory repeatable, and spare the page faults of handing memory back."""
    fill_new_memory(USUAL_FILL)
    if sys.platform == "linux" and hasattr(libc := ctypes.pythonapi, "mallopt"):
        libc.mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        libc.mallopt(_M_MMAP_THRESHOLD, 16 << 20)


def collect_seldom() -> None:
    """At Python's own threshold, collections that find nothing take a fifth of torch's import."""
    gc.set_threshold(20_000)


@contextmanager
def scattered(seed: int) -> Iterator[None]:
    """Take up the heap's holes and leave others, so that new blocks get other neighbours."""
    blocks = [bytearray(600 + 136 * (index * seed % 37)) for index in range(1500 if seed else 0)]
    del blocks[::3]
    yield
