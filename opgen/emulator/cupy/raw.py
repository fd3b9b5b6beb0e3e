"""Stand-ins for `cupy.RawKernel` and `cupy.RawModule`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from opgen.emulator.cupy.device import Absent
from opgen.emulator.faults import LaunchError, UnavailableError
from opgen.emulator.limits import MAX_THREADS
from opgen.emulator.memory import MemoryPointer
from opgen.runtime.cuda.origin import Origin
from opgen.runtime.cuda.program import Program, RawKernel, shared_program

# NVRTC's verdict only counts for source that CuPy would hand to it as it stands.
_NOT_PLAIN = "CUDA code that is not plain NVRTC source"


class _Kernel(RawKernel):
    def __call__(
        self, grid: Any, block: Any, args: Any, *, shared_mem: int = 0, stream: Any = None
    ) -> None:
        if not isinstance(grid, tuple) or not isinstance(block, tuple):
            raise LaunchError(f"CuPy takes the grid and the block of {self.name} only as tuples")
        super().__call__(grid, block, args, shared_mem=shared_mem)

    def compile(self, log_stream: Any = None) -> None:
        """Do nothing, since the source is compiled when it is first needed."""

    @property
    def max_threads_per_block(self) -> int:
        return self.program.entries.get(self.name) or MAX_THREADS

    def __getattr__(self, name: str) -> Any:
        return getattr(Absent("cupy.RawKernel"), name)


class _ModuleKernel(_Kernel):
    def __init__(self, module: "RawModule", name: str) -> None:
        super().__init__(module.code, name, module.options)
        self._module = module

    @cached_property
    def program(self) -> Program:
        return self._module.program_with(self.name)


class RawModule:
    """The stand-in for `cupy.RawModule`.

    Its kernels are built as one library, since they share its `__device__` variables.
    """

    def __init__(self, code: str, options: Sequence[str], expressions: Sequence[str]) -> None:
        self.code, self.options, self.name_expressions = code, tuple(options), tuple(expressions)
        self._source = Origin().marked(code)

    def compile(self, log_stream: Any = None) -> None:
        """Do nothing, since the source is compiled when it is first needed."""

    def get_function(self, name: str) -> RawKernel:
        return _ModuleKernel(self, name)

    def get_global(self, name: str) -> MemoryPointer:
        if not self._program([]).entries:
            raise UnavailableError("a RawModule's variables cannot be found without NVRTC")
        for variable in self.program_with().host_library().variables():
            if variable.owner == name:
                return MemoryPointer(variable, 0)
        raise LaunchError(f"the RawModule has no variable `{name}`")

    def program_with(self, *names: str) -> Program:
        plain = [name for name in self._program([]).entries if not name.startswith("_Z")]
        return self._program([n for n in (*plain, *names) if n not in self.name_expressions])

    def _program(self, names: Sequence[str]) -> Program:
        unique = tuple(dict.fromkeys(names))
        return shared_program(self._source, unique, self.options, self.name_expressions)


def raw_kernel(
    code: str, name: str, options: Sequence[str] = (), backend: str = "nvrtc", **flags: Any
) -> RawKernel | Absent:
    is_plain = backend == "nvrtc" and not any(flags.values())
    return _Kernel(code, name, options) if is_plain else Absent(_NOT_PLAIN)


def raw_module(
    *,
    code: str | None = None,
    options: Sequence[str] = (),
    backend: str = "nvrtc",
    name_expressions: Sequence[str] | None = None,
    **flags: Any,
) -> "RawModule | _OtherModule":
    if code is None or backend != "nvrtc" or any(flags.values()):
        return _OtherModule(_NOT_PLAIN)
    return RawModule(code, options, name_expressions or ())


class _OtherModule(Absent):
    def get_function(self, name: str) -> Absent:
        return Absent(_NOT_PLAIN)
