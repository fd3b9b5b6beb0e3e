"""Decides whether what a launch stored depends on the unwritten memory that it read.

Kernels often load such memory and mask it later. So the launch is made again with other values
there, and only a difference counts.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from opgen.emulator import journal
from opgen.emulator.faults import FaultKind, KernelFault
from opgen.emulator.triton.buffers import Reach, Storage
from opgen.emulator.triton.memory import UnwrittenRead
from opgen.emulator.triton.numbers import bits, unsigned_dtype
from opgen.emulator.triton.taint import Taint
from opgen.runtime.arrays import Array

# Zero, and NaN or -1. The fill is a large number, which a sum absorbs as NaN does.
_OTHER_FILLS = (0x00, 0xFF)


def taints(
    kernel: str, reads: Sequence[UnwrittenRead], reach: Reach, rerun: Callable[[], None]
) -> Iterator[Taint]:
    """What an op's caller left unwritten is not the op's fault, so its arguments are left out."""
    reads = [read for read in reads if read.taint or not journal.tensor_at(read.address)]
    if not reads:
        return
    causes = defaultdict(list)
    for read in reads:
        causes[read.taint.fault if read.taint else read.access].append(read)
    trial = _Trial(reach, rerun)
    if len(causes) > 1 and not trial.differences(reads):
        return
    for group in causes.values():
        fault = _fault(kernel, group[0])
        for storage, offsets in trial.differences(group).items():
            # Zeros that came from unwritten memory cannot be told from those that replace them.
            if (contents := storage.bytes[offsets]).any():
                yield Taint(fault, storage.start, offsets, contents)


def _fault(kernel: str, read: UnwrittenRead) -> KernelFault:
    if read.taint:
        return read.taint.fault
    summary = f"{read.thread} of {kernel} reads {read.buffer.inside(read.address)}, "
    summary += "which nothing has written"
    return KernelFault(FaultKind.UNINITIALIZED_READ, summary, [read.thread])


class _Trial:
    """Repeats a launch that has just ended, and leaves memory as that one left it."""

    def __init__(self, reach: Reach, rerun: Callable[[], None]) -> None:
        self._rerun, self._reach = rerun, reach
        written = (each for each in reach.storages.values() if each.original is not None)
        self._ends = {storage: storage.bytes.copy() for storage in written}

    def differences(self, reads: Sequence[UnwrittenRead]) -> dict[Storage, Array]:
        """For each allocation, the bytes of the elements that follow what `reads` find."""
        for fill in _OTHER_FILLS:
            if found := self._differences_with(fill, reads):
                return found
        return {}

    def _differences_with(self, fill: int, reads: Sequence[UnwrittenRead]) -> dict[Storage, Array]:
        for storage in self._ends:
            storage.bytes[...] = storage.original
        cells = [(x.buffer.storage.view(unsigned_dtype(x.access.dtype)), x.indices) for x in reads]
        held = [memory[indices] for memory, indices in cells]
        for memory, indices in cells:
            memory[indices] = int.from_bytes([fill] * memory.itemsize)
        try:
            self._rerun()
            return {
                storage: self._whole_elements(storage, differs)
                for storage, end in self._ends.items()
                if (differs := _followers(storage, end, fill, reads)).any()
            }
        finally:
            for (memory, indices), values in zip(cells, held, strict=True):
                memory[indices] = values
            for storage in self._reach.storages.values():
                if storage.original is not None:
                    storage.bytes[...] = self._ends.get(storage, storage.original)

    def _whole_elements(self, storage: Storage, flags: Array) -> Array:
        passed = self._reach.passed.values()
        width = min((each.itemsize for each in passed if each.storage is storage), default=1)
        elements = np.flatnonzero(storage.typed(flags, np.dtype(f"u{width}")))
        return (elements[:, None] * width + np.arange(width)).ravel()


def _followers(storage: Storage, end: Array, fill: int, reads: Sequence[UnwrittenRead]) -> Array:
    """A cell that only holds the other fill, since the launch left it alone, has not followed."""
    assert storage.original is not None
    differs: Array = storage.bytes != end
    for read in reads:
        if read.buffer.storage is storage:
            dtype = unsigned_dtype(read.access.dtype)
            now, then, before = (
                bits(storage.typed(each, dtype))[read.indices]
                for each in (storage.bytes, end, storage.original)
            )
            is_left = (now == int.from_bytes([fill] * dtype.itemsize)) & (then == before)
            storage.typed(differs.view(np.uint8), dtype)[read.indices[is_left]] = 0
    return differs
