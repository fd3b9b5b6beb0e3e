"""The compiler and its flags, and the header that it precompiles."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from opgen.emulator.extension.headers import INCLUDE, forwarding_folder
from opgen.emulator.sanitizer.build import COMMON_FLAGS, GCC_HOOKS, HEADERS, HOOKS, find_compiler
from opgen.emulator.torch_device.build import NATIVE, abi_flags, torch_folder, torch_identity
from opgen.errors import OpgenError
from opgen.runtime.cuda.cache import cached_folder, folder_for
from opgen.runtime.cuda.toolchain import first_error

PRELUDE = "torch_prelude.h"
NVCC_MACROS = ("__CUDACC__", "__NVCC__", "__CUDACC_VER_MAJOR__=12", "__CUDACC_VER_MINOR__=9")

# -Og inlines and drops dead loads, as a device's compiler does, and copies or merges no barrier.
# nvcc lets more pass than GCC does. The C library's copies must stay calls, to be checked.
_FLAGS = (
    *("-Og", "-fwrapv", "-fno-math-errno", "-fdata-sections", "-fpermissive", HOOKS, *GCC_HOOKS),
    *("-fno-builtin-memcpy", "-fno-builtin-memmove", "-fno-builtin-memset", "-U_FORTIFY_SOURCE"),
    *("-ftrack-macro-expansion=0", "--param=ggc-min-heapsize=800000", "-Ulinux", "-Uunix"),
    *("-fmax-errors=12", "-fdiagnostics-plain-output"),
)
# addr2line misreads the first file of DWARF 5.
LINE_NUMBERS = ("-g1", "-gdwarf-4")
# Saving a precompiled header is mostly misses of the TLB.
_VARIABLES = {"LC_ALL": "C", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
_SUFFIX, _SECONDS_KEPT = ".precompiled", 7 * 24 * 3600


class RejectedError(Exception):
    """The compiler or the linker failed. The argument is its log."""


class Toolchain:
    def __init__(self) -> None:
        self.compiler = find_compiler()
        macros = self.run("-dM", "-E", "-x", "c++", "-")
        if "__clang__" in macros:
            command = shlex.join(self.compiler)
            raise OpgenError(f"extensions are built with GCC, and `{command}` is Clang; set CXX")
        self.flags = [*COMMON_FLAGS, *abi_flags(), *_FLAGS]
        self.torch = torch_folder()
        self.own_folders = [forwarding_folder(), INCLUDE, HEADERS, NATIVE]
        self.torch_folders = [
            self.torch / "include",
            self.torch / "include/torch/csrc/api/include",
            Path(sysconfig.get_path("include")),
        ]
        self.system_folders = [
            Path(each) for each in ("/usr/include", "/usr/lib", "/usr/local/include")
        ]
        precompiled = [*HEADERS.glob("*.h"), HEADERS / "sanitizer/interface.h"]
        precompiled += HEADERS / "thrust/complex.h", *INCLUDE.glob("light/*/*.h")
        precompiled += (INCLUDE / name for name in (PRELUDE, "cuda.h"))
        # All that goes into an object besides the files that the preprocessor lists.
        self.key = [*self.compiler, *sorted(macros.split("\n")), *self.flags, *torch_identity()]
        self.key += (path.read_text("utf-8") for path in sorted(precompiled))

    def run(self, *arguments: object, text: str = "") -> str:
        done = subprocess.run(
            [*self.compiler, *map(str, arguments)],
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            env=os.environ | _VARIABLES,
        )
        if done.returncode:
            raise RejectedError(done.stderr)
        return done.stdout

    @cached_property
    def _precompiled_key(self) -> list[str]:
        return [*self.key, str(INCLUDE), str(self.torch)]  # It has the paths of its headers.

    def precompiled(self) -> Path | None:
        """The folder of the precompiled header, if that has been built."""
        folder = folder_for(self._precompiled_key, _SUFFIX)
        return folder if folder.is_dir() else None

    def precompile(self) -> None:
        def fill(folder: Path) -> None:
            _remove_old_ones()
            print("opgen: precompiling torch's headers, once", file=sys.stderr, flush=True)
            folders = INCLUDE / "light", *self.own_folders, *self.torch_folders
            flags = *self.flags, *LINE_NUMBERS, *(f"-D{macro}" for macro in NVCC_MACROS)
            files = INCLUDE / PRELUDE, "-o", folder / f"{PRELUDE}.gch"
            self.run(*flags, *(f"-I{each}" for each in folders), "-x", "c++-header", *files)

        try:
            cached_folder(self._precompiled_key, _SUFFIX, fill)
        except RejectedError as error:
            raise OpgenError(f"torch's headers do not compile: {first_error(str(error))}") from None


def _remove_old_ones() -> None:
    """Each release of torch or of opgen would leave its 600 MB behind."""
    for folder in folder_for([], _SUFFIX).parent.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError):  # Another process is doing the same.
            if time.time() - folder.stat().st_mtime > _SECONDS_KEPT:
                shutil.rmtree(folder)


toolchain = cache(Toolchain)
