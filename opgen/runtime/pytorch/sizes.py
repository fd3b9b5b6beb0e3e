"""The sizes of a traced result that are not known for sure.

An unknown size becomes an unbacked symbol. A guess becomes a constant that the graph checks when it
runs, even if nothing else uses the result.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch

from opgen.runtime.arrays import Shaped, leaves
from opgen.runtime.operator import Operator
from opgen.runtime.pytorch import exchange, overloads, tracing
from opgen.runtime.shapes import Guess

_IS_INTERNAL = ContextVar("opgen_is_internal", default=False)


def _require_shape(tensor: Any, shape: list[int], op: str) -> None:
    if [*tensor.shape] != shape:
        raise RuntimeError(
            f"{op} returned the shape {[*tensor.shape]}, and was traced with {shape}: if its sizes "
            "follow the data, give its entry the tag `dynamic_output_shape`"
        )


_LIBRARY = torch.library.Library("opgen", "FRAGMENT")
_LIBRARY.define("require_shape(Tensor tensor, SymInt[] shape, str op) -> ()")
_LIBRARY.impl("require_shape", _require_shape, "CompositeExplicitAutograd")
torch.library.register_fake("opgen::require_shape", lambda *args: None, lib=_LIBRARY)
_REQUIRE_SHAPE = torch.fx.node.has_side_effect(torch.ops.opgen.require_shape.default)


def empty(op: Operator, like: Shaped, device: Any) -> Any:
    """A traced result, as `result_shapes` described it."""
    guesses = {axis: int(size) for axis, size in enumerate(like.shape) if isinstance(size, Guess)}
    shape = [*like.shape]
    if guesses:
        _check_when_compiled(op)
    for axis, guess in guesses.items():
        shape[axis] = None if _is_seen_by_user_code() else guess
    # Where unbacked sizes are not allowed, this breaks the graph.
    shape = [torch.library.get_ctx().new_dynamic_size() if n is None else n for n in shape]
    tensor = torch.empty(shape, dtype=exchange.torch_dtype(like.dtype), device=device)
    for axis, guess in guesses.items():
        torch._check(shape[axis] == guess)
    return tensor


@contextmanager
def internal() -> Iterator[None]:
    """For calls whose results the caller never gets. A graph has no place for their symbols."""
    token = _IS_INTERNAL.set(True)
    try:
        yield
    finally:
        _IS_INTERNAL.reset(token)


def _is_seen_by_user_code() -> bool:
    if _IS_INTERNAL.get():
        return False
    if (node := tracing.dynamo_node()) is not None:
        return isinstance(node.target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    return hasattr(torch.compiler, "is_exporting") and torch.compiler.is_exporting()


@cache
def _check_when_compiled(op: Operator) -> None:
    """Have AOTAutograd follow each call with a check, since it drops those of `torch._check`."""
    if not hasattr(torch.library, "register_torch_dispatch"):
        return  # There each guess breaks the graph.
    from torch._subclasses.functional_tensor import FunctionalTensorMode

    def checked(mode: Any, overload: Any, types: Any, args: Any, kwargs: Any) -> Any:
        returned = mode.__torch_dispatch__(overload, types, args, kwargs)
        for tensor in leaves(returned):
            if isinstance(tensor, torch.Tensor):
                check = tensor, [*tensor.shape], op.name
                mode.__torch_dispatch__(_REQUIRE_SHAPE, types, check, {})
        return returned

    overload = overloads.OVERLOADS[op]
    torch.library.register_torch_dispatch(overload, FunctionalTensorMode, checked)
