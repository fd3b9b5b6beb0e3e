"""Builds CUDA source as a shared library for the CPU, with a hook at each load and store."""

import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import starmap
from pathlib import Path

from opgen.emulator.faults import UnavailableError
from opgen.emulator.sanitizer import x86
from opgen.runtime.cuda.cache import cached
from opgen.runtime.cuda.toolchain import first_error, preprocessor_options
from opgen.runtime.places import scratch_folder

HEADERS = Path(__file__).parents[1] / "include"
# What the debug information calls the folder in which the compiler ran.
WORKING_FOLDER = "/<working folder>"

COMMON_FLAGS = (
    *("-std=c++17", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"),
    *("-w", "-Wno-narrowing"),
)
# _FORTIFY_SOURCE would take a jump between stacks for an attack.
_SANITIZER = (*COMMON_FLAGS, "-O2", "-U_FORTIFY_SOURCE")
HOOKS = "-fsanitize=thread,alignment,float-cast-overflow,shift-exponent"
# -Og inlines and drops dead loads, as a device's compiler does, and copies or merges no barrier.
# addr2line misreads the first file of DWARF 5.
_KERNEL = (
    *(*COMMON_FLAGS, "-Og", "-g1", "-gdwarf-4", "-fwrapv", "-fno-builtin", "-fno-math-errno"),
    *("-fno-exceptions", "-fno-threadsafe-statics", "-Ulinux", "-Uunix", f"-I{HEADERS}"),
    "-nostdinc",  # NVRTC has no standard headers.
    HOOKS,
    *("-D__CUDA_ARCH__=900", "-D__CUDACC__", "-D__CUDACC_RTC__"),
    *("-D__CUDACC_VER_MAJOR__=12", "-D__CUDACC_VER_MINOR__=9"),
)
GCC_HOOKS = ("--param=tsan-distinguish-volatile=1", "--param=tsan-instrument-func-entry-exit=0")
_CLANG = (
    "-fno-sanitize-thread-func-entry-exit",
    *("-mllvm", "-tsan-distinguish-volatile", "-mllvm", "-tsan-instrument-read-before-write"),
)
_DYNAMIC_SHARED = re.compile(
    r"\b(?:extern\b([^;{}]*?)\b__shared__|__shared__\s+extern)\b([^;]*?)(\w+)\s*\[\s*\]([^;]*);"
)
_PRELUDE = "#include <cuda_on_host.h>\n"
# Its flag is 1 where a file is entered.
_LINE_MARKER = re.compile(r'^# \d+ "(.*)" ?(\d?)', re.MULTILINE)
_ALIGNMENT = re.compile(
    r"\b(?:__align__|alignas|__attribute__)\s*\((?:[^()]|\([^()]*\)|\(\w*\([^()]*\)\))*\)"
)


def build(source: str, kernels: Sequence[str], options: Sequence[str]) -> Path:
    """The library of `source`. Of NVRTC's `options`, only macros and headers apply."""
    entries = (f"OPGEN_ENTRY({index}, {name})" for index, name in enumerate(kernels))
    given = list(preprocessor_options(options))
    body = "\n".join([*starmap(_directive, given), _DYNAMIC_SHARED.sub(_as_pointer, source)])
    flags = [*_KERNEL, *(f"-I{value}" for flag, value in given if flag == "-I")]
    compiler = find_compiler()
    # Only the preprocessor knows which files a source reads, so its output is the key.
    read = ""
    if "include" in body:
        # With debug information it would name the working folder, which is new in each run.
        read = output_of([*compiler, *flags, "-g0", "-E", "-x", "c++", "-"], _PRELUDE + body)
    # These come before the user's macros, which may well be named `T` or `N`.
    first = (f'#include "{path}"' for path in _emulated_headers(read))
    text = "\n".join([_PRELUDE, *first, body, *entries])

    def compile_and_link() -> bytes:
        dialect = (
            _CLANG
            if "__clang__" in output_of([*compiler, "-dM", "-E", "-x", "c++", "-"])
            else GCC_HOOKS
        )
        folder = f"-fdebug-prefix-map={os.getcwd()}={WORKING_FOLDER}"
        assembly = output_of(
            [*compiler, *flags, *dialect, folder, "-S", "-o-", "-x", "c++", "-"], text
        )
        if platform.machine() == "x86_64":
            assembly = x86.flushing_subnormals(x86.like_a_gpu(assembly))
        sanitizer = str(sanitizer_object(compiler))
        return built_by([*compiler, "-shared", sanitizer, "-x", "assembler", "-"], assembly)

    key = [text, *compiler, *flags, read, _own_source()]
    return cached(key, ".so", compile_and_link)


def binutils(tool: str, *arguments: object) -> str:
    """The output of one of the tools that come with the compiler's linker."""
    if not shutil.which(tool):
        raise UnavailableError(f"`{tool}` was not found; install binutils")
    return output_of([tool, *map(str, arguments)])


def _emulated_headers(preprocessed: str) -> Iterator[str]:
    """Those of HEADERS that the user's own text includes."""
    is_ours = False
    for path, flag in _LINE_MARKER.findall(preprocessed):
        was_ours, is_ours = is_ours, Path(path).is_relative_to(HEADERS)
        if is_ours and not was_ours and flag == "1":
            yield path


def _directive(flag: str, value: str) -> str:
    name, has_value, text = value.partition("=")
    directives = {
        "-D": f"#define {name} {text if has_value else 1}",
        "-U": f"#undef {value}",
        "-include": f'#include "{value}"',
    }
    return directives.get(flag, "")


def _as_pointer(declaration: re.Match[str]) -> str:
    before, after, name, dimensions = declaration.groups("")
    element, dimensions = (_ALIGNMENT.sub("", part) for part in (before + after, dimensions))
    pointer = f"{element} (*const {name}){dimensions} = opgen_host::DynamicShared();"
    return pointer + "\n" * (declaration[0].count("\n") - pointer.count("\n"))


def sanitizer_object(compiler: Sequence[str]) -> Path:
    command = [*compiler, *_SANITIZER, "-c", str(HEADERS / "sanitizer" / "sanitizer.cpp")]
    return cached([*command, _own_source()], ".o", lambda: built_by(command))


def built_by(command: Sequence[str], text: str = "") -> bytes:
    with scratch_folder() as scratch:
        target = Path(scratch, "output")
        output_of([*command, "-o", str(target)], text, TMPDIR=scratch)
        return target.read_bytes()


def output_of(command: Sequence[str], text: str = "", **variables: str) -> str:
    environment = os.environ | variables | {"LC_ALL": "C", "PWD": os.getcwd()}
    done = subprocess.run(
        command,
        input=text,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=environment,
    )
    if done.returncode:
        raise UnavailableError(f"the C++ compiler rejects it: {first_error(done.stderr)}")
    return done.stdout


@cache
def _own_source() -> str:
    """All else that a library is made from, so that another release of opgen builds it anew."""
    paths = [*sorted(filter(Path.is_file, HEADERS.rglob("*"))), Path(x86.__file__), Path(__file__)]
    return "".join(path.read_text("utf-8") for path in paths)


def find_compiler() -> list[str]:
    for candidate in (os.environ["CXX"],) if os.environ.get("CXX") else ("g++", "c++", "clang++"):
        command = shlex.split(candidate)
        if command and shutil.which(command[0]):
            return command
    raise UnavailableError("no C++ compiler was found; install one or set CXX")
