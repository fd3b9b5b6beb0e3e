"""A gradient that has no formula: an error, raised only if a backward pass needs it."""

from typing import Any

import torch

from opgen.runtime.arrays import map_leaves
from opgen.runtime.pytorch import tracing
from opgen.runtime.pytorch.levels import LevelFunction, outer_levels_recording


def _require_zero(grad: Any, why: str) -> Any:
    if grad.any():
        raise NotImplementedError(why)
    return grad.new_zeros(grad.shape)


# The compiler traces a backward pass that may never run, and gives it zeros for each unused
# result. So an op of the graph does the raising.
_LIBRARY = torch.library.Library("opgen", "FRAGMENT")
_LIBRARY.define("missing_derivative(Tensor grad, str why) -> Tensor")
_LIBRARY.impl("missing_derivative", _require_zero, "CompositeExplicitAutograd")
torch.library.register_fake(
    "opgen::missing_derivative", lambda grad, why: grad.new_empty(grad.shape), lib=_LIBRARY
)


def flows(grads: list[Any]) -> Any:
    """Whether any gradient counts, as a tensor. A zero does if it is differentiated in turn."""
    flags = [(grad != 0).any().to(grads[0].device) | grad.requires_grad for grad in grads]
    return torch.stack(flags).any()


def refuse_if(condition: Any, why: str) -> Any:
    """Raise if `condition` holds. While tracing, returns a zero that the gradient must include."""
    zero = torch.ops.opgen.missing_derivative(condition, why)
    return zero if tracing.is_tracing() else None


class MissingDerivative(LevelFunction):
    """The identity, with a backward pass that raises."""

    @staticmethod
    def forward(ctx: Any, tensor: Any, why: str) -> Any:
        ctx.why = why
        ctx.set_materialize_grads(False)
        with outer_levels_recording():
            return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, None]:
        zero = None if grad is None else refuse_if(flows([grad]), ctx.why)
        return None if zero is None else zero.to(grad.dtype).expand(grad.shape), None


def barrier(value: Any, why: str) -> Any:
    """The tensors in `value`, such that no gradient can flow back through them."""
    return map_leaves(
        lambda t: MissingDerivative.apply(t, why) if t is not None and t.requires_grad else t, value
    )
