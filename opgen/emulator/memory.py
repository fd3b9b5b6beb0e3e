"""The memory that a kernel may use on the host, and which bytes of it were never written."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any
from weakref import WeakSet

import numpy as np

from opgen.emulator import huge
from opgen.runtime.arrays import Array, extent

# Large in every dtype, so that an element which a kernel skips cannot pass for a right answer.
_POISON = 0x7B
_POISON_BYTES = 4  # From this size on, a real element is unlikely to equal the poison.
_ALIGNMENT = 256  # What cudaMalloc promises.
# Room round an array, so that an overrun does not land in the next one.
_MARGIN_BYTES = 1 << 12

# Those whose address Python has asked for. It may reach any kernel, in a table or as an integer.
ADDRESSED: WeakSet[Allocation] = WeakSet()


@dataclass(eq=False)
class Allocation:
    """A range of memory, with the name by which a fault in it is reported.

    `unwritten` has a flag for each byte, and is None if all count as written. `argument` names the
    op's argument, if this is one. `owner` keeps the memory alive.
    """

    start: int
    size: int
    label: str = ""
    itemsize: int = 1
    argument: str | None = None
    is_shared: bool = False
    owner: Any = field(default=None, repr=False)
    unwritten: Array | None = field(default=None, repr=False)
    _seen_by_numpy: bool = False

    @classmethod
    def around(cls, array: Array, argument: str | None = None) -> Allocation:
        """The memory from an array's lowest element to its highest, and none beyond."""
        low, high = extent(array) if array.size else (address_of(array), address_of(array))
        label = f"`{argument}`" if argument else ""
        return cls(low, high - low, label, array.itemsize, argument, owner=array)

    @property
    def end(self) -> int:
        return self.start + self.size

    def distance(self, address: int) -> int:
        return max(self.start - address, address - self.end + 1, 0)

    def lend_to_numpy(self) -> None:
        """Note that array code may write here, which no hook sees."""
        self._seen_by_numpy = True

    def unwritten_flags(self) -> Array | None:
        """The flags as they are now. An element that is no longer poison was written by NumPy."""
        if self._seen_by_numpy and self.unwritten is not None:
            self._seen_by_numpy = False
            if self.itemsize < _POISON_BYTES:
                self.unwritten = None
            else:
                memory = self.owner[self.start - address_of(self.owner) :][: self.size]
                written = (memory != _POISON).reshape(-1, self.itemsize).any(axis=1)
                self.unwritten.reshape(-1, self.itemsize)[written] = 0
        return self.unwritten


def allocate(like: Array, *, copy: bool) -> tuple[Array, Allocation]:
    """A dense array laid out as a device would: a copy of `like`, or else unwritten."""
    if like.dtype.kind in "OSUMm":
        raise TypeError(f"CuPy has no arrays of dtype {like.dtype}")
    if huge.is_active() and like.size > huge.LARGE:
        array = huge.zeros(like, like.shape)
        return array, Allocation.around(array)
    memory = np.full(like.nbytes + 2 * _MARGIN_BYTES, _POISON, np.uint8)
    offset = _MARGIN_BYTES - address_of(memory) % _ALIGNMENT
    array = np.ndarray(like.shape, like.dtype, memory, offset, np.empty_like(like).strides)
    allocation = Allocation(address_of(memory) + offset, like.nbytes, "", like.itemsize)
    allocation.owner = memory
    if copy:
        array[...] = like
    else:
        allocation.unwritten = np.ones(like.nbytes, np.uint8)
    return array, allocation


def address_of(array: Array) -> int:
    return int(array.__array_interface__["data"][0])


class MemoryPointer:
    """Stands in for `cupy.cuda.MemoryPointer`, which is an array's `data`."""

    def __init__(self, mem: Allocation, offset: int) -> None:
        self.mem, self.address = mem, mem.start + offset

    @property
    def ptr(self) -> int:
        ADDRESSED.add(self.mem)
        return self.address

    def __int__(self) -> int:
        return self.ptr

    def __add__(self, offset: int) -> MemoryPointer:
        return MemoryPointer(self.mem, self.address - self.mem.start + offset)
