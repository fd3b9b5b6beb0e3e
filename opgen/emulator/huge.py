"""Makes a call on tensors of many gigabytes, without their memory or its time.

The emulated device only maps a large tensor, and no page of it exists until it is touched. Inside
`untouched`, torch's own ops on such tensors are skipped, and each front end runs only the corners
of a grid. Values mean nothing there. Sizes, strides and addresses are those of the real call.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_IS_ACTIVE = ContextVar("opgen_huge_call", default=False)


def is_active() -> bool:
    return _IS_ACTIVE.get()


@contextmanager
def untouched() -> Iterator[None]:
    from opgen.emulator.torch_device.library import new_memory_filled
    from opgen.emulator.torch_device.skipping import SkipLargeOps

    token = _IS_ACTIVE.set(True)
    try:
        with new_memory_filled(0), SkipLargeOps():
            yield
    finally:
        _IS_ACTIVE.reset(token)
