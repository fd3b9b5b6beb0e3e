"""Run a Python program as `python` would, under a watch."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from opgen.errors import OpgenError
from opgen.watching.watcher import Watcher


def run_program(watcher: Watcher, target: str, arguments: Sequence[str], is_module: bool) -> bool:
    """Run the program, and say whether it succeeded. If not, the ledger notes how it ended."""
    path, folder, process = Path(target), os.getcwd(), os.getpid()
    if not is_module and not path.exists():
        raise OpgenError(f"cannot run {target}: there is no such file")
    sys.argv = [target, *arguments]
    sys.path.insert(0, folder if is_module else str(path.resolve().parent))
    if is_module and not find_spec(target.partition(".")[0]):
        raise OpgenError(f"cannot run {target}: there is no such module")
    ending = None
    watcher.start()
    try:
        if is_module:
            runpy.run_module(target, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(os.path.abspath(target), run_name="__main__")
    except SystemExit as leaving:
        if os.getpid() != process:
            raise
        if not isinstance(leaving.code, int | None):
            print(leaving.code, file=sys.stderr)
        status = leaving.code if isinstance(leaving.code, int | None) else 1
        ending = f"exited with status {status}" if status else None
    except BaseException as error:
        _show(error)
        ending = f"ended with {type(error).__name__}"
    finally:
        watcher.stop()
    if os.getpid() != process:  # The program has forked, and only its parent reports.
        sys.exit(1 if ending else 0)
    os.chdir(folder)
    if ending:
        watcher.ledger.notes.append(f"the program {ending}; this covers what it ran until then")
    return not ending


def _show(error: BaseException) -> None:
    """The traceback, from the program's first frame."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)
