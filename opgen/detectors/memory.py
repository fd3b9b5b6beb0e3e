"""Locate a changed byte among a tensor's elements, and put it in words."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from opgen.backends.base import Backend, View
from opgen.repro.helpers.comparing import number


def only_inside_changed(view: View, before: bytes, after: bytes) -> bool:
    """A quick answer for a tensor without gaps. The images are of its whole buffer."""
    start, stop = view.extent()
    solid = stop - start == prod(view.shape) * view.itemsize
    return solid and before[:start] == after[:start] and before[stop:] == after[stop:]


def first_changes(
    view: View, start: int, before: bytes, after: bytes, exempt: Sequence[View]
) -> tuple[int | None, int | None]:
    """Offsets of the first changed byte within the view's elements, and outside them.

    The images begin at offset `start` of the buffer. Bytes of the `exempt` views do not count.
    """
    length = min(len(before), len(after))
    changed = np.frombuffer(before, np.uint8, length) != np.frombuffer(after, np.uint8, length)
    for other in exempt:
        changed &= ~_covered(other, start, length)
    inside = _covered(view, start, length)
    return _first(changed & inside, start), _first(changed & ~inside, start)


def _first(mask: NDArray[np.bool_], start: int) -> int | None:
    return start + int(mask.argmax()) if mask.any() else None


def _covered(view: View, start: int, length: int) -> NDArray[np.bool_]:
    low, high = view.extent()
    origin = min(low, start)
    mask = np.zeros(max(high, start + length) - origin, np.bool_)
    if high > low:
        shape, strides = (*view.shape, view.itemsize), (*view.strides, 1)
        np.ndarray(shape, np.bool_, mask, view.offset - origin, strides)[...] = True
    return mask[start - origin : start - origin + length]


def index_at(view: View, offset: int) -> str:
    """`[1, 0]`: the index of the element that holds the byte at `offset`."""
    if not view.shape:
        return ""
    remaining = offset - view.extent()[0]
    index = [0] * len(view.shape)
    for axis in sorted(range(len(index)), key=lambda axis: -abs(view.strides[axis])):
        stride, last = view.strides[axis], view.shape[axis] - 1
        steps = min(remaining // abs(stride), last) if stride else 0
        remaining -= steps * abs(stride)
        index[axis] = last - steps if stride < 0 else steps
    return str(index)


def changed_values(
    backend: Backend, view: View, offset: int, start: int, before: bytes, after: bytes
) -> tuple[str, str]:
    """The old and the new value of the element that holds the byte at `offset`."""
    first = offset - (offset - view.offset) % view.itemsize - start
    raws = [image[first : first + view.itemsize] for image in (before, after)]
    old, new = (number(backend.decode(raw, view.dtype)) for raw in raws)
    if old == new:
        old, new = (f"{old} (0x{raw[::-1].hex()})" for raw in raws)
    return old, new


def describe_outside(view: View, offset: int) -> str:
    start, stop = view.extent()
    if offset >= stop:
        return f"{_elements((offset - stop) // view.itemsize + 1)} past the end of"
    if offset < start:
        return f"{_elements((start - offset - 1) // view.itemsize + 1)} before the start of"
    return "into a gap between the elements of"


def _elements(count: int) -> str:
    return "one element" if count == 1 else f"{count} elements"


def describe_move(old: View, new: View) -> str:
    """How a tensor's metadata changed."""
    if old.shape != new.shape:
        return f"went from shape {list(old.shape)} to {list(new.shape)}"
    if old.dtype != new.dtype:
        return f"went from {old.dtype} to {new.dtype}"
    if old.identity != new.identity:
        return "got another storage"
    if old.strides != new.strides:
        was, now = ([stride // old.itemsize for stride in v.strides] for v in (old, new))
        return f"went from strides {was} to {now}"
    if old.offset != new.offset:
        return f"went from offset {old.offset // old.itemsize} to {new.offset // old.itemsize}"
    return f"had its storage reallocated, from {old.size} bytes to {new.size}"
