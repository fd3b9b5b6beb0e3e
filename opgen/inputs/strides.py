"""Patterns of strides. Every tensor but a `plain` one has guard bands around its elements."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

Shape = tuple[int, ...]

# In elements. A multiple of 64, so that a padded tensor is aligned as a fresh one is.
_GUARD = 64

# An out= argument that has no elements yet, for the kernel to resize.
UNSIZED = "unsized"
UNGUARDED = ("plain", UNSIZED)
CONTIGUOUS = (*UNGUARDED, "padded", "offset")
STRIDED = ("transposed", "gapped", "row-gapped", "channels-last", "column-major")


class Explicit(NamedTuple):
    """Strides that have no name. Under any other shape they are contiguous."""

    shape: Shape
    strides: Shape


Strides = str | Explicit


class Placement(NamedTuple):
    """Strides, offset and buffer size, in elements. `stored` is the shape before expansion."""

    stored: Shape
    strides: Shape
    offset: int
    size: int


@lru_cache(4096)
def place(shape: Shape, pattern: Strides) -> Placement:
    if isinstance(pattern, str):
        strides = _strides(shape, pattern)
    else:
        strides = pattern.strides if pattern.shape == shape else _strides(shape, "padded")
    if pattern in UNGUARDED:
        return Placement(shape, strides, 0, prod(shape))
    pairs = list(zip(shape, strides, strict=True))
    stored = tuple(min(length, 1) if stride == 0 else length for length, stride in pairs)
    reaches = [max(length - 1, 0) * stride for length, stride in pairs]
    below, above = -sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
    offset = _GUARD + below + (pattern == "offset")
    # Room behind it for a kernel that takes it to be contiguous, or twice as long.
    behind = _GUARD + min(prod(shape), 4096)
    return Placement(stored, strides, offset, offset + above + 1 + behind)


def named(shape: Shape, strides: Shape) -> Strides:
    """The name of the pattern that these strides follow, if they follow one."""
    for name in ("padded", *STRIDED):
        pairs = zip(shape, strides, _strides(shape, name), strict=True)
        if 0 in shape or all(size == 1 or ours == theirs for size, ours, theirs in pairs):
            return name
    return Explicit(shape, strides)


def is_contiguous(shape: Shape, pattern: Strides) -> bool:
    return pattern in CONTIGUOUS or named(shape, place(shape, pattern).strides) == "padded"


def fits(pattern: str, shape: Shape) -> bool:
    """Whether the pattern makes a difference to a tensor of this shape."""
    if pattern == "channels-last":
        return len(shape) in (4, 5)
    if pattern == "column-major":
        return len(shape) > 2
    if pattern in ("transposed", "row-gapped"):
        return len(shape) > 1
    return pattern in CONTIGUOUS or len(shape) > 0


def _strides(shape: Shape, pattern: str) -> Shape:
    rank = len(shape)
    fastest_first = list(reversed(range(rank)))
    if pattern == "transposed" and rank > 1:
        fastest_first[:2] = fastest_first[1::-1]
    elif pattern == "column-major":
        fastest_first.reverse()
    elif pattern == "channels-last" and rank > 2:
        fastest_first = [1, *range(rank - 1, 1, -1), 0]
    strides, step = [0] * rank, 2 if pattern == "gapped" else 1
    for axis in fastest_first:
        if pattern == "expanded" and axis == 0:
            continue
        strides[axis] = step
        step *= max(shape[axis], 1) + (pattern == "row-gapped" and axis == rank - 1)
    if pattern == "reversed" and rank:
        strides[-1] *= -1
    return tuple(strides)
