"""A view op in terms of PyTorch's own views, which are all that its compiler can see through."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from opgen.runtime.arrays import DType, leaves, map_leaves, may_overlap, pack
from opgen.runtime.operator import Operator
from opgen.runtime.parameters import Result
from opgen.runtime.pytorch import exchange
from opgen.runtime.shapes import concrete, unpack
from opgen.runtime.signature import Values


class Viewable:
    """A tensor with NumPy's ways to make a view, and no other part of an array."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim

    @property
    def dtype(self) -> DType:
        return exchange.numpy_dtype(self.tensor.dtype)

    @property
    def T(self) -> Viewable:
        return self.transpose()

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, index: Any) -> Viewable:
        return Viewable(self.tensor[index])

    def transpose(self, *axes: Any) -> Viewable:
        return Viewable(self.tensor.permute(leaves(axes) or [*reversed(range(self.ndim))]))

    def reshape(self, *shape: Any) -> Viewable:
        return Viewable(self.tensor.reshape(leaves(shape)))

    def ravel(self) -> Viewable:
        return Viewable(self.tensor.ravel())

    def swapaxes(self, axis1: int, axis2: int) -> Viewable:
        return Viewable(self.tensor.transpose(axis1, axis2))

    def squeeze(self, axis: Any = None) -> Viewable:
        return Viewable(self.tensor.squeeze() if axis is None else self.tensor.squeeze(axis))

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Viewable:
        return Viewable(self.tensor.diagonal(offset, axis1, axis2))

    def moveaxis(self, source: Any, destination: Any) -> Viewable:
        return Viewable(self.tensor.movedim(source, destination))

    def expand_dims(self, axis: int) -> Viewable:
        return Viewable(self.tensor.unsqueeze(axis))

    def broadcast_to(self, shape: Any) -> Viewable:
        return Viewable(self.tensor.expand(leaves(shape)))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return getattr(args[0], function.__name__)(*args[1:], **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a traced tensor has no data")


def is_view(op: Operator, result: Result) -> bool:
    return any(p.name == result.alias and not p.written for p in op.parameters)


def returns_views_alone(op: Operator) -> bool:
    writes = any(parameter.written for parameter in op.parameters)
    return bool(op.results) and not writes and all(is_view(op, result) for result in op.results)


def trace(op: Operator, given: Values) -> Any:
    """Run the reference of a view op on tensors that have no data."""
    try:
        return _on_tensors(op, given)
    except (AttributeError, TypeError):
        # It does more than `Viewable` offers. Memory that stays untouched shows the outcome, at
        # the price of fixing every size.
        values = {name: map_leaves(_laid_out_alike, value) for name, value in given.items()}
        pairs = zip(op.results, unpack(op, _reference(op, values)), strict=True)
    return pack(
        [restride(op, result, value, given, values, has_data=False) for result, value in pairs]
    )


def restride(
    op: Operator,
    result: Result,
    returned: Any,
    given: Values,
    values: Values,
    *,
    has_data: bool = True,
) -> Any:
    """What a kernel made of the arrays in `values`, as the same views of the tensors in `given`."""
    assert result.alias
    # Where torch gives a view of rank 0, NumPy gives a copy of the element.
    if has_data and returns_views_alone(op) and any(map(np.isscalar, leaves(returned))):
        with suppress(AttributeError, TypeError):  # It does more than `Viewable` offers.
            pairs = zip(op.results, unpack(op, _on_tensors(op, given)), strict=True)
            return next(views for each, views in pairs if each is result)
    bases = list(zip(leaves(given[result.alias]), leaves(values[result.alias]), strict=True))

    def view_of(view: Any) -> Any:
        for tensor, base in bases:
            if not view.size or may_overlap(base, view):
                return exchange.as_view(tensor, base, view)
        # As with `reshape`, the kernel may have had to copy.
        if not has_data:
            raise RuntimeError(
                f"{op.name} cannot be traced or differentiated on arguments that make it copy"
            )
        # The kernel saw the memory, and not the signs that torch keeps beside it.
        copy, (source, _) = exchange.as_tensor(view), bases[0]
        copy = copy.conj_physical() if source.is_conj() else copy
        return copy.neg() if source.is_neg() else copy

    return map_leaves(view_of, returned)


def _on_tensors(op: Operator, given: Values) -> Any:
    returned = _reference(op, {name: map_leaves(_viewable, v) for name, v in given.items()})
    return map_leaves(lambda view: torch.ops.aten.alias(view.tensor), returned)


def _reference(op: Operator, values: Values) -> Any:
    args, kwargs = op.signature.split(values)
    return op.kernel("cpu")(*args, **kwargs)


def _viewable(value: Any) -> Any:
    return Viewable(value) if isinstance(value, torch.Tensor) else exchange.plain(value)


def _laid_out_alike(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return concrete(exchange.plain(value))
    dtype = exchange.numpy_dtype(value.dtype)
    shape, strides = [*map(int, value.shape)], [*map(int, value.stride())]
    span = 1 + sum(max(size - 1, 0) * stride for size, stride in zip(shape, strides, strict=True))
    return np.ndarray(shape, dtype, np.zeros(span, dtype), 0, [s * dtype.itemsize for s in strides])
