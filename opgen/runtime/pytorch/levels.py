"""Autograd under `torch.func`, which calls an Autograd kernel once for each nested transform."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import torch
from torch.autograd.forward_ad import _set_fwd_grad_enabled

from opgen.runtime.pytorch import tracing

# Set while an inner level, which has accepted a call, hands it to the outer ones.
IS_PASSED_ON = ContextVar("opgen_is_passed_on", default=False)


class LevelFunction(torch.autograd.Function):  # type: ignore[misc]
    """A Function that joins the graph of the current level alone, as PyTorch's own ops do."""

    @classmethod
    def apply(cls, *args: Any) -> Any:
        apply = super(torch.autograd.Function, cls).apply
        if not tracing.in_transform():
            return apply(*args)
        with torch._functorch.utils.enable_single_level_autograd_function():
            return apply(*args)


def outer_levels_recording() -> AbstractContextManager[None]:
    """For such a Function's `forward`, where autograd is off for every level."""
    return _below_this_level() if tracing.in_transform() else nullcontext()


@contextmanager
def _below_this_level() -> Iterator[None]:
    token = IS_PASSED_ON.set(True)
    try:
        with (
            torch.enable_grad(),
            _set_fwd_grad_enabled(True),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            yield
    finally:
        IS_PASSED_ON.reset(token)
