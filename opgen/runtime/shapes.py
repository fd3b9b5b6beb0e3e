"""The shapes and dtypes of what an op produces, worked out without its data."""

from typing import Any

import numpy as np

from opgen.runtime.arrays import Shaped, broadcast_shapes, leaves, map_leaves, pack
from opgen.runtime.folder import MissingKernelError
from opgen.runtime.kernels import Kernels
from opgen.runtime.operator import Operator
from opgen.runtime.signature import Signature, Values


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
        like = Shaped(shape, np.result_type(*(tensor.dtype for tensor in tensors)))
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
    elif "pointwise" in op.tags and op.signature.tensors:
        tensors = leaves([values[name] for name in op.signature.tensors])
        shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
        results = _trial(op, values, fill=1, shape=(1,))
        results = map_leaves(
            lambda r: Shaped(shape, r.dtype) if isinstance(r, Shaped) else r, results
        )
    else:
        results = _trial(op, values, fill=0)
        if _varies(op, values, results):
            raise _needs_shape_function(op, kernels, "its result depends on its arguments' data")
    pairs = zip(op.results, unpack(op, results), strict=True)
    return pack([values[r.alias] if r.alias in written else value for r, value in pairs])


def unpack(op: Operator, returned: Any) -> list[Any]:
    count = len(op.results)
    if count > 1 and (not isinstance(returned, list | tuple) or len(returned) != count):
        raise TypeError(f"{op.name}: expected {count} results, got {type(returned).__name__}")
    return list(returned) if count > 1 else [returned] * count


def _trial(op: Operator, values: Values, fill: int, shape: tuple[int, ...] | None = None) -> Any:
    """Run the reference on made-up data, and describe what it returns."""

    def made_up(value: Any) -> Any:
        if isinstance(value, Shaped):
            return np.full(shape or tuple(map(int, value.shape)), fill, value.dtype)
        return concrete(value)

    arguments = {name: map_leaves(made_up, value) for name, value in values.items()}
    arguments.update({p.name: "cpu" for p in op.parameters if p.type in ("Device", "Device?")})
    args, kwargs = op.signature.split(arguments)
    with np.errstate(all="ignore"):
        results = unpack(op, op.kernel("cpu")(*args, **kwargs))
    return pack(
        [
            map_leaves(_describe, value) if result.is_tensor else value
            for result, value in zip(op.results, results, strict=True)
        ]
    )


def _varies(op: Operator, values: Values, results: Any) -> bool:
    try:
        return repr(_trial(op, values, fill=1)) != repr(results)
    except (IndexError, ValueError):
        # Ones are not valid everywhere that zeros are: as indices into one element, say.
        return False


def concrete(value: Any) -> Any:
    """The number behind one of torch's symbolic ones."""
    casts = {"SymInt": int, "SymFloat": float, "SymBool": bool}
    cast = casts.get(type(value).__name__)
    return cast(value) if cast else value


def _describe(array: Any) -> Shaped | None:
    return None if array is None else Shaped(np.shape(array), np.asarray(array).dtype)


def _needs_shape_function(op: Operator, kernels: Kernels, why: str) -> MissingKernelError:
    return MissingKernelError(f"{op.name} needs the shape function `{kernels.shape}`: {why}")
