"""A derived variant as calls of its source op on tensors, which PyTorch can see through."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from opgen.runtime.arrays import leaves, map_leaves
from opgen.runtime.operator import Operator
from opgen.runtime.pytorch import exchange, kernels, sizes
from opgen.runtime.shapes import destination_shapes
from opgen.runtime.signature import Values
from opgen.runtime.variants import Source, Variant


def run(op: Operator, given: Values, call: Callable[[Operator, Values], Any]) -> Any:
    """Run the body of the variant `op`. It reaches its source op through `call`."""
    variant = op.implementation
    assert isinstance(variant, Variant)
    written = leaves([given[name] for name in op.signature.written])

    def source(*args: Any, **kwargs: Any) -> Any:
        values = variant.source.signature.join(args, kwargs)
        if torch.is_grad_enabled():
            values = {name: spared(value, written) for name, value in values.items()}
        return call(variant.source, values)

    args, kwargs = op.signature.split(given)
    with sizes.internal() if all(result.alias for result in op.results) else nullcontext():
        return variant.around(op, source, None, _TensorSource)(*args, **kwargs)


def spared(value: Any, written: list[Any]) -> Any:
    """`value` with a copy for each tensor that is about to be written, for autograd to save."""
    return map_leaves(lambda v: v.clone() if any(v is t for t in written) else v, value)


class _TensorSource(Source):
    """The steps of a variant's body, as torch ops."""

    def copy(self, value: Any) -> Any:
        return map_leaves(exchange.dense_copy, value)

    def allocate(self, /, *args: Any, **kwargs: Any) -> Any:
        tensors = [v for v in leaves([*args, *kwargs.values()]) if isinstance(v, torch.Tensor)]
        described = {name: kernels.described(value) for name, value in kwargs.items()}

        def zeros(like: Any) -> Any:
            return like and tensors[0].new_zeros(like.shape, dtype=exchange.torch_dtype(like.dtype))

        shapes = destination_shapes(self.op, self.kernels, kernels.described(args), described)
        return map_leaves(zeros, shapes)

    def device_of(self, out: Any) -> Any:
        return out.device

    def check_out(self, name: str, out: Any, value: Any) -> None:
        super().check_out(name, *kernels.described((out, value)))

    def check_update(self, name: str, argument: Any, value: Any) -> None:
        super().check_update(name, *kernels.described((argument, value)))

    def store(self, target: Any, value: Any) -> None:
        for tensor, new in zip(leaves(target), leaves(value), strict=True):
            tensor.copy_(new)
