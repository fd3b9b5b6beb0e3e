"""Run a Python program as `python` would, under a watch."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from signal import strsignal

from opgen.errors import OpgenError
from opgen.watching.supervisor import supervise
from opgen.watching.watcher import Watcher


def run_program(watcher: Watcher, target: str, arguments: Sequence[str], is_module: bool) -> None:
    """Run the program to its end. If it fails, the ledger's `stopped` says how."""
    path, folder = Path(target), os.getcwd()
    if not is_module and not path.exists():
        raise OpgenError(f"cannot run {target}: there is no such file")
    sys.argv = [target, *arguments]
    first = folder if is_module else str(path.resolve().parent)
    sys.path.insert(0, first)
    if is_module and not find_spec(target.partition(".")[0]):
        raise OpgenError(f"cannot run {target}: there is no such module")
    run = partial(_run, watcher, target, is_module)
    # Elsewhere a process that has been forked may not use the system's libraries.
    status = supervise(watcher, run) if sys.platform == "linux" else run()
    os.chdir(folder)
    sys.path.remove(first)
    if status and not watcher.ledger.stopped:
        watcher.ledger.stopped = _stopped(f"exited with status {status}")
    if status < 0:
        watcher.ledger.stopped = _stopped(f"was killed by signal {-status} ({strsignal(-status)})")


def _run(watcher: Watcher, target: str, is_module: bool) -> int:
    """Returns the exit status that Python would have."""
    watcher.start()
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except SystemExit as leaving:
        if isinstance(leaving.code, int | None):
            return (leaving.code or 0) % 256
        print(leaving.code, file=sys.stderr)
        return 1
    except BaseException as error:
        _show(error)
        watcher.ledger.stopped = _stopped(f"ended with {type(error).__name__}")
        return 1
    finally:
        watcher.stop()
    return 0


def _stopped(ending: str) -> str:
    return f"the program {ending}; this covers what it ran until then"


def _show(error: BaseException) -> None:
    """The stack from the program's first frame, headed so that it is not taken for opgen's."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        trace = trace.tb_next
    text = "".join(traceback.format_exception(type(error), error, trace))
    print(text.replace("Traceback (most", "The program raised (most", 1), end="", file=sys.stderr)
