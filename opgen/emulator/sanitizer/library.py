"""A loaded library that has the sanitizer linked into it, and launches under that sanitizer."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opgen.emulator import journal
from opgen.emulator.faults import SourceLine
from opgen.emulator.limits import Sizes
from opgen.emulator.memory import Allocation, address_of
from opgen.emulator.sanitizer import symbols
from opgen.emulator.sanitizer.records import Checks, FaultRecord, LaunchRecord, RegionRecord
from opgen.emulator.sanitizer.report import Report

# The sanitizer's state is global to its library.
_LOCK = threading.Lock()
_ANCHOR = "opgen_anchor"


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


class SanitizedLibrary:
    """`locate` gives the line of source that an offset into the library returns to."""

    def __init__(self, path: Path, locate: Callable[[int], SourceLine | None]) -> None:
        self.handle, self.locate = ctypes.CDLL(str(path)), locate
        variables = symbols.variables(path)
        self._anchor = next(v.offset for v in variables if v.name == _ANCHOR)
        self._variables = [v for v in variables if not v.name.startswith("opgen_")]

    def run(self, grid: Grid, checks: Checks = Checks.ALL) -> None:
        """Run every block and journal the stores. A fault is journalled and raised."""
        start, size = self._address("opgen_dynamic_shared"), grid.sizes.dynamic_shared
        dynamic = Allocation(start, size, "dynamic shared memory", is_shared=True)
        memory = list(dict.fromkeys([*grid.memory, dynamic]))
        merged = list(_disjoint(memory))
        regions = (RegionRecord * len(merged))(*map(_region, merged))
        sizes, fault = grid.sizes, FaultRecord()
        launch = LaunchRecord(
            grid.thread, sizes.grid, sizes.block, grid.arguments, regions, len(regions), checks
        )
        with _LOCK:
            self.handle.opgen_launch(ctypes.byref(launch), ctypes.byref(fault))
        for region in regions:
            if region.store_site and journal.is_open():
                line = self.locate(region.store_site)
                store = journal.Store(region.first_store, region.last_store, grid.kernel, line)
                journal.stored(store)
        # Other kernels' variables are in the library too, so only those that were used count.
        sizes.check_shared(grid.kernel, launch.shared_bytes_used)
        if fault.kind:
            report = Report(fault, grid.kernel, sizes, memory, grid.passed, self.locate)
            raise journal.record(report.error())

    def variables(self) -> Iterator[Allocation]:
        """The `__shared__`, `__device__` and `__constant__` variables."""
        library = self._address("opgen_library_address")
        thread_local = self._address("opgen_anchor_address") - self._anchor
        for variable in self._variables:
            start = variable.offset + (thread_local if variable.is_thread_local else library)
            if variable.is_guard and variable.is_thread_local:
                ctypes.memset(start, 1, 1)  # A device runs no constructor on shared memory.
            is_shared = variable.is_thread_local and not variable.is_guard
            name = variable.name.rpartition("::")[2]
            label = f"shared `{name}`" if is_shared else f"`{name}`"
            yield Allocation(start, variable.size, label, is_shared=is_shared, owner=variable.name)

    def _address(self, function: str) -> int:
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
