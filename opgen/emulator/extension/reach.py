"""The memory that an extension's kernel may use: its tensors, and what they point to."""

import ctypes
from collections.abc import Iterable

import numpy as np

from opgen.emulator import journal
from opgen.emulator.memory import Allocation
from opgen.emulator.torch_device import library

_LARGEST_TABLE = 1 << 26


class LaunchMemory:
    """A launch has only pointers. One that points into an argument of the op reaches no further
    than that argument, and any other reaches all of its block."""

    def __init__(self, pointers: Iterable[int]) -> None:
        self.allocations: list[Allocation] = []
        self.devices: set[int] = set()
        self._arguments = [
            _extent(tensor)
            for tensor in journal.named_tensors()
            if 0 not in tensor.shape and library.block_at(tensor.address)
        ]
        for pointer in pointers:
            self._add(pointer)

    def widen(self, address: int, variables: Iterable[Allocation]) -> bool:
        """Take in the block at `address` if a table of pointers leads there. Returns if one did."""
        if not (block := library.block_at(address)):
            return False
        count = len(self.allocations)
        for table in (*self.allocations, *variables):
            if table.size <= _LARGEST_TABLE:
                start = table.start + -table.start % 8
                words = words_of(ctypes.string_at(start, max(table.end - start, 0)))
                for word in np.unique(words[words - np.uint64(block.start) < block.size]):
                    self._add(int(word))
        # A kernel may also be given the distance from one argument to another.
        if any(not each.distance(address) for each in self._arguments):
            self._add(address)
        return len(self.allocations) > count

    def _add(self, pointer: int) -> None:
        if not (block := library.block_at(pointer)):
            return
        if block.device != library.PINNED:
            self.devices.add(block.device)
        found = [each for each in self._arguments if each.start <= pointer <= each.end]
        for allocation in found or [Allocation(block.start, block.size)]:
            place = allocation.start, allocation.size
            if all((each.start, each.size) != place for each in self.allocations):
                self.allocations.append(allocation)


def words_of(content: bytes) -> np.ndarray:
    return np.frombuffer(content, np.uint64, len(content) // 8)


def _extent(tensor: journal.NamedTensor) -> Allocation:
    last = sum(step * (size - 1) for step, size in zip(tensor.strides, tensor.shape, strict=True))
    size = (last + 1) * tensor.itemsize
    return Allocation(tensor.address, size, f"`{tensor.name}`", tensor.itemsize, tensor.name)
