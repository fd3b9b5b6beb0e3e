"""Puts the sanitizer's record of a fault into words."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from opgen.emulator.faults import (
    FaultKind,
    KernelFault,
    NotCoveredError,
    SourceLine,
    Thread,
    UnavailableError,
)
from opgen.emulator.limits import Sizes
from opgen.emulator.memory import Allocation
from opgen.emulator.sanitizer.records import Abort, EventRecord, FaultRecord

# An address further than this from every array is not said to belong to one.
_NEAR_BYTES = 1 << 20
# One this close to an array has run off it, whatever its code was last used for.
_ADJACENT_BYTES = 64
# By `Action` in launch.h.
_READS = 0
_VERBS = (
    *("reads", "writes", "atomically updates", "waits at a block's barrier"),
    *("waits at a warp-wide call", "accesses"),
)


@dataclass
class FaultReport:
    """A fault, with its launch. `passed` gives the position of each array among the arguments."""

    fault: FaultRecord
    kernel: str
    sizes: Sizes
    memory: Sequence[Allocation]
    passed: Mapping[Allocation, int]
    locate: Callable[[int], SourceLine | None]

    def error(self) -> KernelFault | UnavailableError:
        fault, thread = self.fault, self._thread(self.fault.event)
        acts = f"{thread} {_VERBS[fault.event.action]}"
        at = f" at {thread.line}" if thread.line else ""
        match Abort(fault.kind):
            case Abort.OUT_OF_BOUNDS:
                is_read = fault.event.action == _READS
                kind = FaultKind.OUT_OF_BOUNDS_READ if is_read else FaultKind.OUT_OF_BOUNDS_WRITE
                return self._in_memory(kind, f"{acts} {self._outside()}", thread)
            case Abort.UNINITIALIZED:
                summary = f"{acts} {self._inside()}, which nothing has written"
                return self._in_memory(FaultKind.UNINITIALIZED_READ, summary, thread)
            case Abort.RACE:
                other = self._thread(fault.other)
                summary = f"{acts} {self._inside()} while {other} {_VERBS[fault.other.action]} it"
                summary += f", and {self._missing_order()}"
                return self._in_memory(FaultKind.RACE, summary, thread, other)
            case Abort.MISALIGNED:
                summary = f"{acts} {self._inside()} as a type aligned to {fault.size} bytes, at an "
                summary += f"address that is {fault.address % fault.size} past a multiple of that"
                return self._in_memory(FaultKind.MISALIGNED_ACCESS, summary, thread)
            case Abort.DIVERGENCE:
                other = self._thread(fault.other)
                is_same = fault.other.action == fault.event.action
                waits = "waits at another" if is_same else _VERBS[fault.other.action]
                summary = f"{acts} for {other}, which {waits}"
                return KernelFault(FaultKind.DIVERGENT_BARRIER, summary, [thread, other])
            case Abort.LANE_NOT_IN_MASK:
                summary = (
                    f"{thread} makes a warp-wide call whose mask {fault.size:#x} leaves it out"
                )
                return KernelFault(FaultKind.DIVERGENT_BARRIER, summary, [thread])
            case Abort.TRAP:
                summary = f"{thread} fails an assertion, or traps"
                return KernelFault(FaultKind.FAILED_ASSERTION, summary, [thread])
            case Abort.WIDE_SHIFT:
                return UnavailableError(
                    f"a shift{at} exceeds its type, and a device's result differs"
                )
            case Abort.WAITS_FOR_BLOCK:
                return UnavailableError(
                    f"a loop{at} waits for a later block, and blocks run in turn"
                )
            case Abort.NOT_COVERED:
                return NotCoveredError(ctypes.string_at(fault.address).decode(), thread.line)

    def _in_memory(self, kind: FaultKind, summary: str, *threads: Thread) -> KernelFault:
        if array := self._nearest:
            return KernelFault(kind, summary, threads, array.start, array.argument)
        return KernelFault(kind, summary, threads)

    def _thread(self, event: EventRecord) -> Thread:
        index, block = _index(event.rank, self.sizes.block), _index(event.block, self.sizes.grid)
        return Thread(index, block, self.locate(event.site))

    def _missing_order(self) -> str:
        if self.fault.event.block != self.fault.other.block:
            return "blocks run in any order"
        return "no barrier lies between them"

    @cached_property
    def _nearest(self) -> Allocation | None:
        """An access that jumps far from its own array may land nearer to another."""
        address, earlier = self.fault.address, self.fault.earlier
        nearest = min(self.memory, key=lambda allocation: allocation.distance(address))
        if nearest.distance(address) > _ADJACENT_BYTES:
            used = (each for each in self.memory if each.start <= earlier < each.end)
            nearest = next(used, nearest)
        return nearest if nearest.distance(address) < _NEAR_BYTES else None

    def _name(self, array: Allocation) -> str:
        if array.label:
            return array.label
        if array in self.passed:
            return f"argument {self.passed[array]} of {self.kernel}"
        return "a temporary array"

    def _inside(self, address: int | None = None) -> str:
        array = self._nearest
        assert array
        index = ((address or self.fault.address) - array.start) // array.itemsize
        return f"{_unit(array)} {index} of {self._name(array)}"

    def _outside(self) -> str:
        array, address = self._nearest, self.fault.address
        if array is None:
            return "through a null pointer" if address < _NEAR_BYTES else "far outside every array"
        # A wide access may begin inside the array, and then its first part outside is named.
        first = address if address < array.start else max(address, array.end)
        count = array.size // array.itemsize
        return f"{self._inside(first)}, which has {count} {_unit(array)}{'' if count == 1 else 's'}"


def _unit(array: Allocation) -> str:
    return "element" if array.itemsize > 1 else "byte"


def _index(rank: int, sizes: Sequence[int]) -> tuple[int, ...]:
    """The x, y and z of a rank, without the dimensions that the launch does not use."""
    x, y, z = sizes
    if z > 1:
        return rank % x, rank // x % y, rank // x // y
    return (rank % x, rank // x % y) if y > 1 else (rank % x,)
