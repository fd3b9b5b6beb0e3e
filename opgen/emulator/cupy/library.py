"""Builds a CuPy kernel's source for the host, and launches it with CuPy's kinds of argument."""

import ctypes
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_int, c_void_p
from functools import partial
from typing import Any

from opgen.emulator import journal
from opgen.emulator.cupy import arguments
from opgen.emulator.faults import UnavailableError
from opgen.emulator.limits import Sizes
from opgen.emulator.memory import ADDRESSED, Allocation
from opgen.emulator.sanitizer import symbols
from opgen.emulator.sanitizer.build import build
from opgen.emulator.sanitizer.library import Grid, SanitizedLibrary


class _Entry(ctypes.Structure):
    _fields_ = (
        ("thread", c_void_p),
        ("count", c_int),
        ("parameters", POINTER(arguments.Parameter)),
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

    def launch(self, kernel: str, sizes: Sizes, values: Sequence[Any]) -> None:
        entry = _Entry.in_dll(self._library.handle, f"opgen_entry_{self._kernels.index(kernel)}")
        given = arguments.pack(kernel, entry.parameters[: entry.count], values)
        passed = {a.memory: position for position, a in enumerate(given, 1) if a.memory}
        packed = (c_char_p * len(given))(*(argument.packed for argument in given))
        memory = [*passed, *ADDRESSED, *self.variables()]
        journal.launched(journal.Launch(kernel, sizes.grid))
        self._library.run(
            Grid(kernel, sizes, entry.thread, ctypes.addressof(packed), memory, passed)
        )

    def variables(self) -> Iterator[Allocation]:
        return self._library.variables()
