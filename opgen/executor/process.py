"""A child process with a pipe to it, forked where that is safe and spawned otherwise."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from opgen.emulator import torch_device

_SECONDS_TO_EXIT = 1


def can_fork() -> bool:
    return hasattr(os, "fork")


def survives_fork() -> bool:
    """Whether the loaded libraries would work in a forked child, which has just one thread."""
    tasks = "/proc/self/task"
    threads = len(os.listdir(tasks)) if os.path.isdir(tasks) else threading.active_count()
    torch = sys.modules.get("torch")
    holds_gpu = torch and torch.cuda.is_initialized() and not torch_device.is_enabled()
    return can_fork() and threads == 1 and not holds_gpu


class Child:
    """Runs `serve(connection, *arguments)`, which must be picklable unless the child is forked."""

    def __init__(self, serve: Callable[..., None], *arguments: Any, fork: bool) -> None:
        if threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGCHLD"):
            # With this ignored, as a library may leave it, no child can be waited for.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        context: Any = multiprocessing.get_context("fork" if fork else "spawn")
        self.connection: Connection
        self.connection, theirs = context.Pipe()
        ours = [self.connection] if fork else []
        self._process = context.Process(target=_run, args=(serve, theirs, ours, arguments))
        self._process.start()
        self.pid: int = self._process.pid
        theirs.close()

    def wait(self) -> int:
        """The exit code of a child that has closed its pipe: negative for a signal."""
        self._process.join(_SECONDS_TO_EXIT)
        self._process.kill()
        self._process.join()
        return int(self._process.exitcode)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
        self._process.close()
        self.connection.close()


def _run(
    serve: Callable[..., None], connection: Connection, inherited: list[Connection], arguments: Any
) -> None:
    for end in inherited:
        end.close()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        serve(connection, *arguments)
    except SystemExit as leaving:  # At once, without waiting for a library's threads.
        os._exit(leaving.code if isinstance(leaving.code, int) else int(bool(leaving.code)))
    except (EOFError, BrokenPipeError):  # The parent has gone.
        os._exit(1)
    os._exit(0)


def describe_exit(code: int) -> str:
    """`crashed with SIGSEGV`, for the exit code of a process that should not have ended."""
    if code >= 0:
        return f"exited with status {code}"
    with suppress(ValueError):
        return f"crashed with {signal.Signals(-code).name}"
    return f"crashed with signal {-code}"


def silence(output: str = os.devnull) -> None:
    """Give the process no input, and send what it prints to a file."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
