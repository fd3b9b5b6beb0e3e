"""The stack of dispatch modes, which see every call on its way to a kernel."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from opgen.runtime.operator import Operator

# A context variable, so that a mode in one thread or task sees no calls of another.
STACK: ContextVar[tuple[Mode, ...]] = ContextVar("opgen_modes", default=())


class Mode:
    """A context manager that sees each call of an op, whether or not it takes a tensor."""

    def __opgen_dispatch__(
        self, op: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Handle one call. `op(*args, **kwargs)` goes on to the next mode, or to the kernel.

        Defaults are filled in. `args` has the positional arguments, `kwargs` the keyword-only ones.
        """
        return op(*args, **kwargs)

    def __enter__(self) -> Self:
        STACK.set((*STACK.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        stack = STACK.get()
        if not stack or stack[-1] is not self:
            raise RuntimeError("modes must end in the reverse of the order in which they began")
        STACK.set(stack[:-1])


def enter_top_mode(op: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Hand a call to the innermost mode, which is off the stack while it runs."""
    stack = STACK.get()
    token = STACK.set(stack[:-1])
    try:
        return stack[-1].__opgen_dispatch__(op, args, kwargs)
    finally:
        STACK.reset(token)
