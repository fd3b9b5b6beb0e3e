"""The shapes and dtypes of what an op produces, worked out without its data."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgen.runtime.arrays import Array, DType, Shaped, broadcast_shapes, leaves, map_leaves, pack
from opgen.runtime.dtypes import promote
from opgen.runtime.folder import MissingKernelError
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Operator
from opgen.runtime.signature import Signature, Values

Fill = Callable[[int, DType], Array]


def _outliers(count: int, dtype: DType) -> Array:
    """An integer may be a size, so it stays small."""
    return np.ones(count) if dtype.kind in "biu" else np.resize([1e4, np.nan, -1e4, np.inf], count)


# A shape that depends on the data differs among these.
_FILLS: tuple[Fill, ...] = (
    lambda count, dtype: np.ones(count),
    lambda count, dtype: np.zeros(count),
    lambda count, dtype: np.arange(count),
    lambda count, dtype: np.arange(count) if dtype.kind in "biu" else -1 - np.arange(count),
    _outliers,
)


def destination_shapes(op: Operator, kernels: Kernels, args: Any, kwargs: Values) -> Any:
    """What the destinations of a call must look like, given its other arguments.

    With no shape function each is like the first tensor, or like the broadcast of all of them if
    the op is pointwise.
    """
    if function := kernels.shape_function(op):
        return function(*args, **kwargs)
    signature = Signature([p for p in op.parameters if not p.destination])
    values = signature.join(args, kwargs)
    tensors = leaves([values[name] for name in signature.tensors])
    destinations = [p for p in op.parameters if p.destination]
    if not tensors or any(p.is_list for p in destinations):
        raise _needs_shape_function(op, kernels, "its arguments do not imply its result's shape")
    like = tensors[0]
    if "pointwise" in op.tags:
        shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
        like = Shaped(shape, promote([tensor.dtype for tensor in tensors]))
    return like if len(destinations) == 1 else (like,) * len(destinations)


def result_shapes(op: Operator, kernels: Kernels, values: Values) -> Any:
    """What a call returns, with `Shaped` for each tensor in the arguments and in the results."""
    written = op.signature.written
    if all(result.alias in written for result in op.results):
        return pack([values[result.alias] for result in op.results if result.alias])
    if function := kernels.shape_function(op):
        inputs = Signature([p for p in op.parameters if not p.destination])
        args, kwargs = inputs.split(values)
        results = function(*args, **kwargs)
    elif not all(result.is_tensor for result in op.results):
        raise _needs_shape_function(op, kernels, "it returns something other than tensors")
    elif "pointwise" in op.tags and (tensors := leaves([values[n] for n in op.signature.tensors])):
        shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
        small = next(_trials(op, kernels, values, shape=(1,)))
        results = map_leaves(lambda like: like and Shaped(shape, like.dtype), small)
    else:
        results, *others = _trials(op, kernels, values)
        if any(repr(other) != repr(results) for other in others):
            raise _needs_shape_function(op, kernels, "its result's shape depends on the data")
    pairs = zip(op.results, unpack(op, results), strict=True)
    return pack([values[r.alias] if r.alias in written else value for r, value in pairs])


def unpack(op: Operator, returned: Any) -> list[Any]:
    """What a kernel returned, as a list with an item for each result. It reverses `pack`."""
    count = len(op.results)
    if count <= 1:
        return [returned] if count else []
    if not isinstance(returned, list | tuple) or len(returned) != count:
        raise TypeError(f"{op.name}: expected {count} results, got {type(returned).__name__}")
    return list(returned)


def output_values(op: Operator, values: Values, returned: Any) -> list[Any]:
    """The value of each of `op.outputs`, after a call with `values` that returned `returned`."""
    results, written = unpack(op, returned), op.signature.written
    return [
        values[output.alias] if output.alias in written else results[index]
        for index, output in enumerate(op.outputs)
    ]


def _trials(
    op: Operator, kernels: Kernels, values: Values, shape: tuple[int, ...] | None = None
) -> Iterator[Any]:
    """What the reference returns for each kind of made-up data that it accepts."""
    refusals = []
    for seed, fill in enumerate(_FILLS):
        arguments = {n: map_leaves(partial(_made_up, fill, shape), v) for n, v in values.items()}
        arguments.update({p.name: "cpu" for p in op.parameters if p.type in ("Device", "Device?")})
        arguments.update(dict.fromkeys(op.signature.generators, np.random.default_rng(seed)))
        args, kwargs = op.signature.split(arguments)
        try:
            with np.errstate(all="ignore"):
                returned = op.kernel("cpu")(*args, **kwargs)
        except Exception as error:
            refusals.append(error)
        else:
            yield map_leaves(_describe, returned)
    if len(refusals) == len(_FILLS):
        refusals[0].add_note(f"{op.name} ran on made-up data, for want of `{kernels.shape}`.")
        raise refusals[0]


def _made_up(fill: Fill, shape: tuple[int, ...] | None, value: Any) -> Any:
    if not isinstance(value, Shaped):
        return concrete(value)
    shape = shape or tuple(map(int, value.shape))
    with np.errstate(all="ignore"):
        return fill(math.prod(shape), value.dtype).astype(value.dtype).reshape(shape)


def concrete(value: Any) -> Any:
    """The number behind one of torch's symbolic ones."""
    casts = {"SymInt": int, "SymFloat": float, "SymBool": bool}
    cast = casts.get(type(value).__name__)
    return cast(value) if cast else value


def _describe(array: Any) -> Shaped | None:
    return None if array is None else Shaped(np.shape(array), np.asarray(array).dtype)


def _needs_shape_function(op: Operator, kernels: Kernels, why: str) -> MissingKernelError:
    return MissingKernelError(f"{op.name} needs the shape function `{kernels.shape}`: {why}")
