"""Makes a call on tensors of many gigabytes, without their memory or its time.

The emulated device only maps a large tensor, and no page of it exists until it is touched. Inside
`untouched`, the array library's own ops on such tensors are skipped, and each front end runs only
the corners of a grid. Values mean nothing there. Sizes, strides and addresses are those of the
real call.
"""

import math
import mmap
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from opgen.emulator import torch_device
from opgen.emulator.faults import UnavailableError

# An op on more elements than this is skipped.
LARGE = 1 << 20
# A launcher that takes more loops over one of the huge sizes.
_MOST_STEPS = 1000
# Linux's flag for memory that needs no room in swap. Python names it only from 3.13.
_MAP_NORESERVE = 0x4000

_STEPS: ContextVar[Iterator[int] | None] = ContextVar("opgen_huge_call", default=None)


def is_active() -> bool:
    return _STEPS.get() is not None


def take_step() -> None:
    """Count one op or one launch of a huge call."""
    steps = _STEPS.get()
    if steps and next(steps, None) is None:
        raise UnavailableError(f"a huge call takes more than {_MOST_STEPS} ops")


@contextmanager
def untouched() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(_STEPS.reset, _STEPS.set(iter(range(_MOST_STEPS))))
        if torch_device.is_enabled():
            from opgen.emulator.torch_device.library import new_memory_filled
            from opgen.emulator.torch_device.skipping import SkipLargeOps

            stack.enter_context(new_memory_filled(0))
            stack.enter_context(SkipLargeOps())
        yield


def zeros(like: Any, shape: Sequence[int]) -> Any:
    """A tensor or a NumPy array that takes no memory yet. Call it inside `untouched`."""
    if not isinstance(like, np.ndarray):
        return like.new_zeros(shape)
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_NORESERVE
    memory = mmap.mmap(-1, max(math.prod(shape) * like.itemsize, 1), flags)
    return np.ndarray(shape, like.dtype, memory)
