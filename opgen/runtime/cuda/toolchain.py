"""Compiles CUDA source with NVRTC, which needs no GPU, and reads NVRTC's options."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from opgen.emulator.faults import UnavailableError
from opgen.runtime.cuda.cache import cached, content_of

# What CuPy passes, for the architecture that stands in when there is no device to ask.
# Each has a short name too, and NVRTC refuses one that is given twice.
_NVRTC_OPTIONS = {
    "--std=c++17": "-std",
    "--gpu-architecture=compute_90": "-arch",
    "--device-as-default-execution-space": "-default-device",
}
# CuPy passes this last, where it overrides the kernel's own choice.
_FLUSH_SUBNORMALS = "--ftz=true"
_C_HEADERS = """
    assert complex ctype errno fenv float inttypes iso646 limits locale math memory setjmp signal
    stdalign stdarg stdbool stddef stdint stdio stdlib string strings time unistd wchar
"""
_STANDARD_HEADER = re.compile(rf"\w+|(?:bits|sys)/.+|(?:{'|'.join(_C_HEADERS.split())})\.h")
_INCLUDE = re.compile(r'(?:#|%:)\s*include\b\s*(?:["<](.+?)[">])?|__has_include')
# The options that decide which text is compiled, and what a C++ compiler calls each.
_PREPROCESSOR_FLAGS = {
    "--define-macro": "-D",
    "--undefine-macro": "-U",
    "--include-path": "-I",
    "--pre-include": "-include",
    "-include": "-include",
    "-D": "-D",
    "-U": "-U",
    "-I": "-I",
}
_PREPROCESSOR_OPTION = re.compile(rf"({'|'.join(_PREPROCESSOR_FLAGS)})[\s=]*(.*)", re.DOTALL)


class CompileError(Exception):
    """NVRTC makes no kernel of `source`. If it compiles at all, it is `entry` that it lacks."""

    def __init__(
        self,
        log: str,
        source: str = "",
        options: Sequence[str] = (),
        entry: str = "",
        expressions: Sequence[str] = (),
    ) -> None:
        super().__init__(log)
        self.source, self.options, self.entry = source, tuple(options), entry
        self.expressions = tuple(expressions)


def compile_ptx(source: str, options: Sequence[str] = (), expressions: Sequence[str] = ()) -> str:
    """Compile for a GPU. `expressions` name kernels to instantiate, such as `scale<float>`."""
    nvrtc = load_nvrtc()
    full = nvrtc_options(options)

    def build() -> bytes:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        try:
            for expression in expressions:
                nvrtc.nvrtcAddNameExpression(program, expression.encode())
            if nvrtc.nvrtcCompileProgram(program, len(full), [o.encode() for o in full])[0]:
                log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                # The toolkit has more headers than its wheels, but no NVRTC has the standard ones.
                missing = re.search(r'cannot open source file "(.+?)"', log)
                if missing and not _STANDARD_HEADER.fullmatch(missing[1]):
                    raise UnavailableError(f"NVRTC lacks a header: {first_error(log)}")
                raise CompileError(log.strip(), source, full, expressions=expressions)
            return _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).encode()
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    # NVRTC does not tell which files it read, so no key can stand for the user's.
    if may_read_own_headers(source, options):
        return build().decode()
    installed = (str(folder.stat().st_mtime_ns) for folder in _include_folders() if folder.is_dir())
    key = [source, *full, *expressions, *installed, str(nvrtc.nvrtcVersion())]
    return content_of(cached(key, ".ptx", build)).decode()


def nvrtc_options(options: Sequence[str]) -> list[str]:
    """A kernel's own options, among those that CuPy would add."""
    given = {re.split(r"[\s=]", option.strip())[0] for option in options}
    defaults = [
        option
        for option, short in _NVRTC_OPTIONS.items()
        if given.isdisjoint({option.partition("=")[0], short})
    ]
    folders = (f"-I{folder}" for folder in _include_folders())
    return [*defaults, *folders, *options, _FLUSH_SUBNORMALS]


def preprocessor_options(options: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The macros and headers among NVRTC's options, each as a C++ compiler's flag and its value."""
    rest = iter(options)
    for option in rest:
        if match := _PREPROCESSOR_OPTION.fullmatch(option.strip()):
            yield _PREPROCESSOR_FLAGS[match[1]], match[2] or next(rest, "")


def may_read_own_headers(source: str, options: Sequence[str]) -> bool:
    """Whether any file but the installed headers may bear on what `source` compiles to."""
    if any(flag == "-include" for flag, _ in preprocessor_options(options)):
        return True
    names = _INCLUDE.findall(source)
    if names and any(flag == "-I" for flag, _ in preprocessor_options(options)):
        return True
    return any(
        Path(name).exists() or not any((folder / name).is_file() for folder in _include_folders())
        for name in names
    )


def first_error(log: str) -> str:
    lines = log.strip().splitlines() or ["no message"]
    return next((line for line in lines if "error" in line.lower()), lines[0]).strip()


@cache
def load_nvrtc() -> Any:
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise UnavailableError(
            "NVRTC is missing; install opgen's extra cuda12 or cuda13"
        ) from error
    return nvrtc


@cache
def _include_folders() -> list[Path]:
    """Where CuPy has NVRTC look: its own headers, then the CUDA runtime's."""
    folders = []
    for entry in package_folders("cupy"):
        bundled = entry / "_core" / "include"
        folders += [*sorted(bundled.glob("cupy/_cccl/*/")), bundled]
    for entry in package_folders("nvidia"):
        folders += [header.parent for header in sorted(entry.glob("*/include/cuda_fp16.h"))]
    return [*folders, Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "include")]


def package_folders(name: str) -> list[Path]:
    """Where a package is installed, whether or not a stand-in for it is in `sys.modules`."""
    spec = PathFinder.find_spec(name)
    return [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []


def _read(program: Any, get_size: Any, get: Any) -> str:
    buffer = bytearray(get_size(program)[1])
    get(program, buffer)
    return buffer.rstrip(b"\0").decode(errors="replace")
