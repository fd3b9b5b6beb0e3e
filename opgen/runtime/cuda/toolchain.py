"""The two compilers, NVRTC and the system's C++ compiler, behind one cache on disk."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

INCLUDE = Path(__file__).parent / "include"

# What CuPy passes, for the architecture that stands in when there is no device to ask.
_NVRTC_OPTIONS = ("--std=c++17", "--ftz=true", "--gpu-architecture=compute_90")
# Signed overflow wraps and pointers alias freely, as kernels expect. Inputs are small, so
# optimising would cost more time than it saves.
_HOST_OPTIONS = ("-std=c++17", "-O0", "-shared", "-fPIC", "-fwrapv", "-fno-strict-aliasing", "-w")


class CompileError(Exception):
    """NVRTC makes no kernel of `source`. If it compiles at all, it is `entry` that it lacks."""

    def __init__(
        self, log: str, source: str = "", options: Sequence[str] = (), entry: str = ""
    ) -> None:
        super().__init__(log)
        self.source, self.options, self.entry = source, tuple(options), entry


class UnavailableError(Exception):
    """A kernel cannot be compiled or run here, though it may be sound. The message says why."""


def compile_ptx(source: str, names: Sequence[str], options: Sequence[str] = ()) -> str:
    """Compile the kernels `names` for a GPU, which need not be there."""
    nvrtc = _nvrtc()
    given = {option.lstrip("-").partition("=")[0] for option in options}
    defaults = [o for o in _NVRTC_OPTIONS if o.lstrip("-").partition("=")[0] not in given]
    options = [*defaults, *(f"-I{folder}" for folder in _include_folders()), *options]

    def build(target: Path) -> None:
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        try:
            encoded = [option.encode() for option in options]
            if nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)[0]:
                log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
                if "cannot open source file" in log:
                    raise UnavailableError(f"NVRTC lacks a header: {first_error(log)}")
                raise CompileError(log.strip(), source, options)
            target.write_text(_read(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX), "utf-8")
        finally:
            nvrtc.nvrtcDestroyProgram(program)

    ptx = _cached([source, *options, str(nvrtc.nvrtcVersion())], ".ptx", build).read_text("utf-8")
    # A template's instance, such as `f<float>`, is only made when CuPy asks for it.
    for name in filter(str.isidentifier, names):
        if f".entry {name}(" not in ptx:
            message = f'error: the source has no `extern "C" __global__` function `{name}`'
            raise CompileError(message, source, options, name)
    return ptx


def compile_for_host(source: str, options: Sequence[str] = ()) -> Path:
    """Build a shared library. Of NVRTC's `options`, only macros and include folders apply."""
    shared = [option for option in options if option.startswith(("-D", "-U", "-I"))]
    shared.append("-U_FORTIFY_SOURCE")  # It takes a jump between stacks for an attack.
    command = [*_compiler(), *_HOST_OPTIONS, f"-I{INCLUDE / 'host'}", *shared, "-x", "c++", "-"]

    def build(target: Path) -> None:
        done = subprocess.run(
            [*command, "-o", target], input=source.encode(), capture_output=True, check=False
        )
        if done.returncode:
            log = done.stderr.decode(errors="replace")
            raise UnavailableError(f"the C++ compiler rejects it: {first_error(log)}")

    return _cached([source, *command, _host_headers()], ".so", build)


def first_error(log: str) -> str:
    lines = log.strip().splitlines() or ["no message"]
    return next((line for line in lines if "error" in line), lines[0]).strip()


def _cached(key: Sequence[str], suffix: str, build: Callable[[Path], None]) -> Path:
    name = hashlib.sha256("\0".join(key).encode()).hexdigest()[:32]
    path = _cache_folder() / f"{name}{suffix}"
    if not path.exists():
        # Other processes may be building the same file.
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            build(Path(scratch, path.name))
            os.replace(Path(scratch, path.name), path)
    return path


def _cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("OPGEN_CACHE_DIR") or Path(caches, "opgen")) / "kernels"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return Path(_temporary_cache().name)
    return folder if os.access(folder, os.W_OK) else Path(_temporary_cache().name)


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="opgen-")


@cache
def _host_headers() -> str:
    return "".join(path.read_text("utf-8") for path in sorted((INCLUDE / "host").iterdir()))


def _compiler() -> list[str]:
    for candidate in (os.environ["CXX"],) if os.environ.get("CXX") else ("c++", "g++", "clang++"):
        command = shlex.split(candidate)
        if command and shutil.which(command[0]):
            return command
    raise UnavailableError("no C++ compiler was found; install one or set CXX")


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
    for entry in _package_folders("cupy"):
        bundled = entry / "_core" / "include"
        folders += [*sorted(bundled.glob("cupy/_cccl/*/")), bundled]
    for entry in _package_folders("nvidia"):
        folders += [header.parent for header in sorted(entry.glob("*/include/cuda_fp16.h"))]
    return [*folders, Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "include")]


def _package_folders(name: str) -> list[Path]:
    # Not by way of `sys.modules`, where CuPy may be its stand-in.
    spec = PathFinder.find_spec(name)
    return [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []


def _read(program: Any, get_size: Any, get: Any) -> str:
    buffer = bytearray(get_size(program)[1])
    get(program, buffer)
    return buffer.rstrip(b"\0").decode(errors="replace")
