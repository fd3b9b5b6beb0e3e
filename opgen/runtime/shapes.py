"""The shapes and dtypes of what an op produces, worked out without its data."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgen.runtime.arrays import (
    Array,
    DType,
    Shaped,
    broadcast_shapes,
    leaves,
    map_leaves,
    pack,
    surely,
)
from opgen.runtime.dtypes import promote
from opgen.runtime.folder import MissingKernelError
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Operator
from opgen.runtime.signature import Signature, Values

Fill = Callable[[int, DType], Array]


DYNAMIC = "dynamic_output_shape"
_MAX_TRIAL_SIZE = 1 << 18


class Guess(int):
    """A size that was the same on all made-up data. Other data may still change it."""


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
        shapes = function(*args, **kwargs)
        if any(size is None for like in leaves(shapes) for size in like.shape):
            raise ValueError(f"{op.name}: `{kernels.shape}` must give every size of a destination")
        return shapes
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
    """What a call returns, with `Shaped` for each tensor in the arguments and in the results.

    A size is None if it follows the data, and a `Guess` if nothing but trials vouches for it.
    """
    written = op.signature.written
    if all(result.alias in written for result in op.results):
        return pack([values[result.alias] for result in op.results if result.alias])
    if function := kernels.shape_function(op):
        inputs = Signature([p for p in op.parameters if not p.destination])
        args, kwargs = inputs.split(values)
        results = function(*args, **kwargs)
    elif not all(result.is_tensor for result in op.results):
        raise _needs_shape_function(op, kernels, "it returns something other than tensors")
    else:
        results = _if_pointwise(op, kernels, values) or _guessed(op, kernels, values)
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


def _if_pointwise(op: Operator, kernels: Kernels, values: Values) -> Any:
    """The results of an op that is tagged `pointwise`, if made-up data bears that out."""
    tensors = leaves([values[name] for name in op.signature.tensors])
    if "pointwise" not in op.tags or DYNAMIC in op.tags or not tensors:
        return None
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    expected = _affordable(shape)

    def shrunk(value: Any) -> Any:
        if not isinstance(value, Shaped):
            return value
        sizes = enumerate(value.shape, -value.ndim)
        return Shaped([1 if surely(n == 1) else expected[axis] for axis, n in sizes], value.dtype)

    trials, _ = _trials(op, {name: map_leaves(shrunk, value) for name, value in values.items()})
    if not trials or any(like.shape != expected for like in leaves(trials)):
        return None
    return map_leaves(lambda like: like and Shaped(shape, like.dtype), trials[0])


def _affordable(shape: tuple[Any, ...]) -> tuple[int, ...]:
    """The shape, with its longest dimensions cut. A symbol gives its example, and stays free."""
    examples = (size.node.hint if hasattr(size, "node") else size for size in shape)
    sizes = [3 if size is None else int(size) for size in examples]
    while math.prod(sizes) > _MAX_TRIAL_SIZE and max(sizes) > 3:
        sizes[sizes.index(max(sizes))] //= 2
    return tuple(sizes)


def _guessed(op: Operator, kernels: Kernels, values: Values) -> Any:
    trials, refusals = _trials(op, values)
    if not trials:
        refusals[0].add_note(f"{op.name} ran on made-up data, for want of `{kernels.shape}`.")
        raise refusals[0]
    outlines = {repr(map_leaves(lambda like: like and (like.ndim, like.dtype), t)) for t in trials}
    if len(outlines) > 1:
        raise _needs_shape_function(op, kernels, "the rank or dtype of a result follows the data")
    versions = zip(*map(leaves, trials), strict=True)

    def merged(like: Shaped) -> Shaped:
        seen = map(set, zip(*(version.shape for version in next(versions)), strict=True))
        shape = [None if DYNAMIC in op.tags or len(s) > 1 else Guess(*s) for s in seen]
        return Shaped(shape, like.dtype)

    return map_leaves(lambda like: like and merged(like), trials[0])


def _trials(op: Operator, values: Values) -> tuple[list[Any], list[Exception]]:
    """What the reference returns for each kind of made-up data, and what it raises."""
    trials, refusals = [], []
    for seed, fill in enumerate(_FILLS):
        arguments = {name: map_leaves(partial(_made_up, fill), v) for name, v in values.items()}
        arguments.update({p.name: "cpu" for p in op.parameters if p.type in ("Device", "Device?")})
        arguments.update(dict.fromkeys(op.signature.generators, np.random.default_rng(seed)))
        args, kwargs = op.signature.split(arguments)
        try:
            with np.errstate(all="ignore"):
                returned = op.kernel("cpu")(*args, **kwargs)
        except Exception as error:
            refusals.append(error)
        else:
            trials.append(map_leaves(_describe, returned))
    return trials, refusals


def _made_up(fill: Fill, value: Any) -> Any:
    if not isinstance(value, Shaped):
        return _concrete(value)
    shape = tuple(map(int, value.shape))
    with np.errstate(all="ignore"):
        return fill(math.prod(shape), value.dtype).astype(value.dtype).reshape(shape)


def _concrete(value: Any) -> Any:
    """The number behind one of torch's symbolic ones."""
    casts = {"SymInt": int, "SymFloat": float, "SymBool": bool}
    cast = casts.get(type(value).__name__)
    return cast(value) if cast else value


def _describe(array: Any) -> Shaped | None:
    return None if array is None else Shaped(np.shape(array), np.asarray(array).dtype)


def _needs_shape_function(op: Operator, kernels: Kernels, why: str) -> MissingKernelError:
    return MissingKernelError(f"{op.name} needs the shape function `{kernels.shape}`: {why}")
