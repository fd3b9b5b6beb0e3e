"""A view op in terms of PyTorch's own views, which are all that its compiler can see through."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import torch

from opgen.runtime.arrays import DType, leaves, map_leaves, may_overlap
from opgen.runtime.operator import Operator
from opgen.runtime.parameters import Result
from opgen.runtime.pytorch import caches, exchange
from opgen.runtime.shapes import unpack
from opgen.runtime.signature import Values


class Viewable:
    """A tensor with NumPy's ways to make a view, and no other part of an array."""

    def __init__(self, tensor: Any) -> None:
        self.tensor, self.shape, self.ndim = tensor, tuple(tensor.shape), tensor.ndim

    @property
    def dtype(self) -> DType:
        return exchange.numpy_dtype(self.tensor.dtype)

    @property
    def size(self) -> Any:
        return self.tensor.numel()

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

    def array_split(self, indices_or_sections: Any, axis: int = 0) -> list[Viewable]:
        return [*map(Viewable, self.tensor.tensor_split(indices_or_sections, axis))]

    def sliding_window_view(self, window_shape: Any, axis: Any = None) -> Viewable:
        tensor, axes = self.tensor, range(self.ndim) if axis is None else leaves(axis)
        for dim, size in zip(axes, leaves(window_shape), strict=True):
            tensor = tensor.unfold(dim % self.ndim, size, 1)
        return Viewable(tensor)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if args and args[0] is self and callable(method := getattr(self, function.__name__, None)):
            return method(*args[1:], **kwargs)
        # NumPy writes many of its functions, such as `split`, in terms of the ones above.
        return function.__wrapped__(*args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a traced tensor has no data")

    # Python would otherwise answer these without the data.
    __bool__ = __eq__ = __ne__ = __array__


def is_view(op: Operator, result: Result) -> bool:
    return any(p.name == result.alias and not p.written for p in op.parameters)


def returns_views_alone(op: Operator) -> bool:
    writes = any(parameter.written for parameter in op.parameters)
    return bool(op.results) and not writes and all(is_view(op, result) for result in op.results)


def trace(op: Operator, given: Values) -> Any:
    """Run the reference of a view op on tensors, without their data.

    Nothing falls back on `as_strided`: the compiler may lay a tensor out anew, and an offset into
    its storage then means other elements.
    """
    try:
        returned = _on_tensors(op, given)
    except (AttributeError, TypeError) as error:
        raise NotImplementedError(
            f"{op.name} cannot be traced ({error}): make its views by indexing, `transpose`, "
            "`reshape`, `split` and the like"
        ) from error
    caches.note_outcome(op, returned)
    return returned


def restride(op: Operator, result: Result, returned: Any, given: Values, values: Values) -> Any:
    """What a kernel made of the arrays in `values`, as the same views of the tensors in `given`."""
    assert result.alias
    # Where torch gives a view of rank 0, NumPy gives a copy of the element.
    if returns_views_alone(op) and any(map(np.isscalar, leaves(returned))):
        with suppress(AttributeError, TypeError):  # It does more than `Viewable` offers.
            pairs = zip(op.results, unpack(op, _on_tensors(op, given)), strict=True)
            return next(views for each, views in pairs if each is result)
    bases = list(zip(leaves(given[result.alias]), leaves(values[result.alias]), strict=True))

    def view_of(view: Any) -> Any:
        for tensor, base in bases:
            if not view.size or may_overlap(base, view):
                return exchange.as_view(tensor, base, view)
        # As with `reshape`, the kernel may have had to copy.
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor, _ in bases):
            raise RuntimeError(f"{op.name} cannot be differentiated on arguments that make it copy")
        # The kernel saw the memory, and not the signs that torch keeps beside it.
        copy, (source, _) = exchange.as_tensor(view), bases[0]
        copy = copy.conj_physical() if source.is_conj() else copy
        return copy.neg() if source.is_neg() else copy

    return map_leaves(view_of, returned)


def _on_tensors(op: Operator, given: Values) -> Any:
    args, kwargs = op.signature.split({n: map_leaves(_viewable, v) for n, v in given.items()})
    returned = op.kernel("cpu")(*args, **kwargs)
    return map_leaves(lambda view: torch.ops.aten.alias(view.tensor), returned)


def _viewable(value: Any) -> Any:
    return Viewable(value) if isinstance(value, torch.Tensor) else exchange.plain(value)
