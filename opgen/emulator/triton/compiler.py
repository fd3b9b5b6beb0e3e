"""Stands in for `triton.compile`. It stops at the typed IR, for which no GPU is needed."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import triton
from triton._C.libtriton import ir
from triton.compiler import make_backend
from triton.runtime import driver
from triton.runtime.cache import get_cache_manager

from opgen.emulator import huge, journal
from opgen.emulator.faults import NotCoveredError, SourceLine, UnavailableError
from opgen.emulator.triton.ir import parse
from opgen.emulator.triton.launch import Launcher

_LIBRARY = os.path.dirname(triton.__file__) + os.sep
_CACHED = "opgen.ttir"
# For this capability, Triton's own pass turns tensor descriptors into pointers and masks.
_WITHOUT_DESCRIPTORS = 80
# The options that the front end reads. The others matter only after the IR.
_OPTIONS = ("arch", "debug", "num_warps", "num_ctas")
_MOST_UNROLLED = 256

_launchers: dict[str, Launcher] = {}
# A search makes the same mistake many times, and each would cost a compilation.
_failures: dict[str, Exception] = {}


class EmulatedKernel:
    """What Triton and its users expect of a `CompiledKernel`."""

    function = packed_metadata = None
    # Kernels size their grids by these, which only a real compilation gives.
    n_regs, n_spills, n_max_threads = 32, 0, 1024

    def __init__(self, source: Any, options: Any, launcher: Launcher) -> None:
        self.src, self.name, self._launcher = source, source.name, launcher
        self.metadata = SimpleNamespace(**vars(options), name=source.name, shared=1024)

    def _init_handles(self) -> None:
        """Users call this to load the binary, before they read `n_regs`."""

    @property
    def asm(self) -> dict[str, str]:
        raise journal.record(NotCoveredError("the compiled code of a Triton kernel"))

    def launch_metadata(self, *arguments: Any) -> None:
        """Only profilers read it."""

    def run(self, x: int, y: int, z: int, stream: int, *rest: Any) -> None:
        """The kernel's arguments follow five that only the real launcher needs."""
        typed = zip(self.src.signature.items(), rest[5:], strict=True)
        given = [each for (name, kind), value in typed for each in _flattened(name, kind, value)]
        self._launcher.launch((x, y, z), stream, given)

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        def launch(*arguments: Any, stream: int | None = None) -> None:
            if stream is None:
                stream = driver.active.get_current_stream(driver.active.get_current_device())
            self.run(grid[0], grid[1], grid[2], stream, *[None] * 5, *arguments)

        return launch


def compile_kernel(src: Any, target: Any = None, options: Any = None, **_: Any) -> EmulatedKernel:
    if not hasattr(src, "fn"):
        raise journal.record(NotCoveredError("a Triton kernel that is given as IR"))
    function = src.fn
    if function.is_gluon():
        line = SourceLine.at(function.fn.__code__.co_filename, function.starting_line_number)
        raise journal.record(NotCoveredError("Gluon kernels", line))
    target = target or driver.active.get_current_target()
    backend = make_backend(target)
    parsed = backend.parse_options(dict(options or {}))
    # Hints of divisibility change no result, so kernels that differ only in them share their IR.
    source = type(src)(function, src.signature, src.constants)
    parts = (
        *(_CACHED, triton.__version__, source.hash(), function.fn.__code__.co_filename),
        *(src.signature, list(src.constants), *(getattr(parsed, name) for name in _OPTIONS)),
    )
    key = hashlib.sha256(repr(parts).encode()).hexdigest()
    if key in _failures:
        raise _failures[key].with_traceback(None)
    if key not in _launchers:
        cache = get_cache_manager(key)
        try:
            path = cache.get_file(_CACHED) or cache.put(_typed_ir(source, backend, parsed), _CACHED)
        except triton.CompilationError as error:
            _failures[key] = error
            raise
        with open(path, encoding="utf-8") as file:
            _launchers[key] = Launcher(src.name, parse(file.read(), _LIBRARY))
    return EmulatedKernel(src, parsed, _launchers[key])


def _typed_ir(source: Any, backend: Any, options: Any) -> bytes:
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    # Triton's own checks of overflow cost time, and are dropped unless it is debugging.
    options = replace(options, sanitize_overflow=options.debug and options.sanitize_overflow)
    helpers = backend.get_codegen_implementation(options), backend.get_module_map()
    with _short_unrolling() if huge.is_active() else nullcontext():
        module = source.make_ir(backend.target, options, *helpers, context)
    module = backend.make_ttir(module, {}, options, _WITHOUT_DESCRIPTORS)
    # MLIR prints a module that does not verify in its generic form, which has one syntax for all
    # operations. An attribute that belongs to no dialect is enough.
    module.set_attr("generic", ir.builder(context).get_bool_attr(True))
    return str(module.str()).encode()


def _short_unrolling() -> AbstractContextManager[Any]:
    """A loop that is unrolled over a huge size would take hours to compile."""
    static_range = triton.language.static_range
    initialize = static_range.__init__

    def checked(loop: Any, *bounds: Any, **named: Any) -> None:
        initialize(loop, *bounds, **named)
        if len(range(loop.start, loop.end, loop.step)) > _MOST_UNROLLED:
            raise UnavailableError("a loop is unrolled over a huge size")

    return patch.object(static_range, "__init__", checked)


def _flattened(name: str, kind: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """The parameters of the IR that one argument becomes."""
    if isinstance(kind, tuple):
        for index, (inner, item) in enumerate(zip(kind, value, strict=True)):
            yield from _flattened(f"{name}[{index}]", inner, item)
    elif kind.startswith("tensordesc"):
        layout = (*value.shape, *value.strides)
        # Older releases of Triton lack the second flag.
        rounding = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        for part in (value.base, *layout, value.padding == "nan", *rounding, *layout):
            yield name, part
    elif kind != "constexpr":
        yield name, value
