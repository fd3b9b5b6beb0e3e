"""Journals the calls at which the host waits for the device, with the line that makes each."""

import inspect
import linecache
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import IntEnum
from typing import NoReturn

from opgen.emulator import journal
from opgen.emulator.faults import FaultKind, KernelFault, NotCoveredError, SourceLine

_MESSAGE = "called a synchronizing CUDA operation"
_NOT_THE_USERS = frozenset({"torch", "triton", "opgen", *sys.stdlib_module_names})
_IS_OPGENS_OWN = ContextVar("opgen_own_wait", default=False)
# Each gives the innermost line on the stack that is in one extension's source.
NATIVE_CALLERS: list[Callable[[], SourceLine | None]] = []


class SyncDebugMode(IntEnum):
    DEFAULT = 0
    WARN = 1
    ERROR = 2


_debug_mode = SyncDebugMode.DEFAULT


def sync_debug_mode() -> int:
    return int(_debug_mode)


def set_sync_debug_mode(mode: int) -> None:
    global _debug_mode
    _debug_mode = SyncDebugMode(mode)


def note_wait(call: str) -> bool:
    """Journal a wait. Returns whether the program has asked for an error at each."""
    if _IS_OPGENS_OWN.get():
        return False
    if journal.is_open():
        summary = f"the host waits for the device in {call}"
        journal.record(KernelFault(FaultKind.HOST_SYNC, summary, line=calling_line()))
    if _debug_mode is SyncDebugMode.WARN:
        warnings.warn(_MESSAGE, stacklevel=1)
    return _debug_mode is SyncDebugMode.ERROR


def host_waits(call: str) -> None:
    if note_wait(call):
        raise RuntimeError(_MESSAGE)


@contextmanager
def unjournalled() -> Iterator[None]:
    """For opgen's own copies to and from the device, which are none of the op's doing."""
    token = _IS_OPGENS_OWN.set(True)
    try:
        yield
    finally:
        _IS_OPGENS_OWN.reset(token)


def not_covered(construct: str) -> NoReturn:
    raise journal.record(NotCoveredError(construct, calling_line()))


def calling_line() -> SourceLine | None:
    """The innermost line of a user's function. An op that is written in C++ may have none."""
    if line := next(filter(None, (find() for find in NATIVE_CALLERS)), None):
        return line
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS:
            path, number = frame.f_code.co_filename, frame.f_lineno
            return SourceLine(path, number, linecache.getline(path, number).strip())
        frame = frame.f_back
    return None
