"""The child's side of a sandbox."""

import faulthandler
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from pathlib import Path

from opgen.emulator.extension import jit
from opgen.executor import heap, loading
from opgen.executor.execution import Checks, InternalError, Settings, Status
from opgen.executor.harness import Harness, in_one_line
from opgen.executor.process import silence
from opgen.executor.proof import Proof, run_script
from opgen.executor.steps import Steps
from opgen.inputs.case import Case
from opgen.targets.base import Target


class Server:
    """Each public method answers the request of that name."""

    def __init__(self, settings: Settings, log: Path, steps: Path) -> None:
        self._settings, self._steps = settings, Steps(steps)
        self._log = os.open(log, os.O_WRONLY | os.O_APPEND)
        self._entered = ExitStack()
        jit.untimed = self._steps.untimed
        self._file_count = loading.count()

    def load(self, target: Target) -> None:
        self._entered.close()
        self._harness = Harness(target.load(), self._settings, self._steps.announce)
        self._entered.enter_context(self._harness)

    def run(self, cases: Sequence[Case], checks: Checks, notes_files: bool) -> set[str]:
        """Stops early if the device is of no more use. Returns its files, if it has new ones."""
        fitted = self._harness.op.domain.fitted
        for execution in self._harness.run(cases, checks):
            outs = {name: execution.case[name] for name in fitted}
            os.write(self._log, pickle.dumps((outs, *execution[1:])))
            if execution.status is Status.DEVICE_FAULT:
                break
        before, self._file_count = self._file_count, loading.count()
        return loading.files() if notes_files and before != self._file_count else set()

    def prove(self, script: str, scatter: int) -> Proof:
        self._entered.close()
        return run_script(script, scatter)


def serve(
    connection: Connection,
    settings: Settings,
    notes_files: bool,
    log: Path,
    steps: Path,
    folder: Path,
) -> None:
    faulthandler.disable()
    heap.collect_seldom()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    silence()
    loading.ignore_bytecode()
    if notes_files:
        loading.note_opened_files()
    heap.prepare()
    server = Server(settings, log, steps)
    os.chdir(folder)  # Some kernels write files.
    while True:
        verb, *arguments = pickle.loads(connection.recv_bytes())
        try:
            answer = getattr(server, verb)(*arguments)
        except Exception as error:
            answer = InternalError(in_one_line(error))
        connection.send_bytes(pickle.dumps(answer))
