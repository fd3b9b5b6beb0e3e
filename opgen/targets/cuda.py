"""How far a project's CUDA kernel can be checked on this machine."""

import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

from opgen.emulator.faults import UnavailableError
from opgen.runtime.cuda.body import BodyKernel
from opgen.runtime.cuda.program import Program, RawKernel
from opgen.runtime.cuda.toolchain import CompileError, first_error
from opgen.runtime.operator import Operator
from opgen.targets.binding import Callee, CudaBinding

_COMPILE_SCRIPT = """\
from cuda.bindings import nvrtc

SOURCE = {source}
options = {options!r}
_, program = nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"kernel.cu", 0, [], [])
{expressions}\
(status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
nvrtc.nvrtcGetProgramLog(program, log)
assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
"""
_ENTRY_SCRIPT = """\
ptx = bytearray(nvrtc.nvrtcGetPTXSize(program)[1])
nvrtc.nvrtcGetPTX(program, ptx)
assert b".entry {entry}(" in ptx, "there is no kernel {entry} to launch"
"""


def inspect_cuda(declared: Operator, callee: Callee, *, on_device: bool) -> CudaBinding:
    """Compile the CUDA source of `declared`, on which `callee` rests, and say what came of it."""
    try:
        programs = _programs(declared)
        compiled = "compiled" if programs else "array code"
        for program in programs:
            program.ptx()
    except CompileError as error:
        return rejected(error)
    except UnavailableError as error:
        compiled = f"not compiled ({error})"
    if on_device:
        return CudaBinding(compiled, callee, on_device=True)
    try:
        for program in programs:
            program.host_library()
    except UnavailableError as error:
        return CudaBinding(f"{compiled}; not run on the host: {error}")
    is_generated = bool(programs) and isinstance(
        inspect.unwrap(declared.kernel("host")), BodyKernel
    )
    return CudaBinding(compiled, callee, on_stand_in=not is_generated)


def rejected(error: CompileError) -> CudaBinding:
    """The binding of a kernel that NVRTC rejects, with a script that shows it."""
    lines = "".join(f"    {line!r}\n" for line in error.source.splitlines(keepends=True))
    options = [option.encode() for option in error.options]
    added = "".join(
        f"nvrtc.nvrtcAddNameExpression(program, {name.encode()!r})\n" for name in error.expressions
    )
    script = _COMPILE_SCRIPT.format(source=f"(\n{lines})", options=options, expressions=added)
    script += _ENTRY_SCRIPT.format(entry=error.entry) if error.entry else ""
    return CudaBinding("does not compile", None, first_error(str(error)), script)


def _programs(declared: Operator) -> list[Program]:
    """The CUDA programs behind an op's kernel, as far as they can be found without a call."""
    try:
        kernel = inspect.unwrap(declared.kernel("host"))
    except Exception:  # It needs more of CuPy than NumPy can stand in for, and a device has that.
        return []
    if isinstance(kernel, BodyKernel):
        return [kernel.program]
    package = getattr(kernel, "__module__", "").partition(".")[0]
    return list(dict.fromkeys(raw.program for raw in _raw_kernels(kernel, package, set())))


def _raw_kernels(value: object, package: str, seen: set[int]) -> Iterator[RawKernel]:
    """The raw kernels that a function names, directly or through others of its package."""
    if id(value) in seen:
        return
    seen.add(id(value))
    inner: list[object] = []
    if isinstance(value, RawKernel):
        yield value
    elif isinstance(value, dict | list | tuple):
        inner = list(value.values() if isinstance(value, dict) else value)
    elif isinstance(value, FunctionType) and value.__module__.partition(".")[0] == package:
        names = list(_names(value.__code__))
        inner = [value.__globals__.get(name) for name in names]
        modules = [module for module in inner if isinstance(module, ModuleType)]
        inner += [vars(module).get(name) for module in modules for name in names]
        inner += inspect.getclosurevars(value).nonlocals.values()
    for item in inner:
        yield from _raw_kernels(item, package, seen)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
