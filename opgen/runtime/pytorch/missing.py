"""A gradient that has no formula: an error, raised only if a backward pass asks for it."""

from typing import Any

import torch

from opgen.runtime.arrays import map_leaves

_ADVICE = "add a formula under `derivatives:` in its registry entry, or detach the tensor"


def _raise(grad: Any, why: str) -> Any:
    raise NotImplementedError(f"{why}: {_ADVICE}")


# The compiler traces a backward pass that may never run, so an op of the graph does the raising.
_LIBRARY = torch.library.Library("opgen", "FRAGMENT")
_LIBRARY.define("missing_derivative(Tensor grad, str why) -> Tensor")
_LIBRARY.impl("missing_derivative", _raise, "CompositeExplicitAutograd")
torch.library.register_fake(
    "opgen::missing_derivative", lambda grad, why: grad.new_empty(grad.shape), lib=_LIBRARY
)


class MissingDerivative(torch.autograd.Function):  # type: ignore[misc]
    """The identity, with a backward pass that raises."""

    @staticmethod
    def forward(ctx: Any, tensor: Any, why: str) -> Any:
        ctx.why = why
        ctx.set_materialize_grads(False)
        return tensor.view_as(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Any) -> tuple[Any, None]:
        return None if grad is None else torch.ops.opgen.missing_derivative(grad, ctx.why), None


def barrier(value: Any, why: str) -> Any:
    """The tensors in `value`, such that no gradient can flow back through them."""
    return map_leaves(
        lambda t: MissingDerivative.apply(t, why) if t is not None and t.requires_grad else t, value
    )


def placeholder(grads: list[Any], shape: Any, dtype: Any, device: Any) -> Any:
    """A gradient to send to a barrier. It depends on `grads`, so that no compiler hoists it."""
    total: Any = sum(torch.real(grad).float().sum().to(device) for grad in grads)
    return total.to(dtype).expand(shape)
