"""The arithmetic of a pointwise launch, which the device and the host share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opgen.runtime.arrays import address

MAX_DIMS = 8  # kMaxDims in pointwise.cuh
VECTOR_BYTES = 16
THREADS = 256
MAX_BLOCKS = 2**31 - 1

# A size, and each operand's stride along it in bytes.
Dimension = tuple[int, tuple[int, ...]]


@dataclass(frozen=True)
class Launch:
    """Which of the two kernels runs, on how many blocks, and its first argument."""

    contiguous: bool
    blocks: int
    layout: Any


def dimensions(shape: Sequence[int], arrays: Sequence[Any]) -> list[Dimension]:
    """As few dimensions as cover the broadcast arrays, the fastest first.

    They follow the memory order of the last array, which is written. An absent array is None.
    """
    strides = zip(*(broadcast_strides(array, len(shape)) for array in arrays), strict=True)
    moving = [(size, steps) for size, steps in zip(shape, strides, strict=True) if size != 1]
    moving.reverse()  # Ties then go to the later axis, as in C order.
    merged: list[Dimension] = []
    for size, steps in sorted(moving, key=lambda dimension: abs(dimension[1][-1])):
        if merged and steps == tuple(merged[-1][0] * step for step in merged[-1][1]):
            merged[-1] = merged[-1][0] * size, merged[-1][1]
        else:
            merged.append((size, steps))
    return merged


def plan(dims: Sequence[Dimension], arrays: Sequence[Any], width: int) -> Launch:
    """Choose the kernel and its grid. A thread of the contiguous one takes `width` elements."""
    count = math.prod(size for size, _ in dims)
    dense = tuple(0 if array is None else array.itemsize for array in arrays)
    aligned = all(address(a) % (a.itemsize * width) == 0 for a in arrays if a is not None)
    if aligned and [steps for _, steps in dims] in ([], [dense]):
        return Launch(True, blocks_for(-(-count // width)), np.int64(count))
    return Launch(False, blocks_for(count), strided_layout(dims, len(arrays)))


def strided_layout(dims: Sequence[Dimension], operands: int) -> Any:
    """The value of `opgen::Strided`."""
    fields = [("count", "i8"), ("ndim", "i8"), ("sizes", "i8", MAX_DIMS)]
    layout = np.zeros(1, [*fields, ("strides", "i8", (operands, MAX_DIMS))])
    layout["count"], layout["ndim"] = math.prod(size for size, _ in dims), len(dims)
    for axis, (size, steps) in enumerate(dims):
        layout["sizes"][0, axis], layout["strides"][0, :, axis] = size, steps
    return layout


def blocks_for(threads: int) -> int:
    return min(-(-threads // THREADS), MAX_BLOCKS)


def broadcast_strides(array: Any, ndim: int) -> list[int]:
    if array is None:
        return [0] * ndim
    own = (0 if size == 1 else s for size, s in zip(array.shape, array.strides, strict=True))
    return [*[0] * (ndim - array.ndim), *own]
