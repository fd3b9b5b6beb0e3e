"""Record the files that a process reads, so that a cached result can tell when it is stale.

Each is written to a log as it is opened, so that the record outlives a crash.
"""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from importlib.util import source_from_cache
from pathlib import Path
from types import FrameType
from typing import Any

# Stands in the log for something that cannot be tracked, such as what another program has read.
UNKNOWN = "?"
# After a folder's path: all of its names matter, those that can be imported, or its libraries.
LISTED, IMPORTABLE, LIBRARIES = "/*", "/*.py", "/*.so"
# A spawned process finds its log through this.
_VARIABLE = "OPGEN_FILE_LOG"
_ACCOUNTED_FOR = frozenset({"opgen", "numpy", "torch", "cupy", "cuda"})
_REACHES_OUT = frozenset(
    {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", "socket.connect"}
)
# Native code opens these files. Each event has the path at this position.
_OPENS_NATIVELY = {"import": 1, "ctypes.dlopen": 0, "sqlite3.connect": 0}
_READS_NOTHING_OLD = os.O_WRONLY | os.O_TRUNC | os.O_EXCL
# `exists`, `is_file` and `resolve` rest on these, for which Python has no audit event.
_PROBES = ("stat", "lstat", "access")
_MOST_TEMPORARY = 256

_logs: list[int] = []
_seen: set[str] = set()
# What the process has made for itself holds nothing from an earlier time.
_temporary: deque[str] = deque(maxlen=_MOST_TEMPORARY)


def start(log: Path | None = None) -> None:
    """Write to this log from now on, or else to the one that the parent process has."""
    if log:
        os.environ[_VARIABLE] = str(log)
    if _VARIABLE in os.environ and (log or not _logs):
        if not _logs:
            sys.addaudithook(_audit)
            for name in _PROBES:
                setattr(os, name, _noting(getattr(os, name)))
        _logs.append(os.open(os.environ[_VARIABLE], os.O_WRONLY | os.O_CREAT | os.O_APPEND))


def note(path: str) -> None:
    if _logs and path not in _seen:
        _seen.add(path)
        if not any(path.startswith(own) for own in _temporary):
            os.write(_logs[-1], os.fsencode(path) + b"\0")


def note_libraries(pid: int) -> None:
    """The shared libraries of a process, which native code loads without Python's knowledge.

    The system names each by its real path, so its folder stands for the links that led there.
    """
    with (
        suppress(FileNotFoundError, ProcessLookupError),
        open(f"/proc/{pid}/maps", errors="surrogateescape") as maps,
    ):
        for line in maps if _logs else ():
            if ".so" in line and "/" in line:
                path = line[line.index("/") : -1].removesuffix(" (deleted)")
                note(path)
                note(os.path.dirname(path) + LIBRARIES)


def read(log: Path) -> set[str]:
    """The files in this process's log, with its modules and libraries."""
    for module in list(sys.modules.values()):
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str):
            _note_file(file)
    for folder in sys.path:
        note(os.path.abspath(folder) + IMPORTABLE)
    for folder in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
        note(os.path.abspath(folder) + LIBRARIES)
    note_libraries(os.getpid())
    return set(map(os.fsdecode, filter(None, log.read_bytes().split(b"\0"))))


def _note_file(given: object) -> None:
    """A file that is given by its descriptor was noted when it was opened."""
    if isinstance(given, str | bytes | os.PathLike):
        path = os.path.abspath(os.fsdecode(given))
        if path.endswith(".pyc"):
            with suppress(ValueError):  # Then it is a module with no source.
                path = source_from_cache(path)
        note(path)


def _noting(probe: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(probe)
    def noted(path: Any, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("dir_fd") is None:
            _note_file(path)
        return probe(path, *args, **kwargs)

    # `shutil` looks a function up in these sets, to learn which arguments it takes.
    for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        able.update([noted] * (probe in able))
    return noted


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        if not arguments[2] & _READS_NOTHING_OLD:
            _note_file(arguments[0])
    elif event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
        _temporary.append(os.path.abspath(os.fsdecode(arguments[0])))
    elif event in _OPENS_NATIVELY:
        _note_file(arguments[_OPENS_NATIVELY[event]])
    elif event in ("os.listdir", "os.scandir") and not isinstance(arguments[0], int):
        is_import = "importlib" in next(_callers(sys._getframe(1)))
        folder = os.path.abspath(os.fsdecode(arguments[0] or "."))
        note(folder + (IMPORTABLE if is_import else LISTED))
    elif event in _REACHES_OUT:
        callers = _callers(sys._getframe(1))
        caller = next((n for n in callers if _package(n) not in sys.stdlib_module_names), "")
        if _package(caller) not in _ACCOUNTED_FOR or caller.endswith("cpp_extension"):
            note(UNKNOWN)


def _package(module: str) -> str:
    return module.partition(".")[0]


def _callers(frame: FrameType | None) -> Iterator[str]:
    while frame:
        yield str(frame.f_globals.get("__name__"))
        frame = frame.f_back
