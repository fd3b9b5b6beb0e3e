"""Record the files that a process reads, so that a cached result can tell when it is stale.

Each is written to a log as it is opened, so that the record outlives a crash.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

# Stands in the log for something that cannot be tracked, such as what another program has read.
UNKNOWN = "?"
# After a folder's path: all of its names matter, or only those that can be imported.
LISTED, IMPORTABLE = "/*", "/*.py"
# A spawned process finds its log through this.
_VARIABLE = "OPGEN_FILE_LOG"
_ACCOUNTED_FOR = frozenset({"opgen", "numpy", "torch", "cupy", "cuda"})
_STARTS_A_PROGRAM = frozenset({"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec"})

_logs: list[int] = []
_seen: set[str] = set()


def start(log: Path | None = None) -> None:
    """Write to this log from now on, or else to the one that the parent process has."""
    if log:
        os.environ[_VARIABLE] = str(log)
    if _VARIABLE in os.environ and (log or not _logs):
        if not _logs:
            sys.addaudithook(_audit)
        _logs.append(os.open(os.environ[_VARIABLE], os.O_WRONLY | os.O_CREAT | os.O_APPEND))


def note(path: str) -> None:
    if _logs and path not in _seen:
        _seen.add(path)
        os.write(_logs[-1], os.fsencode(path) + b"\0")


def note_libraries(pid: int) -> None:
    """The shared libraries of a process, which native code loads without Python's knowledge."""
    with (
        suppress(FileNotFoundError, ProcessLookupError),
        open(f"/proc/{pid}/maps", errors="surrogateescape") as maps,
    ):
        for line in maps if _logs else ():
            if ".so" in line:
                note(line[line.index("/") : -1])


def read(log: Path) -> set[str]:
    """The files in this process's log, with its modules and libraries."""
    for module in list(sys.modules.values()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            note(os.path.abspath(file))
    for folder in sys.path:
        note(os.path.abspath(folder) + IMPORTABLE)
    note_libraries(os.getpid())
    return set(map(os.fsdecode, filter(None, log.read_bytes().split(b"\0"))))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        if arguments[2] & (os.O_WRONLY | os.O_RDWR) == 0:
            path = os.path.abspath(os.fsdecode(arguments[0]))
            note(
                source_from_cache(path)
                if f"__pycache__{os.sep}" in path and path.endswith(".pyc")
                else path
            )
    elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
        is_import = "importlib" in next(_callers(sys._getframe(1)))
        folder = os.path.abspath(os.fsdecode(arguments[0] or "."))
        note(folder + (IMPORTABLE if is_import else LISTED))
    elif event in _STARTS_A_PROGRAM or event == "socket.connect":
        caller = next(
            (
                n
                for n in _callers(sys._getframe(1))
                if n.partition(".")[0] not in sys.stdlib_module_names
            ),
            "",
        )
        if caller.partition(".")[0] not in _ACCOUNTED_FOR or caller.endswith("cpp_extension"):
            note(UNKNOWN)


def _callers(frame: FrameType | None) -> Iterator[str]:
    while frame:
        yield str(frame.f_globals.get("__name__"))
        frame = frame.f_back
