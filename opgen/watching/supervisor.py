"""Run a watched program in a child process, so that the report outlives it however it ends.

A program may leave by `os._exit` or `exec`, be killed, or crash on the memory that an op corrupted.
So each of its processes appends to a log whenever it has learnt something new of an op.
"""

import ctypes
import os
import pickle
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

from opgen.errors import OpgenError
from opgen.watching.ledger import Ledger, Tally
from opgen.watching.watcher import Watcher

_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_PR_SET_PDEATHSIG = 1
_CUT_SHORT = "the program left by os._exit or exec, so not all of its calls are counted"


def supervise(watcher: Watcher, run: Callable[[], int]) -> int:
    """Call `run` in a child, and add what that saw to the watcher's ledger. For Linux.

    Returns the child's exit status, which is negative for a signal.
    """
    folder = Path(tempfile.mkdtemp(prefix="opgen-watch-"))
    awaited = {signal.SIGCHLD, *(signal.Signals[name] for name in _PASSED_ON)}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.fork()
    if not child:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        log = _Log(folder, watcher.ledger)
        watcher.context.on_change = log.add_if_changed
        status = run()
        log.close()
        sys.exit(status)
    try:
        status = _wait(child, awaited)
        _read_logs(folder, child, watcher.ledger, has_failed=bool(status))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return status


def _wait(child: int, awaited: set[signal.Signals]) -> int:
    while True:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        caught = signal.sigwaitinfo(awaited)
        # A signal from the terminal has no sender, and has reached the child already.
        if caught.si_signo != signal.SIGCHLD and caught.si_pid:
            os.kill(child, caught.si_signo)


class _Log:
    """A file for each process, of tallies as they change, and of the whole ledger at the end."""

    def __init__(self, folder: Path, ledger: Ledger) -> None:
        self._folder, self._ledger = folder, ledger
        self._logged: dict[int, Hashable] = {}
        os.register_at_fork(after_in_child=ledger.restart_counts)

    def add_if_changed(self, tally: Tally) -> None:
        if self._logged.get(id(tally)) != (milestones := tally.milestones):
            self._logged[id(tally)] = milestones
            self._append(tally)

    def close(self) -> None:
        self._append(self._ledger)

    def _append(self, record: Tally | Ledger) -> None:
        # The file is opened each time, since a program may close descriptors that are not its own.
        try:
            with (self._folder / str(os.getpid())).open("ab") as file:
                pickle.dump(record, file)
        except OSError:  # The program goes on, and the missing folder tells the parent.
            shutil.rmtree(self._folder, ignore_errors=True)


def _read_logs(folder: Path, child: int, ledger: Ledger, has_failed: bool) -> None:
    if not folder.is_dir():
        raise OpgenError(f"what the watch saw is lost, since it could not be kept in {folder}")
    own, is_whole = _read(folder / str(child))
    ledger.absorb(own)
    ledger.stopped = own.stopped
    for path in sorted(folder.iterdir()):
        if path.name != str(child):
            ledger.absorb(_read(path)[0])
    if not is_whole and not has_failed:
        ledger.notes.append(_CUT_SHORT)


def _read(path: Path) -> tuple[Ledger, bool]:
    """What one process saw, and whether its log was closed. The last record may be cut off."""
    ledger = Ledger()
    with suppress(FileNotFoundError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
        while isinstance(record := pickle.load(file), Tally):
            ledger.tallies[record.key] = record
        return record, True
    return ledger, False
