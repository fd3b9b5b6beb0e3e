"""CUDA source with its kernels, launched on a device through CuPy or on the host."""

import ctypes
import inspect
import linecache
import math
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from opgen.runtime.arrays import address, import_cupy
from opgen.runtime.cuda.toolchain import (
    CompileError,
    UnavailableError,
    compile_for_host,
    compile_ptx,
)

_MAX_THREADS = 1024
_MAX_GRID = (2**31 - 1, 65535, 65535)
_MAX_PARAMETER_BYTES = 4096
_MAX_SHARED_BYTES = 256 << 10
_BARRIER = re.compile(r"\b__(syncthreads|syncwarp|shfl\w*)\b")
_DYNAMIC_SHARED = re.compile(
    r"\bextern\s+__shared__\s+(?:__align__\(.*?\))?([^;]*?)(\w+)\s*\[\s*\]"
)

# Set while a CuPy kernel is being run over NumPy arrays.
ON_HOST = ContextVar("opgen_on_host", default=False)
# The host's threadIdx and shared memory are globals of the library.
_HOST_LOCK = threading.Lock()


class Origin:
    """Where in a Python file a piece of CUDA was written, so that errors can point there."""

    def __init__(self) -> None:
        frame = inspect.currentframe()
        while frame and frame.f_back and frame.f_globals.get("__package__") == __package__:
            frame = frame.f_back
        assert frame
        self._path, self._line = frame.f_code.co_filename, frame.f_lineno
        # Not the absolute path, so that a moved project still finds its kernels compiled.
        self._shown = str(frame.f_globals.get("__name__")).replace(".", "/") + ".py"

    def marked(self, code: str) -> str:
        text = "".join(linecache.getlines(self._path))
        call = sum(map(len, linecache.getlines(self._path)[: self._line - 1]))
        start = text.find(code, call) if code in text[call:] else text.find(code)
        if start < 0:  # Put together from pieces, so no line of the file is the right one.
            return f'#line 1 "<CUDA source of {self._shown}:{self._line}>"\n{code}'
        return f'#line {text.count(chr(10), 0, start) + 1} "{self._shown}"\n{code}'


class Program:
    """One translation unit. `names` are the kernels in it that can be launched."""

    def __init__(self, source: str, names: Sequence[str], options: Sequence[str] = ()) -> None:
        self.source, self.names, self.options = source, tuple(names), tuple(options)
        self._on_device: dict[str, Any] = {}
        self._rejection: Exception | None = None

    def ptx(self) -> str:
        return compile_ptx(self.source, self.names, self.options)

    def launch_on_device(
        self, name: str, grid: Sequence[int], block: Sequence[int], args: Any, shared_mem: int = 0
    ) -> None:
        """Launch on CuPy's current stream."""
        if name not in self._on_device:
            standard = () if any("std=" in o for o in self.options) else ("--std=c++17",)
            options = (*standard, *self.options)
            self._on_device[name] = import_cupy().RawKernel(self.source, name, options)
        self._on_device[name](tuple(grid), tuple(block), tuple(args), shared_mem=shared_mem)

    def launch_on_host(
        self, name: str, grid: Sequence[int], block: Sequence[int], args: Any, shared_mem: int = 0
    ) -> None:
        # CuPy also pads these with ones, and launches one block where none is asked for.
        grid, block = ([max(1, int(size)) for size in (*s, 1, 1)[:3]] for s in (grid, block))
        too_large = any(size > limit for size, limit in zip(grid, _MAX_GRID, strict=True))
        if too_large or math.prod(block) > _MAX_THREADS or shared_mem > _MAX_SHARED_BYTES:
            raise ValueError(f"{name}: no device can launch {grid} blocks of {block} threads")
        launch = self.host_library()[f"opgen_launch_{self.names.index(name)}"]
        launch.restype = ctypes.c_bool
        buffers = [ctypes.create_string_buffer(_bytes(a), _MAX_PARAMETER_BYTES) for a in args]
        pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        with _HOST_LOCK:
            if not launch((ctypes.c_uint * 6)(*grid, *block), len(buffers), pointers):
                raise TypeError(f"{name} does not take {len(buffers)} arguments")

    def host_library(self) -> ctypes.CDLL:
        """Raises CompileError if the source is at fault, and UnavailableError if the host is."""
        if self._rejection is None:
            try:
                return self._library
            except (CompileError, UnavailableError) as error:
                self._rejection = error
        raise self._rejection.with_traceback(None)

    @cached_property
    def _library(self) -> ctypes.CDLL:
        # Each compiler accepts things that the other does not, and NVRTC has the last word.
        with suppress(UnavailableError):
            self.ptx()
        lines = ["#define OPGEN_BARRIERS"] if _BARRIER.search(self.source) else []
        lines.append("#include <cuda_on_host.h>")
        lines.append(_DYNAMIC_SHARED.sub(r"\1* \2 = (\1*)opgen_host::dynamic_shared", self.source))
        lines += (
            f'extern "C" bool opgen_launch_{index}(const dim3* sizes, int count, void** arguments) '
            f"{{ return opgen_host::launch(&::{name}, sizes, count, arguments); }}"
            for index, name in enumerate(self.names)
        )
        try:
            return ctypes.CDLL(str(compile_for_host("\n".join(lines), self.options)))
        except OSError as error:
            raise UnavailableError(f"its host build does not load: {error}") from error


class RawKernel:
    """`cupy.RawKernel`, except that it needs no CuPy to define, and can be run on the host.

    As there, an array is passed as the address of its first element, whatever its strides.
    """

    def __init__(self, code: str, name: str, options: Sequence[str] = ()) -> None:
        self.code, self.name, self.options = code, name, tuple(options)
        self._origin = Origin()

    @cached_property
    def program(self) -> Program:
        return _program(self._origin.marked(self.code), self.name, self.options)

    def __call__(
        self, grid: Sequence[int], block: Sequence[int], args: Sequence[Any], *, shared_mem: int = 0
    ) -> None:
        program = self.program
        # Not decided by the arguments, which may hold their addresses in a table.
        launch = program.launch_on_host if ON_HOST.get() else program.launch_on_device
        launch(self.name, grid, block, args, shared_mem)


@lru_cache(maxsize=256)
def _program(source: str, name: str, options: tuple[str, ...]) -> Program:
    """Shared, since a function may define the same kernel anew on each call."""
    return Program(source, [name], options)


def _bytes(argument: Any) -> bytes:
    """An argument as CuPy would hand it to the driver. A structured array goes by value."""
    if isinstance(argument, np.ndarray) and not argument.dtype.names:
        argument = np.uintp(address(argument))
    elif argument is None:
        argument = np.uintp(0)
    return np.asarray(argument).tobytes()
