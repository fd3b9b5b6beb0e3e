"""Builds a CuPy kernel's source for the host, and launches it with CuPy's kinds of argument."""

import ctypes
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_int, c_void_p
from functools import partial
from typing import Any

from opgen.emulator import huge, journal
from opgen.emulator.cupy import arguments
from opgen.emulator.faults import UnavailableError
from opgen.emulator.limits import Sizes
from opgen.emulator.memory import ADDRESSED, Allocation
from opgen.emulator.sanitizer import symbols
from opgen.emulator.sanitizer.build import build
from opgen.emulator.sanitizer.library import Attempt, Grid, SanitizedLibrary
from opgen.emulator.sanitizer.overflow import probe
from opgen.emulator.sanitizer.records import Checking

_ANCHOR = "opgen_anchor"


class _Entry(ctypes.Structure):
    _fields_ = (
        ("thread", c_void_p),
        ("count", c_int),
        ("parameters", POINTER(arguments.KernelParameter)),
    )


class HostLibrary:
    """CUDA source that was built for the CPU. `kernels` are the names that can be launched."""

    def __init__(self, source: str, kernels: Sequence[str], options: Sequence[str]) -> None:
        self._kernels = list(kernels)
        try:
            path = build(source, kernels, options)
            self._library = SanitizedLibrary(path, partial(symbols.line_of_call, path, source))
        except OSError as error:
            raise UnavailableError(f"its host build does not load: {error}") from error
        variables = symbols.variables(path)
        self._anchor = next(v.offset for v in variables if v.name == _ANCHOR)
        self._variables = [v for v in variables if not v.is_opgens]

    def launch(self, kernel: str, sizes: Sizes, values: Sequence[Any]) -> None:
        entry = _Entry.in_dll(self._library.handle, f"opgen_entry_{self._kernels.index(kernel)}")
        given = arguments.pack(kernel, entry.parameters[: entry.count], values)
        passed = {a.memory: position for position, a in enumerate(given, 1) if a.memory}
        packed = (c_char_p * len(given))(*(argument.packed for argument in given))
        memory = [*passed, *ADDRESSED, *self.variables()]
        journal.launched(journal.JournalEntry(kernel, sizes.grid))
        grid = Grid(kernel, sizes, entry.thread, ctypes.addressof(packed), memory, passed)
        if not huge.is_active():
            self._library.conclude(self._library.attempt(grid))
            return

        def run_block(block: tuple[int, ...]) -> Attempt:
            attempt = self._library.attempt(grid, Checking.ONE_BLOCK, block)
            self._library.undo()
            return attempt

        # Each has only as many bytes as its parameter. With the widest first, all stay aligned.
        taken = (x.packed[: entry.parameters[at].size] for at, x in enumerate(given))
        ordered = sorted(taken, key=len, reverse=True)
        probe(run_block, b"".join(ordered), self._library.locate, None)

    def variables(self) -> Iterator[Allocation]:
        """The `__shared__`, `__device__` and `__constant__` variables."""
        library = self._library.start
        thread_local = self._library.address("opgen_anchor_address") - self._anchor
        for variable in self._variables:
            start = variable.offset + (thread_local if variable.is_thread_local else library)
            if variable.is_guard and variable.is_thread_local:
                ctypes.memset(start, 1, 1)  # A device runs no constructor on shared memory.
            yield variable.allocation(start, variable.is_thread_local and not variable.is_guard)
