"""The user's code that a process has loaded, and the guarantee that it is what the files say."""

import os
import sys
import sysconfig
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import CodeType

from opgen.executor.tracer import FOREIGN

INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_get_code = SourceFileLoader.get_code


def ignore_bytecode() -> None:
    """Python takes a file that kept its size and its time, to the second, to be unchanged."""

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if name.partition(".")[0] in FOREIGN or loader.path.startswith(INSTALLED):
            return _get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    sys.dont_write_bytecode = True
    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]


def modules() -> set[str]:
    """The files of this process's modules, but for Python's own and the array libraries'."""
    own = (each for name, each in [*sys.modules.items()] if name.partition(".")[0] not in FOREIGN)
    files = (getattr(module, "__dict__", {}).get("__file__") for module in own)
    return {os.path.abspath(file) for file in files if isinstance(file, str)}


def libraries(pid: int) -> set[str]:
    """The shared libraries of a process, which native code loads without Python's knowledge."""
    with (
        suppress(FileNotFoundError, ProcessLookupError),
        open(f"/proc/{pid}/maps", errors="surrogateescape") as maps,
    ):
        lines = (line for line in maps if ".so" in line and "/" in line)
        return {line[line.index("/") : -1].removesuffix(" (deleted)") for line in lines}
    return set()
