"""Stored values that came from unwritten memory. They are a fault only if they reach a result."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from opgen.emulator.faults import KernelFault
from opgen.emulator.journal import NamedTensor
from opgen.emulator.torch_device import library
from opgen.emulator.triton.buffers import Storage
from opgen.runtime.arrays import Array

# So many of its bytes are looked for in a tensor.
_SAMPLES = 64


@dataclass(frozen=True, eq=False)
class Taint:
    """The bytes at `offsets` of the allocation at `start`, and what a launch left in them."""

    fault: KernelFault
    start: int
    offsets: Array
    contents: Array

    def is_intact(self) -> bool:
        """No hook sees torch's own ops write, so a change to any byte lifts the taint."""
        block = library.block_at(self.start + int(self.offsets[-1]))
        if block is None or block.start != self.start:
            return False
        return np.array_equal(Storage(block.start, block.size).bytes[self.offsets], self.contents)

    def reaches(self, tensors: Iterable[NamedTensor]) -> bool:
        addresses = (self.start + self.offsets[:: len(self.offsets) // _SAMPLES + 1]).tolist()
        return any(x.holds(address) for x in tensors for address in addresses) and self.is_intact()
