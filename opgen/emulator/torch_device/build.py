"""Builds the emulated device's library for the installed torch, once."""

import os
import shlex
import shutil
import subprocess
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from opgen.errors import OpgenError
from opgen.runtime.cuda.cache import cached
from opgen.runtime.cuda.toolchain import first_error
from opgen.runtime.places import scratch_folder

# It has opgen_device.h, for code that links against the library.
NATIVE = Path(__file__).with_name("native")

_CPU_TORCH = "pip install --force-reinstall torch --index-url https://download.pytorch.org/whl/cpu"
_FLAGS = ("-O1", "-w", "-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-soname,libopgen_device.so")


@cache
def library_path() -> Path:
    """The library, which is built if the cache lacks it. It does not import torch."""
    flags = [*_FLAGS, *abi_flags()]
    sources = [path.read_text("utf-8") for path in sorted(NATIVE.iterdir())]
    key = [*flags, *sources, *torch_identity()]
    return cached(key, ".so", lambda: _compile(torch_folder(), flags))


def abi_flags() -> list[str]:
    """What code that includes torch's headers must be compiled with."""
    settings = (torch_folder() / "share/cmake/Torch/TorchConfig.cmake").read_text("utf-8")
    flags = ["-std=c++20" if "CXX_STANDARD 20" in settings else "-std=c++17"]
    if "_GLIBCXX_USE_CXX11_ABI=0" in settings:
        flags.append("-D_GLIBCXX_USE_CXX11_ABI=0")
    return flags


def torch_identity() -> list[str]:
    """Two builds of one release may differ, as pip's and conda's do."""
    root = torch_folder()
    return [(root / "version.py").read_text("utf-8"), str((root / "lib/libc10.so").stat().st_size)]


def torch_folder() -> Path:
    if sys.platform != "linux":
        raise OpgenError("the emulated device needs Linux; use a container or WSL")
    spec = find_spec("torch")
    if not spec or not spec.origin:
        raise OpgenError(f"the emulated device needs a CPU build of torch: {_CPU_TORCH}")
    root = Path(spec.origin).parent
    if any((root / f"lib/libtorch_{kind}.so").exists() for kind in ("cuda", "hip", "xpu")):
        raise OpgenError(
            f"the emulated device needs a CPU build of torch, not one for a GPU: {_CPU_TORCH}\n"
            "On a machine that has a GPU, use --device cuda."
        )
    needed = ("include/torch/library.h", "lib/libc10.so", "share/cmake/Torch/TorchConfig.cmake")
    for name in needed:
        if not (root / name).exists():
            raise OpgenError(f"the emulated device needs {root / name}: {_CPU_TORCH}")
    return root


def _compile(root: Path, flags: list[str]) -> bytes:
    compiler = _compiler()
    print("opgen: building the emulated device, once for this torch", file=sys.stderr, flush=True)
    with scratch_folder() as scratch:
        target = Path(scratch, "device.so")
        command = [*compiler, *flags, f"-I{root}/include", str(NATIVE / "device.cpp")]
        command += ["-o", str(target), f"-L{root}/lib", "-lc10", "-ltorch_cpu"]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
        if done.returncode:
            raise OpgenError(
                f"`{shlex.join(compiler)}` cannot build the emulated device for this torch: "
                f"{first_error(done.stderr)}\nIt is tested with g++ 12, and torch 2.4 and 2.13."
            )
        return target.read_bytes()


def _compiler() -> list[str]:
    for candidate in (os.environ["CXX"],) if os.environ.get("CXX") else ("g++", "c++", "clang++"):
        command = shlex.split(candidate)
        if command and shutil.which(command[0]):
            return command
    raise OpgenError("the emulated device needs a C++ compiler: install g++, or set CXX")
