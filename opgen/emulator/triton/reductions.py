"""Reductions, scans and maps, whose regions say what to do with single elements."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opgen.emulator.faults import NotCoveredError
from opgen.emulator.triton.batch import Batch
from opgen.emulator.triton.effects import Perform
from opgen.emulator.triton.elementwise import FUNCTIONS
from opgen.emulator.triton.ir import Operation
from opgen.emulator.triton.tensors import aligned, spread
from opgen.runtime.arrays import Array

_ASSOCIATIVE = (
    *(np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)


def _ufunc(operation: Operation) -> np.ufunc | None:
    """The NumPy function that does all that the region does, if there is one.

    A narrow float takes the general way: a tree rounds as a GPU does, and a running sum far worse.
    """
    block = operation.regions[0][0]
    if len(block.operations) != 2 or operation.type.element not in ("f32", "f64", "i32", "i64"):
        return None
    only, end = block.operations
    function = FUNCTIONS.get(only.name)
    is_plain = set(only.operands) == set(block.parameters) and end.operands == only.results
    if is_plain and isinstance(function, np.ufunc) and function in _ASSOCIATIVE:
        return function
    return None


def _combine(batch: Batch, region: Perform, parts: list[Array]) -> list[Array]:
    """Apply a region to arrays of one shape. Each element is a program, so it may branch."""
    results = region(replace(batch, active=None), *(part.ravel() for part in parts))
    return [spread(result, (parts[0].size,)).reshape(parts[0].shape) for result in results]


def _reduce(operation: Operation, region: Perform) -> Perform:
    axis, ufunc = 1 + operation.integer("axis"), _ufunc(operation)

    def reduce(batch: Batch, *operands: Array) -> list[Array]:
        parts = aligned(operands, operation.operands)
        if ufunc:
            return [ufunc.reduce(parts[0], axis, parts[0].dtype)]
        # Every size in Triton is a power of two.
        parts = [np.moveaxis(part, axis, 0) for part in parts]
        while len(parts[0]) > 1:
            parts = _combine(batch, region, [part[at::2] for at in (0, 1) for part in parts])
        return [part[0] for part in parts]

    return reduce


def _scan(operation: Operation, region: Perform) -> Perform:
    axis, ufunc = 1 + operation.integer("axis"), _ufunc(operation)
    direction = -1 if operation.flag("reverse") else 1

    def scan(batch: Batch, *operands: Array) -> list[Array]:
        parts = [x.swapaxes(axis, 0)[::direction] for x in aligned(operands, operation.operands)]
        if ufunc:
            parts = [ufunc.accumulate(parts[0], 0, parts[0].dtype)]
        else:
            parts = _prefixes(batch, region, parts)
        return [part[::direction].swapaxes(axis, 0) for part in parts]

    return scan


def _prefixes(batch: Batch, region: Perform, parts: list[Array]) -> list[Array]:
    """Hillis and Steele's scan along the first axis."""
    reach = 1
    while reach < len(parts[0]):
        pairs = [part[:-reach] for part in parts] + [part[reach:] for part in parts]
        later = _combine(batch, region, pairs)
        parts = [np.concatenate([part[:reach], x]) for part, x in zip(parts, later, strict=True)]
        reach *= 2
    return parts


def _map(operation: Operation, region: Perform) -> Perform:
    if operation.integer("pack") != 1:
        raise NotCoveredError("`map_elementwise` on packed elements")
    return lambda batch, *operands: _combine(batch, region, aligned(operands, operation.operands))


BUILDERS: dict[str, Callable[[Operation, Perform], Perform]] = {
    "tt.reduce": _reduce,
    "tt.scan": _scan,
    "tt.map_elementwise": _map,
}
