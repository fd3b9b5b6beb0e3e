"""Programs that run in step, and the memory that they see."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from opgen.emulator.faults import SourceLine, Thread
from opgen.emulator.triton.dataflow import Access
from opgen.emulator.triton.tensors import spread
from opgen.runtime.arrays import Array

# From what memory holds and the operands of an atomic, what it holds next.
Update = Callable[..., Array]


@dataclass(frozen=True)
class ProgramGrid:
    """The programs of a launch. Each has a rank, in which x counts fastest."""

    sizes: tuple[int, int, int]

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    def ids(self, ranks: Array, axis: int) -> Array:
        if self.sizes[axis] == 1:
            return np.zeros(1, np.int32)
        ids: Array = ranks // math.prod(self.sizes[:axis]) % self.sizes[axis]
        return ids.astype(np.int32)

    def thread(self, rank: int, line: SourceLine | None) -> Thread:
        used = max((axis for axis in range(3) if self.sizes[axis] > 1), default=0)
        ids = (int(self.ids(np.array([rank]), axis)[0]) for axis in range(used + 1))
        return Thread((), tuple(ids), line)


class Lanes:
    """The elements of one access that its mask lets through, in a flat list."""

    def __init__(self, ranks: Array, shape: tuple[int, ...], pointers: Array, mask: Array | None):
        self._ranks, self._shape = ranks, shape
        self._mask = None if mask is None else spread(mask, shape)
        self.addresses = self.pick(pointers)

    def pick(self, values: Array) -> Array:
        values = spread(values, self._shape)
        return values.ravel() if self._mask is None else values[self._mask]

    def place(self, picked: Array, other: Array | int = 0) -> Array:
        """The reverse of `pick`. A GPU leaves zeros where a load gives no `other`."""
        if self._mask is None:
            return picked.reshape(self._shape)
        values = np.empty(self._shape, picked.dtype)
        values[...] = other
        values[self._mask] = picked
        return values

    @cached_property
    def ranks(self) -> Array:
        """The program of each lane. If all programs do the same, the first stands for them."""
        column = (-1,) + (1,) * (len(self._shape) - 1)
        return self.pick(self._ranks[: self._shape[0]].reshape(column))


class ProgramMemory(Protocol):
    """What a launch does with its accesses. The values are flat, as the lanes are."""

    # Whether only the first and the last rounds of a loop matter.
    shortens_loops: bool

    def is_contended(self, access: Access) -> bool:
        """Whether it matters which of the programs make this load."""

    def load(self, access: Access, lanes: Lanes) -> Array: ...

    def store(self, access: Access, lanes: Lanes, values: Array) -> None: ...

    def update(self, access: Access, lanes: Lanes, update: Update, operands: list[Array]) -> Array:
        """Apply an atomic, and return what each lane found."""


@dataclass(slots=True)
class Batch:
    """Where programs part ways, all take both ways, and only the `active` ones touch memory."""

    values: list[Any]
    grid: ProgramGrid
    ranks: Array
    memory: ProgramMemory
    active: Array | None = None

    def among_active(self, condition: Array) -> Array:
        return condition if self.active is None else condition & self.active


def along_programs(flags: Array, like: Array) -> Array:
    """One flag for each program, shaped to broadcast against `like`."""
    return flags.reshape((-1,) + (1,) * (like.ndim - 1))
