"""The kernel for PyTorch's Autograd key, which decides how a call joins the graph."""

from typing import Any

import torch
from torch.autograd import forward_ad

from opgen.runtime.arrays import leaves
from opgen.runtime.operator import Kernel, Operator
from opgen.runtime.pytorch import backward, composite, kernels, overloads, tracing, views
from opgen.runtime.pytorch.levels import IS_PASSED_ON
from opgen.runtime.signature import Values
from opgen.runtime.variants import Variant

_Key, _KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet
# Key sets have no `==`. torch 2.4 also lacks `raw_repr`, so their text is compared there.
_bits = getattr(_KeySet, "raw_repr", repr)
_PLAIN_CPU = _bits(_KeySet(_Key.CPU) | _KeySet(_Key.AutogradCPU))


def _requires_grad(*args: Any, **kwargs: Any) -> bool:
    return any(getattr(v, "requires_grad", False) for v in leaves([*args, *kwargs.values()]))


_any_requires_grad = getattr(torch._C, "_any_requires_grad", _requires_grad)


def kernel(overload: Any, record: Kernel, on_cpu: Kernel) -> Kernel:
    """An Autograd kernel. `record` takes the calls that need a history.

    `on_cpu` is the op's CPU kernel. It is called directly when no other key lies between.
    """

    def differentiate(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if forward_ad._current_level >= 0:
            _refuse_tangents(overload.name(), leaves([*args, *kwargs.values()]))
        if torch.is_grad_enabled() and _any_requires_grad(*args, **kwargs):
            return record(*args, **kwargs)
        if _bits(keys) == _PLAIN_CPU:
            return on_cpu(*args, **kwargs)
        with torch._C._AutoDispatchBelowAutograd():
            return overload.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)

    return differentiate


def record(op: Operator, given: Values) -> Any:
    """Call the op so that its outputs get a history."""
    if any(p.destination and p.keyword_only for p in op.parameters) and not IS_PASSED_ON.get():
        raise RuntimeError(
            f"{op.name}: functions with out=... arguments don't support automatic "
            "differentiation, but one of the arguments requires grad"
        )
    if isinstance(op.implementation, Variant):
        return composite.run(op, given, _call_source)
    if views.returns_views_alone(op) and not op.derivatives:
        return _record_views(op, given)
    return backward.record(op, given)


def _record_views(op: Operator, given: Values) -> Any:
    try:
        return views.trace(op, given)
    except NotImplementedError:
        if tracing.is_tracing() or tracing.in_transform():
            raise
    return kernels.run(op, given)  # It ends in `as_strided`, which autograd records.


def _call_source(source: Operator, values: Values) -> Any:
    # An op that writes nothing may have a formula from `register_autograd`, which only the
    # dispatcher knows. An out= entry has one that the dispatcher would refuse to use.
    return (backward.record if source.signature.written else overloads.call)(source, values)


def _refuse_tangents(name: str, values: list[Any]) -> None:
    tensors = (value for value in values if isinstance(value, torch.Tensor))
    if any(forward_ad.unpack_dual(tensor).tangent is not None for tensor in tensors):
        raise NotImplementedError(f"{name} does not support forward-mode differentiation")
