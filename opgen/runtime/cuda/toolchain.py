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

INCLUDE = Path(__file__).parent / "include"

# What CuPy passes, for the architecture that stands in when there is no device to ask.
# Each has a short name too, and NVRTC refuses one that is given twice.
_NVRTC_OPTIONS = {
    "--std=c++17": "-std",
    "--ftz=true": "-ftz",
    "--gpu-architecture=compute_90": "-arch",
    "--device-as-default-execution-space": "-default-device",
}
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
    nvrtc = _nvrtc()
    full = nvrtc_options(options)

    def build() -> bytes:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        try:
            for expression in expressions:
                nvrtc.nvrtcAddNameExpression(program, expression.encode())
            if nvrtc.nvrtcCompileProgram(program, len(full), [o.encode() for o in full])[0]:
                log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                if "cannot open source file" in log:
                    raise UnavailableError(f"NVRTC lacks a header: {first_error(log)}")
                raise CompileError(log.strip(), source, full, expressions=expressions)
            return _read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX).encode()
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    key = [source, *full, *expressions, *own_headers(source, options), str(nvrtc.nvrtcVersion())]
    return content_of(cached(key, ".ptx", build)).decode()


def nvrtc_options(options: Sequence[str]) -> list[str]:
    """A kernel's own options, after those that CuPy would add."""
    given = {re.split(r"[\s=]", option.strip())[0] for option in options}
    defaults = [
        option
        for option, short in _NVRTC_OPTIONS.items()
        if given.isdisjoint({option.partition("=")[0], short})
    ]
    return [*defaults, *(f"-I{folder}" for folder in _include_folders()), *options]


def preprocessor_options(options: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The macros and headers among NVRTC's options, each as a C++ compiler's flag and its value."""
    rest = iter(options)
    for option in rest:
        if match := _PREPROCESSOR_OPTION.fullmatch(option.strip()):
            yield _PREPROCESSOR_FLAGS[match[1]], match[2] or next(rest, "")


def included_names(source: str) -> list[str]:
    return re.findall(r'#\s*include\s*["<](.+?)[">]', source)


def own_headers(source: str, options: Sequence[str]) -> list[str]:
    """The text of the user's headers that `source` may include, so that an edit is compiled."""
    flags = list(preprocessor_options(options))
    folders = [Path(), *(Path(value) for flag, value in flags if flag == "-I")]
    names = [*included_names(source), *(value for flag, value in flags if flag == "-include")]
    waiting = [folder / name for name in names for folder in folders]
    texts: dict[Path, str] = {}
    while waiting:
        path = waiting.pop().resolve()
        if path not in texts and path.is_file():
            texts[path] = path.read_text("utf-8", "replace")
            included = included_names(texts[path])
            waiting += (folder / name for name in included for folder in (path.parent, *folders))
    return list(texts.values())


def first_error(log: str) -> str:
    lines = log.strip().splitlines() or ["no message"]
    return next((line for line in lines if "error" in line.lower()), lines[0]).strip()


@cache
def _nvrtc() -> Any:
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
