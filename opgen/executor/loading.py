"""The user's files that a process has loaded, and the guarantee that code is what they say."""

import os
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.machinery import SourceFileLoader
from traceback import walk_stack
from types import CodeType, FrameType
from typing import Any

from opgen.executor.tracer import FOREIGN

INSTALLED = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
_NO_DATA = *INSTALLED, "/proc/", "/sys/", "/dev/"
_WRITES = os.O_WRONLY | os.O_RDWR
_get_code = SourceFileLoader.get_code
_opened: set[str] = set()


def ignore_bytecode() -> None:
    """Python takes a file that kept its size and its time, to the second, to be unchanged."""

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if name.partition(".")[0] in FOREIGN or loader.path.startswith(INSTALLED):
            return _get_code(loader, name)
        return loader.source_to_code(loader.get_data(loader.path), loader.path)

    sys.dont_write_bytecode = True
    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]


@cache
def note_opened_files() -> None:
    """From now on, `files` has the data files too that the user's Python code reads."""

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & _WRITES:
            path = os.path.abspath(os.fsdecode(arguments[0]))
            is_data = not path.startswith(_NO_DATA) and os.path.isfile(path)
            if is_data and _is_for_the_user(sys._getframe(1)):
                _opened.add(path)

    sys.addaudithook(note)


def _is_for_the_user(frame: FrameType) -> bool:
    """Whether the user's code, and not opgen's, has called the library that runs in the frame."""
    homes = (str(f.f_globals.get("__name__")).partition(".")[0] for f, _ in walk_stack(frame))
    callers = (home for home in homes if home == "opgen" or home not in FOREIGN)
    return next(callers, "opgen") != "opgen"


def count() -> int:
    """It grows whenever `files` does, and costs nothing."""
    return len(sys.modules) + len(_opened)


def files() -> set[str]:
    """This process's modules and data, but for Python's own and the array libraries'."""
    own = (each for name, each in [*sys.modules.items()] if name.partition(".")[0] not in FOREIGN)
    paths = (getattr(module, "__dict__", {}).get("__file__") for module in own)
    return _opened | {os.path.abspath(path) for path in paths if isinstance(path, str)}


def libraries(pid: int) -> set[str]:
    """The shared libraries of a process, which native code loads without Python's knowledge."""
    with (
        suppress(FileNotFoundError, ProcessLookupError),
        open(f"/proc/{pid}/maps", errors="surrogateescape") as maps,
    ):
        lines = (line for line in maps if ".so" in line and "/" in line)
        return {line[line.index("/") : -1].removesuffix(" (deleted)") for line in lines}
    return set()
