"""Links an extension's objects. A function that none of them defines becomes one that says so."""

import re
from collections.abc import Sequence
from pathlib import Path

from opgen.emulator.extension.toolchain import RejectedError, toolchain
from opgen.emulator.sanitizer.build import COMMON_FLAGS, binutils, sanitizer_object
from opgen.emulator.torch_device.build import library_path
from opgen.errors import OpgenError
from opgen.runtime.cuda.cache import cached, cached_with_inputs
from opgen.runtime.cuda.toolchain import first_error
from opgen.runtime.places import scratch_folder

_RUNTIME = Path(__file__).with_name("native") / "runtime.cpp"
_TORCH_LIBRARIES = ("libc10.so", "libtorch_cpu.so", "libtorch_python.so")
# The C and C++ libraries give each of their symbols a version. The interpreter supplies Python's.
_UNRESOLVED = re.compile(r"^(?!_?Py)([^@\s]+) U", re.MULTILINE)


def linked(name: str, objects: Sequence[Path]) -> Path:
    """Of several definitions the first counts, so objects that have the hooks must come first."""
    tools = toolchain()
    libraries = [*(tools.torch / "lib" / each for each in _TORCH_LIBRARIES), library_path()]
    files = [*objects, _runtime_object(), sanitizer_object(tools.compiler), *libraries]

    def link() -> bytes:
        with scratch_folder() as scratch:
            target = Path(scratch, "library.so")
            command = "-shared", "-Wl,-z,muldefs", "-o", target, *files
            tools.run(*command)
            missing = set(_UNRESOLVED.findall(binutils("nm", "-DPu", target)))
            for library in libraries:
                exported = binutils("nm", "-Dp", "--defined-only", library)
                missing.difference_update(exported.split())
            if missing:
                tools.run(*command, "-fPIC", "-x", "c++", "-", text=_stubs(sorted(missing)))
            return target.read_bytes()

    try:
        # A cached file is named after all that went into it.
        return cached([name, *map(str, files), Path(__file__).read_text("utf-8")], ".so", link)
    except RejectedError as error:
        raise OpgenError(f"extension `{name}` does not link: {first_error(str(error))}") from None


def _stubs(symbols: Sequence[str]) -> str:
    lines = ['extern "C" void opgen_call_missing(const char*);']
    for index, symbol in enumerate(symbols):
        lines.append(f'__attribute__((visibility("hidden"))) void stub{index}() asm("{symbol}");')
        lines.append(f'void stub{index}() {{ opgen_call_missing("{symbol}"); }}')
    return "\n".join(lines)


def _runtime_object() -> Path:
    tools = toolchain()
    flags = [*COMMON_FLAGS, "-O1", "-DOPGEN_GPU=", *(f"-I{each}" for each in tools.own_folders)]

    def build() -> tuple[bytes, list[str]]:
        with scratch_folder() as scratch:
            target = Path(scratch, "runtime.o")
            tools.run(*flags, "-c", _RUNTIME, "-o", target)
            headers = (path for folder in tools.own_folders for path in folder.glob("*.h"))
            return target.read_bytes(), [str(_RUNTIME), *map(str, headers)]

    return cached_with_inputs([*tools.key, *flags], ".o", build)
