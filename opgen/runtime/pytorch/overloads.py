"""Calls of registered ops from within opgen's own kernels, through PyTorch's dispatcher."""

from typing import Any

import numpy as np
import torch

from opgen.runtime.arrays import map_leaves
from opgen.runtime.operator import Operator
from opgen.runtime.pytorch import exchange
from opgen.runtime.signature import Values

# The `torch.ops` overload of each registered op.
OVERLOADS: dict[Operator, Any] = {}


def find_overload(namespace: str, op: Operator) -> Any:
    packet = getattr(getattr(torch.ops, namespace), op.__name__.partition(".")[0])
    return getattr(packet, op.overload or "default")


def call(op: Operator, values: Values) -> Any:
    """Call an op with every argument. Defaults and literals come as a kernel knows them."""
    values = dict(values)
    for p in op.parameters:
        if p.element in ("ScalarType", "Layout", "MemoryFormat"):
            values[p.name] = map_leaves(_as_torch_constant, values[p.name])
    args, kwargs = op.signature.split(values)
    return OVERLOADS[op](*args, **kwargs)


def _as_torch_constant(value: Any) -> Any:
    if isinstance(value, np.dtype):
        return exchange.torch_dtype(value)
    return getattr(torch, value) if isinstance(value, str) else value
