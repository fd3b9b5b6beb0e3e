"""Runs the launches of a loaded extension under the sanitizer, and journals them."""

import bisect
import ctypes
import math
import threading
from collections import defaultdict
from ctypes import c_char_p, c_int, c_size_t, c_uint
from dataclasses import replace

from opgen.emulator import huge, journal
from opgen.emulator.extension.build import Build
from opgen.emulator.extension.compiling import SHARED_SECTION
from opgen.emulator.extension.lines import Lines, launching_line
from opgen.emulator.extension.reach import LaunchMemory, words_of
from opgen.emulator.faults import FaultKind, KernelFault, LaunchError, NotCoveredError, SourceLine
from opgen.emulator.limits import Limits, Sizes
from opgen.emulator.memory import Allocation
from opgen.emulator.sanitizer import symbols
from opgen.emulator.sanitizer.library import Attempt, Grid, SanitizedLibrary
from opgen.emulator.sanitizer.overflow import probe, truncated_count
from opgen.emulator.sanitizer.records import Abort, Checking
from opgen.emulator.torch_device import library

# The shadow that finds races takes some 30 bytes for each byte of a float that is used.
_MOST_SHADOWED_BYTES = 32 << 20
_ATTRIBUTE = "cudaFuncAttributeMaxDynamicSharedMemorySize"
_GUARD = "guard variable for "


class LaunchRequest(ctypes.Structure):
    """`Request` in runtime.cpp. `body` is the address of the kernel's closure."""

    _fields_ = (
        *(("kernel", c_char_p), ("thread", c_size_t), ("body", c_size_t), ("body_size", c_size_t)),
        *(("dynamic_shared", c_size_t), ("stream", c_size_t)),
        *(("grid", c_uint * 3), ("block", c_uint * 3)),
        *(("most_threads", c_int), ("allowed_shared", c_int)),
    )


