"""A loaded library that has the sanitizer linked into it, and launches under that sanitizer."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opgen.emulator import journal
from opgen.emulator.faults import KernelFault, SourceLine, UnavailableError
from opgen.emulator.limits import Sizes
from opgen.emulator.memory import Allocation, address_of
from opgen.emulator.sanitizer.records import (
    MAX_TOUCHES,
    Checking,
    FaultRecord,
    LaunchRecord,
    RegionRecord,
    TouchRecord,
)
from opgen.emulator.sanitizer.report import FaultReport

# The sanitizer's state is global to its library.
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Grid:
    """The threads of one launch. Each calls `thread`, which finds its values at `arguments`.

    `memory` is what they may use. `passed` gives the position of each array among the arguments.
    """

    kernel: str
    sizes: Sizes
    thread: int
    arguments: int
    memory: Sequence[Allocation]
    passed: Mapping[Allocation, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Attempt:
    """What a run of a grid came to. `memory` includes the dynamic shared memory."""

    grid: Grid
    memory: Sequence[Allocation]
    launch: LaunchRecord
    fault: FaultRecord


class SanitizedLibrary:
    """`locate` gives the line of source that an offset into the library returns to."""

    def __init__(self, path: Path, locate: Callable[[int], SourceLine | None]) -> None:
        self.handle, self.locate = ctypes.CDLL(str(path)), locate
        self.start = self.address("opgen_library_address")

    def attempt(
        self, grid: Grid, checks: Checking = Checking.ALL, only_block: Sequence[int] = ()
    ) -> Attempt:
        """Run the grid until it ends or has a fault. Nothing is journalled yet."""
        start, size = self.address("opgen_dynamic_shared"), grid.sizes.dynamic_shared
        dynamic = Allocation(start, size, "dynamic shared memory", is_shared=True)
        memory = list(dict.fromkeys([*grid.memory, dynamic]))
        merged = list(_disjoint(memory))
        regions = (RegionRecord * len(merged))(*map(_region, merged))
        sizes, fault = grid.sizes, FaultRecord()
        launch = LaunchRecord(
            grid.thread, sizes.grid, sizes.block, grid.arguments, regions, len(regions), checks
        )
        if checks is Checking.ONE_BLOCK:
            launch.only_block, launch.touches = tuple(only_block), (TouchRecord * MAX_TOUCHES)()
        with _LOCK:
            self.handle.opgen_launch(ctypes.byref(launch), ctypes.byref(fault))
        return Attempt(grid, memory, launch, fault)

    def undo(self) -> None:
        """Put back what the last attempt wrote."""
        self.handle.opgen_undo()

    def error_of(self, attempt: Attempt) -> KernelFault | UnavailableError:
        grid = attempt.grid
        place = grid.kernel, grid.sizes, attempt.memory, grid.passed
        return FaultReport(attempt.fault, *place, self.locate).error()

    def conclude(self, attempt: Attempt) -> None:
        """Journal the stores. A fault is journalled and raised."""
        kernel, launch = attempt.grid.kernel, attempt.launch
        for region in launch.regions[: launch.region_count] if journal.is_open() else ():
            if region.store_site:
                line = self.locate(region.store_site)
                journal.stored(journal.Store(region.first_store, region.last_store, kernel, line))
        # Other kernels' variables are in the library too, so only those that were used count.
        attempt.grid.sizes.check_shared(kernel, launch.shared_bytes_used)
        if attempt.fault.kind:
            raise journal.record(self.error_of(attempt))

    def address(self, function: str) -> int:
        call = getattr(self.handle, function)
        call.restype = ctypes.c_void_p
        return int(call())


def _disjoint(memory: Iterable[Allocation]) -> Iterator[Allocation]:
    """The allocations by address, with those that overlap merged to share their shadow."""
    current = None
    for allocation in sorted((a for a in memory if a.size), key=lambda a: a.start):
        if current and allocation.start < current.end:
            size = max(current.end, allocation.end) - current.start
            current = replace(current, size=size, unwritten=None)
        else:
            if current:
                yield current
            current = allocation
    if current:
        yield current


def _region(allocation: Allocation) -> RegionRecord:
    flags = allocation.unwritten_flags()
    unwritten = None if flags is None else address_of(flags)
    return RegionRecord(allocation.start, allocation.size, unwritten, allocation.is_shared)
