"""Loads a kernel's host library, and launches it under the sanitizer that is linked into it."""

import ctypes
import threading
from collections.abc import Iterable, Iterator, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p
from dataclasses import replace
from functools import partial
from typing import Any

from opgen.emulator import journal
from opgen.emulator.cupy import arguments
from opgen.emulator.faults import UnavailableError
from opgen.emulator.limits import Sizes
from opgen.emulator.memory import ADDRESSED, Allocation, address_of
from opgen.emulator.sanitizer import symbols
from opgen.emulator.sanitizer.build import build
from opgen.emulator.sanitizer.report import Fault, Report

# The sanitizer's state is global to its library.
_LOCK = threading.Lock()
_ANCHOR = "opgen_anchor"
# As floats these are zero, NaN, and huge numbers of both signs.
_GARBAGE, _NO_GARBAGE = (0x00, 0xFF, 0x7B, 0xFB), -1


class _Entry(ctypes.Structure):
    _fields_ = (
        ("thread", c_void_p),
        ("count", c_int),
        ("parameters", POINTER(arguments.Parameter)),
    )


class _Region(ctypes.Structure):
    _fields_ = (
        *(("start", c_size_t), ("size", c_size_t), ("unwritten", c_void_p)),
        *(("is_shared", c_bool), ("was_used", c_bool)),
    )


class _Launch(ctypes.Structure):
    _fields_ = (
        *(("thread", c_void_p), ("grid", c_uint * 3), ("block", c_uint * 3)),
        *(("arguments", POINTER(c_char_p)), ("regions", POINTER(_Region)), ("count", c_size_t)),
        ("garbage", c_int),
    )


class HostLibrary:
    """CUDA source that was built for the CPU. `kernels` are the names that can be launched."""

    def __init__(self, source: str, kernels: Sequence[str], options: Sequence[str]) -> None:
        self._source, self._kernels = source, list(kernels)
        try:
            self._path = build(source, kernels, options)
            self._library = ctypes.CDLL(str(self._path))
        except OSError as error:
            raise UnavailableError(f"its host build does not load: {error}") from error
        variables = symbols.variables(self._path)
        self._anchor = next(v.offset for v in variables if v.name == _ANCHOR)
        self._variables = [v for v in variables if not v.name.startswith("opgen_")]

    def launch(self, kernel: str, sizes: Sizes, values: Sequence[Any]) -> None:
        entry = _Entry.in_dll(self._library, f"opgen_entry_{self._kernels.index(kernel)}")
        given = arguments.pack(kernel, entry.parameters[: entry.count], values)
        passed = {a.memory: position for position, a in enumerate(given, 1) if a.memory}
        start, size = self._address("opgen_dynamic_shared"), sizes.dynamic_shared
        dynamic = Allocation(start, size, "dynamic shared memory", is_shared=True)
        memory = list(dict.fromkeys([*passed, *ADDRESSED, *self.variables(), dynamic]))
        merged = list(_disjoint(memory))
        regions = (_Region * len(merged))(*map(_region, merged))
        packed = (c_char_p * len(given))(*(argument.packed for argument in given))
        launch = _Launch(entry.thread, sizes.grid, sizes.block, packed, regions, len(regions))
        journal.launched(journal.Launch(kernel, sizes.grid))
        with _LOCK:
            before = _contents(regions)
            fault = self._run(launch, _NO_GARBAGE)
            if fault.is_uninitialized_read and self._drops_garbage(launch, before):
                fault = Fault()
        # Other kernels' variables are in the library too, so only those that were used count.
        used = (r.size for r in regions if r.is_shared and r.was_used and r.start != dynamic.start)
        sizes.check_shared(kernel, sum(used))
        if fault.kind:
            locate = partial(symbols.line_of_call, self._path, self._source)
            raise journal.record(Report(fault, kernel, sizes, memory, passed, locate).error())

    def _run(self, launch: _Launch, garbage: int) -> Fault:
        fault, launch.garbage = Fault(), garbage
        self._library.opgen_launch(ctypes.byref(launch), ctypes.byref(fault))
        return fault

    def _drops_garbage(self, launch: _Launch, before: dict[int, bytes]) -> bool:
        """Whether the outcome is the same whatever unwritten shared memory holds.

        Threads past the end of a tile often compute with it, and store nothing.
        """
        outcomes = set()
        for garbage in _GARBAGE:
            for address, content in before.items():
                if ctypes.string_at(address, len(content)) != content:  # It may be read-only.
                    ctypes.memmove(address, content, len(content))
            if self._run(launch, garbage).kind:
                return False
            outcomes.add(tuple(_contents(launch.regions[: launch.count]).values()))
            if len(outcomes) > 1:
                return False
        return True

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
        call = getattr(self._library, function)
        call.restype = c_void_p
        return int(call())


def _disjoint(memory: Iterable[Allocation]) -> Iterator[Allocation]:
    """The allocations by address, with those that overlap merged to share their shadow."""
    current, *rest = sorted((a for a in memory if a.size), key=lambda a: a.start)
    for allocation in rest:
        if allocation.start < current.end:
            size = max(current.end, allocation.end) - current.start
            current = replace(current, size=size, unwritten=None)
        else:
            yield current
            current = allocation
    yield current


def _contents(regions: Iterable[_Region]) -> dict[int, bytes]:
    """All that a launch can leave behind, by address: global memory, and what is unwritten."""
    return {
        address: ctypes.string_at(address, region.size)
        for region in regions
        if not region.is_shared
        for address in filter(None, (region.start, region.unwritten))
    }


def _region(allocation: Allocation) -> _Region:
    flags = allocation.unwritten_flags()
    unwritten = None if flags is None else address_of(flags)
    return _Region(allocation.start, allocation.size, unwritten, allocation.is_shared)
