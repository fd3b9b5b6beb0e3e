"""The kernel for PyTorch's Autograd key, which decides how a call joins the graph."""

from typing import Any

import torch
from torch.autograd import forward_ad

from opgen.runtime.arrays import leaves
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.pytorch import backward, composite, kernels, overloads, views
from opgen.runtime.signature import Values
from opgen.runtime.variants import Variant

_Key, _KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
# Key sets have no `==`. torch 2.4 also lacks `raw_repr`, so their text is compared there.
_bits = getattr(_KeySet, "raw_repr", repr)
_PLAIN_CPU = _bits(_KeySet(_Key.CPU) | _KeySet(_Key.AutogradCPU))


def _requires_grad(*args: Any, **kwargs: Any) -> bool:
    return any(getattr(v, "requires_grad", False) for v in leaves([*args, *kwargs.values()]))


_any_requires_grad = getattr(torch._C, "_any_requires_grad", _requires_grad)


def kernel(op: Operator, on_cpu: Kernel) -> Kernel:
    """The op's Autograd kernel.

    `on_cpu` is the op's CPU kernel. It is called directly when no other key lies between.
    """
    overload = overloads.OVERLOADS[op]

    def differentiate(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if forward_ad._current_level >= 0:
            _refuse_tangents(op, leaves([*args, *kwargs.values()]))
        if torch.is_grad_enabled() and _any_requires_grad(*args, **kwargs):
            return _record(op, kernels.bound(op, args, kwargs))
        if _bits(keys) == _PLAIN_CPU:
            return on_cpu(*args, **kwargs)
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)

    return differentiate


def _record(op: Operator, given: Values) -> Any:
    if any(p.destination and p.keyword_only for p in op.parameters):
        raise RuntimeError(
            f"{op.name}: functions with out=... arguments don't support automatic "
            "differentiation, but one of the arguments requires grad"
        )
    if isinstance(op.implementation, Variant):
        return composite.run(op, given, _call_source)
    if views.returns_views_alone(op) and not op.derivatives:
        return views.trace(op, given)
    return backward.record(op, given)


def _call_source(source: Operator, values: Values) -> Any:
    # An op that writes nothing may have a formula from `register_autograd`, which only the
    # dispatcher knows. An out= entry has one that the dispatcher would refuse to use.
    return (backward.record if source.signature.written else overloads.call)(source, values)


def _refuse_tangents(op: Operator, values: list[Any]) -> None:
    tensors = (value for value in values if isinstance(value, torch.Tensor))
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError(f"{op.name} does not support forward-mode differentiation")
