"""Run cases in a child process, so that a crash, a hang or a runaway is just a status."""

import faulthandler
import mmap
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Self

from opgen.detectors.base import Depth
from opgen.executor import heap, provenance
from opgen.executor.execution import Checks, Execution, InternalError, Settings, Status
from opgen.executor.harness import Harness, in_one_line, script_fails
from opgen.executor.process import Child, describe_exit, silence
from opgen.inputs.case import Case
from opgen.targets.base import Target
from opgen.targets.imports import time_to_import

MEMORY_LIMIT = 1 << 30

_POLL_SECONDS = 0.04
# A deep check makes many calls, and may compile the op.
_DEEP_PATIENCE = 6
_IMPATIENCE = 0.1


class _Died(Exception):
    def __init__(self, status: Status, how: str) -> None:
        self.status, self.how = status, how


class Sandbox:
    """The isolated executor. It starts a child when it needs one, and keeps it from op to op.

    A forked child inherits the loaded libraries, and a spawned one loads them again. The child
    writes each execution to a journal, which outlives it, and speaks only when a batch is done.
    """

    def __init__(self, settings: Settings, folder: Path, fork: bool = True) -> None:
        self.settings, self.folder, self.fork = settings, folder, fork
        self._target: Target | None = None
        self._loaded: Target | None = None
        self._child: Child | None = None
        self._prover: Sandbox | None = None
        self._keeps_prover = False
        self._usual_size = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restart()

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def select(self, target: Target, keeps_prover: bool = False) -> None:
        """With `keeps_prover`, reproducers share a process until the next `restart`."""
        self._target, self._keeps_prover = target, keeps_prover

    def run(self, cases: Sequence[Case], checks: Checks) -> Iterator[Execution]:
        patience = _IMPATIENCE if checks.is_impatient else 1
        patience = _DEEP_PATIENCE if checks.depth >= Depth.EXTENDED else patience
        while cases:
            death, is_poisoned = None, False
            try:
                self._load()
                is_poisoned = self._ask(("run", cases, checks), patience * self.settings.timeout)
            except _Died as died:
                death = died
            done = self._read_journal(cases)
            if death and len(done) < len(cases):
                done.append(Execution(cases[len(done)], death.status, death.how))
            if death or is_poisoned:
                self._stop_child()
            yield from done
            cases = cases[len(done) :]

    def fit(self, case: Case) -> Case | None:
        try:
            self._load()
            fitted: Case | None = self._ask(("fit", case), self.settings.timeout)
        except _Died:
            self.restart()
            return None
        return fitted

    def fails(self, script: str, scattered: bool = False) -> bool:
        """In a process that has run none of the fuzzer's cases."""
        prover = self._prover = self._prover or Sandbox(self.settings, self.folder, self.fork)
        prover._target = None if self.fork else self._target
        limit = _DEEP_PATIENCE * self.settings.timeout + 1
        try:
            prover._load()
            return bool(prover._ask(("script", script, scattered), limit))
        except _Died:
            prover.restart()
            return False
        finally:
            if not self._keeps_prover:
                prover.restart()

    def restart(self) -> None:
        self._stop_child()
        if self._prover:
            self._prover.restart()

    def _stop_child(self) -> None:
        if child := self._child:
            provenance.note_libraries(child.pid)
            self._child = self._loaded = None
            child.stop()
            self._journal.close()

    def _load(self) -> None:
        if not self._child:
            self._journal = tempfile.NamedTemporaryFile(dir=self.folder.parent)  # noqa: SIM115
            self._child = Child(
                _serve, self.settings, self._journal.name, self.folder, fork=self.fork
            )
        if self._loaded is not self._target:
            self._ask(("load", self._target), time_to_import(self.settings.timeout))
            self._loaded = self._target
            # A spawned child may hold a CUDA context, which is no part of any call.
            self._usual_size = 0 if self.fork else _resident(self._child.pid)

    def _ask(self, request: tuple[Any, ...], limit: float) -> Any:
        assert self._child
        try:
            self._child.connection.send_bytes(pickle.dumps(request))
            self._wait(self._child, limit)
            answer = pickle.loads(self._child.connection.recv_bytes())
        except (EOFError, OSError):
            raise _Died(Status.CRASH, describe_exit(self._child.wait())) from None
        if isinstance(answer, InternalError):
            raise answer
        return answer

    def _wait(self, child: Child, limit: float) -> None:
        """The limit holds for each case, so it starts again whenever the journal grows."""
        deadline, size = time.monotonic() + limit, -1
        while not child.connection.poll(_POLL_SECONDS):
            usual = max(self._usual_size, _resident(os.getpid()))
            if self._loaded and _resident(child.pid) - usual > MEMORY_LIMIT:
                raise _Died(
                    Status.OUT_OF_MEMORY, f"took more than {MEMORY_LIMIT >> 30} GiB of memory"
                )
            if size != (size := os.fstat(self._journal.fileno()).st_size):
                deadline = time.monotonic() + limit
            elif time.monotonic() > deadline:
                raise _Died(Status.TIMEOUT, f"did not return within {limit:g} s (see --timeout)")

    def _read_journal(self, cases: Sequence[Case]) -> list[Execution]:
        """The child leaves out the part of each case that it was sent."""
        done = []
        with suppress(EOFError, pickle.UnpicklingError):  # It died before it had written them all.
            for case in cases:
                outs, *rest = pickle.load(self._journal)
                done.append(Execution(case | outs if outs else case, *rest))
        return done


def _resident(pid: int) -> int:
    """Bytes of memory in use, where the system tells."""
    with suppress(OSError), open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * mmap.PAGESIZE
    return 0


class _Server:
    """The child's side. Each public method answers the request of that name."""

    def __init__(self, settings: Settings, journal: str, folder: Path) -> None:
        self._settings = settings
        self._journal = os.open(journal, os.O_WRONLY | os.O_APPEND)
        self._entered = ExitStack()
        os.chdir(folder)  # Some kernels write files.

    def load(self, target: Target) -> None:
        self._entered.close()
        self._harness = Harness(target.load(), self._settings)
        self._entered.enter_context(self._harness)

    def run(self, cases: Sequence[Case], checks: Checks) -> bool:
        """Returns whether it stopped early, because the device is of no more use."""
        op = self._harness.op
        for execution in self._harness.run(cases, checks):
            outs = {name: execution.case[name] for name in op.domain.fitted}
            os.write(self._journal, pickle.dumps((outs, *execution[1:])))
            if execution.status is Status.DEVICE_FAULT:
                return True
        return False

    def fit(self, case: Case) -> Case | None:
        return self._harness.fit(case)

    def script(self, script: str, scattered: bool) -> bool:
        self._entered.close()
        return script_fails(script, scattered)


def _serve(connection: Connection, settings: Settings, journal: str, folder: Path) -> None:
    faulthandler.disable()
    heap.collect_seldom()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    silence()
    provenance.start()
    heap.prepare()
    server = _Server(settings, journal, folder)
    while True:
        verb, *arguments = pickle.loads(connection.recv_bytes())
        try:
            answer = getattr(server, verb)(*arguments)
        except Exception as error:
            answer = InternalError(in_one_line(error))
        connection.send_bytes(pickle.dumps(answer))
