"""Look at a program's tensors without the program noticing."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from opgen.watching.checker import Checker


@contextmanager
def inspecting(checker: Checker) -> Iterator[None]:
    """Neither autograd nor any mode sees the block. Its failure is reported, and not raised."""
    try:
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction(), torch.no_grad():
            yield
    except Exception as error:
        checker.fail(error)