class ExtensionLauncher:
    """Each method journals a fault and raises it. While a journal is open, a launch goes on past
    a race or a read of unwritten memory, as it would on a GPU."""

    def __init__(self, build: Build) -> None:
        self._build, self._lines = build, Lines(build.library, set(build.inputs))
        self.library = SanitizedLibrary(build.library, self._lines.at)
        self._variables = self._read_variables()
        # A library has thousands of variables, so a kernel is given those it has been seen to use.
        self._used: dict[int, list[Allocation]] = defaultdict(list)
        self._lock = threading.Lock()

    def calling_line(self) -> SourceLine | None:
        return self._lines.calling_line(self.library.start)

    def launch(self, request: LaunchRequest) -> None:
        kernel, body = request.kernel.decode(), ctypes.string_at(request.body, request.body_size)
        memory = LaunchMemory(words_of(body).tolist())
        line = launching_line(self.calling_line(), kernel) if journal.is_open() else None
        arguments = c_size_t(request.body)
        try:
            sizes = _sizes(kernel, request)
            _journal_launch(kernel, sizes.grid, request.stream, line, memory)
            grid = Grid(kernel, sizes, request.thread, ctypes.addressof(arguments), ())
            with self._lock:
                if huge.is_active():
                    self._probe(grid, body, memory, line)
                else:
                    self._run(grid, memory)
        except LaunchError as error:
            line = line or launching_line(self.calling_line(), kernel)
            cause = truncated_count(kernel, body, False, line) if huge.is_active() else None
            raise journal.record(cause or LaunchError(error.summary, line)) from None

    def use_memory(self, call: str, start: int, size: int, writes: bool, stream: int) -> None:
        """Check a copy or a fill. It may use host memory, of which nothing is known."""
        if huge.is_active() and size > huge.LARGE:
            raise journal.record(NotCoveredError(f"{call} on a huge tensor", self.calling_line()))
        memory = LaunchMemory([start])
        if not memory.allocations:
            return
        line, end = self.calling_line(), start + size
        array = max(memory.allocations, key=lambda each: each.end)
        if end > array.end:
            kind = FaultKind.OUT_OF_BOUNDS_WRITE if writes else FaultKind.OUT_OF_BOUNDS_READ
            summary = f"{call} {'writes' if writes else 'reads'} {end - array.end} bytes "
            summary += f"past the end of {array.label or 'a temporary array'}"
            raise journal.record(KernelFault(kind, summary, (), array.start, line=line))
        # A copy finds the device by its pointers.
        _journal_launch(call, (1, 1, 1), stream, line, LaunchMemory([]))
        if writes:
            journal.stored(journal.Store(start, end - 1, call, line))

    def _run(self, grid: Grid, memory: LaunchMemory) -> None:
        is_small = sum(each.size for each in memory.allocations) <= _MOST_SHADOWED_BYTES
        threads = math.prod((*grid.sizes.grid, *grid.sizes.block))
        has_shadow = is_small or threads <= _MOST_SHADOWED_BYTES >> 10
        attempt = self._attempt(grid, memory, Checking.ALL if has_shadow else Checking.BOUNDS_ONLY)
        if attempt.fault.kind in (Abort.RACE, Abort.UNINITIALIZED) and journal.is_open():
            journal.record(self.library.error_of(attempt))
            self.library.undo()
            attempt = self._attempt(grid, memory, Checking.BOUNDS_ONLY)
        self.library.conclude(attempt)

    def _probe(
        self, grid: Grid, body: bytes, memory: LaunchMemory, line: SourceLine | None
    ) -> None:
        def run_block(block: tuple[int, ...]) -> Attempt:
            attempt = self._attempt(grid, memory, Checking.ONE_BLOCK, block)
            self.library.undo()
            return attempt

        probe(run_block, body, self._lines.at, line)

    def _attempt(
        self, grid: Grid, memory: LaunchMemory, checks: Checking, only_block: tuple[int, ...] = ()
    ) -> Attempt:
        """It starts again whenever the kernel turns out to need more memory that is its to use."""
        used = self._used[grid.thread]
        while True:
            whole = replace(grid, memory=[*memory.allocations, *used])
            attempt = self.library.attempt(whole, checks, only_block)
            if attempt.fault.kind != Abort.OUT_OF_BOUNDS:
                return attempt
            variable = self._variable_at(attempt.fault.address)
            if variable and variable not in used:
                used.append(variable)
            elif not memory.widen(attempt.fault.address, used):
                # The variable that it missed may be one that it had yet to use.
                return replace(attempt, memory=[*attempt.memory, *self._variables])
            self.library.undo()

    def _variable_at(self, address: int) -> Allocation | None:
        after = bisect.bisect(self._variables, address, key=lambda each: each.start)
        is_inside = after and address < self._variables[after - 1].end
        return self._variables[after - 1] if is_inside else None

    def _read_variables(self) -> list[Allocation]:
        variables = symbols.variables(self._build.library)
        shared = {each.name for each in variables if each.section.startswith(SHARED_SECTION)}
        found = []
        for each in variables:
            start = self.library.start + each.offset
            if each.is_guard and each.name.removeprefix(_GUARD) in shared:
                ctypes.memset(start, 1, 1)  # A device runs no constructor on shared memory.
            if each.name in shared or (each.section in (".data", ".bss") and not each.is_opgens):
                found.append(each.allocation(start, each.name in shared))
        return sorted(found, key=lambda each: each.start)


def _sizes(kernel: str, request: LaunchRequest) -> Sizes:
    grid, block = tuple(request.grid), tuple(request.block)
    for what, sizes in ("grid", grid), ("block", block):
        if 0 in sizes:
            raise LaunchError(f"{kernel} is launched with a {what} of {sizes}, which is empty")
    allowed = request.allowed_shared if request.allowed_shared >= 0 else None
    limits = Limits(request.most_threads or None, allowed, _ATTRIBUTE)
    return limits.checked(kernel, grid, block, request.dynamic_shared)


def _journal_launch(
    name: str, grid: tuple[int, ...], stream: int, line: SourceLine | None, memory: LaunchMemory
) -> None:
    device = library.current_device()
    launch = journal.JournalEntry(name, grid, device, stream, line)
    journal.launched(launch, library.current_stream(device), memory.devices)
