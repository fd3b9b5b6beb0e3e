"""CUDA source with its kernels, launched on a device through CuPy or on the host."""

from __future__ import annotations

import hashlib
import math
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from opgen.emulator.faults import UnavailableError
from opgen.runtime.arrays import import_cupy
from opgen.runtime.cuda.origin import Origin as Origin
from opgen.runtime.cuda.toolchain import (
    CompileError,
    compile_ptx,
    may_read_own_headers,
    nvrtc_options,
)

if TYPE_CHECKING:
    from opgen.emulator.cupy.library import HostLibrary

# Set while a CuPy kernel is being run over NumPy arrays. Only such a run loads the emulator.
ON_HOST = ContextVar("opgen_on_host", default=False)
DEFAULT_SHARED_BYTES = 48 << 10

# A kernel in PTX: its name, its parameters, and the directives before its body.
_ENTRY = re.compile(r"\.entry (\w+)\([^)]*\)([^{]*)")
_LAUNCH_BOUND = re.compile(r"\.maxntid ([\d, ]+)")


class Program:
    """One translation unit, and the kernels in it that can be launched.

    `names` are those declared `extern "C"`. `expressions` name others, as `scale<float>` does.
    """

    def __init__(
        self,
        source: str,
        names: Sequence[str],
        options: Sequence[str] = (),
        expressions: Sequence[str] = (),
    ) -> None:
        self.source, self.names, self.options = source, tuple(names), tuple(options)
        self.expressions = tuple(expressions)
        self._on_device: dict[str, Any] = {}
        self._rejection: Exception | None = None

    def ptx(self) -> str:
        """The PTX that NVRTC makes of the source.

        Raises CompileError if the source is at fault, and UnavailableError with no NVRTC.
        """
        ptx = compile_ptx(self.source, self.options, self.expressions)
        for name in self.names:
            if f".entry {name}(" not in ptx:
                message = f'error: the source has no `extern "C" __global__` function `{name}`'
                options = nvrtc_options(self.options)
                raise CompileError(message, self.source, options, name, self.expressions)
        return ptx

    @cached_property
    def entries(self) -> dict[str, int | None]:
        """Each kernel's symbol, and its `__launch_bounds__`. Without NVRTC, none is known."""
        with suppress(UnavailableError):
            bounds = {name: _LAUNCH_BOUND.search(rest) for name, rest in _ENTRY.findall(self.ptx())}
            return {n: b and math.prod(map(int, b[1].split(","))) for n, b in bounds.items()}
        return {}

    def launch(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        args: Any,
        shared_mem: int = 0,
        max_shared_mem: int | None = None,
    ) -> None:
        """Launch with CuPy's arrays, or with those of its stand-in during a host run."""
        # Not decided by the arguments, which may hold their addresses in a table.
        launch = self.launch_on_host if ON_HOST.get() else self.launch_on_device
        launch(name, grid, block, args, shared_mem, max_shared_mem)

    def launch_on_device(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        args: Any,
        shared_mem: int = 0,
        max_shared_mem: int | None = None,
    ) -> None:
        """Launch on CuPy's current stream."""
        if name not in self._on_device:
            standard = () if any("std=" in o for o in self.options) else ("--std=c++17",)
            options = (*standard, *self.options)
            self._on_device[name] = import_cupy().RawKernel(self._source_for_cupy, name, options)
        kernel = self._on_device[name]
        if max_shared_mem is not None:
            kernel.max_dynamic_shared_size_bytes = max_shared_mem
        kernel(tuple(grid), tuple(block), tuple(args), shared_mem=shared_mem)

    @cached_property
    def _source_for_cupy(self) -> str:
        """CuPy's cache on disk does not look at headers, so the source must change with them."""
        if not may_read_own_headers(self.source, self.options):
            return self.source
        try:
            version = hashlib.sha256(self.ptx().encode()).hexdigest()
        except (UnavailableError, CompileError):  # CuPy, which knows the device, may compile it.
            version = os.urandom(16).hex()
        return f"{self.source}\n// {version}\n"

    def launch_on_host(
        self,
        name: str,
        grid: Sequence[int],
        block: Sequence[int],
        args: Any,
        shared_mem: int = 0,
        max_shared_mem: int | None = None,
    ) -> None:
        """Run the kernel on the CPU, under the sanitizer.

        Raises KernelFault for a fault, and UnavailableError if the host has no verdict.
        """
        from opgen.emulator.limits import Limits

        library, limits = self.host_library(), Limits(self.entries.get(name), max_shared_mem)
        library.launch(name, limits.checked(name, grid, block, shared_mem), args)

    def host_library(self) -> HostLibrary:
        """The source built for the CPU.

        Raises CompileError if the source is at fault, and UnavailableError if the host is.
        """
        if self._rejection is None:
            try:
                return self._library
            except (CompileError, UnavailableError) as error:
                self._rejection = error
        raise self._rejection.with_traceback(None)

    @cached_property
    def _library(self) -> HostLibrary:
        from opgen.emulator.cupy.library import HostLibrary

        # Each compiler accepts things that the other does not, and NVRTC has the last word.
        _ = self.entries
        return HostLibrary(self.source, [*self.names, *self.expressions], self.options)


class RawKernel:
    """`cupy.RawKernel`, except that it needs no CuPy to define, and can be run on the host.

    As there, an array is passed as the address of its first element, whatever its strides, and a
    kernel that needs over 48 KiB of shared memory sets `max_dynamic_shared_size_bytes`.
    """

    def __init__(self, code: str, name: str, options: Sequence[str] = ()) -> None:
        self.code, self.name, self.options = code, name, tuple(options)
        self._origin = Origin()
        self._max_shared_mem: int | None = None

    @cached_property
    def program(self) -> Program:
        return shared_program(self._origin.marked(self.code), (self.name,), self.options)

    @property
    def max_dynamic_shared_size_bytes(self) -> int:
        return DEFAULT_SHARED_BYTES if self._max_shared_mem is None else self._max_shared_mem

    @max_dynamic_shared_size_bytes.setter
    def max_dynamic_shared_size_bytes(self, size: int) -> None:
        self._max_shared_mem = size

    def __call__(
        self, grid: Sequence[int], block: Sequence[int], args: Sequence[Any], *, shared_mem: int = 0
    ) -> None:
        self.program.launch(self.name, grid, block, args, shared_mem, self._max_shared_mem)


@lru_cache(maxsize=256)
def shared_program(
    source: str, names: tuple[str, ...], options: tuple[str, ...], expressions: tuple[str, ...] = ()
) -> Program:
    """A cached `Program`, since a function may define the same kernel anew on each call."""
    return Program(source, names, options, expressions)
