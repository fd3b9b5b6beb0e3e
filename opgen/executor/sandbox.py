"""Run cases in a child process, so that a crash, a hang or a runaway is just an observation."""

import mmap
import os
import pickle
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import Any, Self

from opgen.detectors import crashes
from opgen.detectors.crashes import BASELINE, MEMORY_LIMIT
from opgen.executor import loading
from opgen.executor.execution import Checks, Execution, InternalError, Settings, Status
from opgen.executor.harness import DEEP_PATIENCE
from opgen.executor.process import Child, describe_exit
from opgen.executor.proof import Proof
from opgen.executor.server import serve
from opgen.executor.steps import Steps
from opgen.inputs.case import Case
from opgen.targets.base import Target
from opgen.targets.imports import time_to_import

_POLL_SECONDS = 0.04
# A reproducer may have to import and compile, and has a timeout of its own.
_SECONDS_TO_PROVE, _SPARE_SECONDS = 60, 3


class _Crashed(Exception):
    def __init__(self, status: Status, how: str, seconds: float = 0.0) -> None:
        self.status, self.how, self.seconds = status, how, seconds


class Sandbox:
    """The isolated executor. It starts a child when it needs one, and keeps it from op to op.

    A forked child inherits the loaded libraries, and a spawned one loads them again. The child
    writes each execution to a log, which outlives it, and speaks only when a batch is done.
    """

    def __init__(
        self, settings: Settings, folder: Path, fork: bool = True, notes_files: bool = False
    ) -> None:
        self.settings, self.folder, self.fork = settings, folder, fork
        self._target: Target | None = None
        self._loaded: Target | None = None
        self._child: Child | None = None
        self._prover: Sandbox | None = None
        self._keeps_prover = False
        self._usual_size = self._steps_at_load = 0
        self._notes_files = notes_files
        self._files: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.restart()

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def select(self, target: Target, keeps_prover: bool = False) -> None:
        """With `keeps_prover`, reproducers share a process until the next `restart`."""
        self._target, self._keeps_prover, self._loaded = target, keeps_prover, None

    def take_files(self) -> set[str]:
        """The modules, data and libraries that its children have had since this was last asked."""
        files, self._files = self._files, set()
        return files | (loading.libraries(self._child.pid) if self._child else set())

    def run(self, cases: Sequence[Case], checks: Checks) -> Iterator[Execution]:
        while cases:
            crash = None
            try:
                self._load()
                self._files |= self._ask(("run", cases, checks, self._notes_files))
            except _Crashed as crashed:
                crash = crashed
            done = self._read_log(cases)
            step = self._steps.last() if crash else None
            age = self._steps.progress()[0] - self._steps_at_load
            if crash or done[-1].status is Status.DEVICE_FAULT:
                self._stop_child()
            yield from done
            cases = cases[len(done) :]
            if crash and step and cases:
                yield self._after_a_crash(cases[0], checks, step, crash, age)
                cases = cases[1:]
                if crash.status is Status.TIMEOUT:  # One wait is enough for a finding.
                    checks = checks._replace(is_impatient=True)

    def _after_a_crash(
        self, case: Case, checks: Checks, step: crashes.Step, crash: _Crashed, age: int
    ) -> Execution:
        """A crash in one check costs none of the others, which run again in a new process.

        `age` is how many steps the process had taken for this op.
        """
        if step.check == BASELINE:
            return Execution.lost_to(case, crash.status, crash.how)
        if crash.status is Status.TIMEOUT:
            seen = crashes.stall(case | step.outs, step, crash.how, self.settings.timeout)
        else:
            is_greedy = crash.status is Status.OUT_OF_MEMORY
            limit = self.settings.timeout * (DEEP_PATIENCE if step.check else 1)
            seen = crashes.crash(case | step.outs, step, crash.how, is_greedy, limit, age)
        if not step.check:
            lost = Execution.lost_to(case | step.outs, crash.status, crash.how, seen)
            return lost._replace(seconds=crash.seconds)
        (again,) = self.run([case], checks._replace(muted=(*checks.muted, step.check)))
        observations, lost_ones = (*again.observations, seen), (*again.lost, crash.status)
        return again._replace(observations=observations, lost=lost_ones)

    def prove(self, script: str, scatter: int = 0, is_fresh: bool = True) -> Proof:
        """In a process that has run no case of the fuzzer's, and if it `is_fresh` nothing."""
        if self._prover and is_fresh and not self._keeps_prover:
            self._prover.restart()
        prover = self._prover = self._prover or Sandbox(self.settings, self.folder, self.fork)
        prover._target = None if self.fork else self._target
        limit = max(DEEP_PATIENCE * self.settings.timeout + _SPARE_SECONDS, _SECONDS_TO_PROVE)
        try:
            prover._load()
            proof: Proof = prover._ask(("prove", script, scatter), limit)
        except _Crashed:
            prover.restart()
            return Proof.BREAKS
        return proof

    def restart(self) -> None:
        self._stop_child()
        if self._prover:
            self._prover.restart()

    def _stop_child(self) -> None:
        if child := self._child:
            if self._notes_files:
                self._files |= loading.libraries(child.pid)
            self._child = self._loaded = None
            child.stop()
            self._log.close()
            self._steps.path.unlink()

    def _load(self) -> None:
        if not self._child:
            self._log = tempfile.NamedTemporaryFile(dir=self.folder.parent)  # noqa: SIM115
            self._steps, self._steps_at_load = Steps(Path(f"{self._log.name}.steps")), 0
            paths = Path(self._log.name), self._steps.path, self.folder
            self._child = Child(serve, self.settings, self._notes_files, *paths, fork=self.fork)
        if self._loaded is not self._target:
            self._ask(("load", self._target), time_to_import(self.settings.timeout))
            self._loaded, self._steps_at_load = self._target, self._steps.progress()[0]
            # A spawned child may hold a CUDA context, which is no part of any call.
            self._usual_size = 0 if self.fork else _resident(self._child.pid)

    def _ask(self, request: tuple[Any, ...], limit: float | None = None) -> Any:
        assert self._child
        try:
            self._child.connection.send_bytes(pickle.dumps(request))
            self._wait(self._child, limit, is_loading=request[0] == "load")
            answer = pickle.loads(self._child.connection.recv_bytes())
        except (EOFError, OSError):
            raise _Crashed(Status.CRASH, describe_exit(self._child.wait())) from None
        if isinstance(answer, InternalError):
            raise answer
        return answer

    def _wait(self, child: Child, limit: float | None, is_loading: bool) -> None:
        """With no `limit`, each step has its own. Time spent waiting for a core does not count."""
        current, start = None, 0.0
        while not child.connection.poll(_POLL_SECONDS):
            usual = max(self._usual_size, _resident(os.getpid()))
            if not is_loading and _resident(child.pid) - usual > MEMORY_LIMIT:
                how = f"took more than {MEMORY_LIMIT >> 30} GiB of memory"
                raise _Crashed(Status.OUT_OF_MEMORY, how)
            (step, patience), now = self._steps.progress(), time.monotonic() - _queued(child.pid)
            allowed = limit or (patience or 1) * self.settings.timeout
            if step != current or patience == inf:
                current, start = step, now
            elif now - start > allowed:
                how = f"did not return within {allowed:g} s (see --timeout)"
                raise _Crashed(Status.TIMEOUT, how, allowed)

    def _read_log(self, cases: Sequence[Case]) -> list[Execution]:
        """The child leaves out the part of each case that it was sent."""
        done = []
        with suppress(EOFError, pickle.UnpicklingError):  # It died before it had written them all.
            for case in cases:
                outs, *rest = pickle.load(self._log)
                done.append(Execution(case | outs if outs else case, *rest))
        return done


def _resident(pid: int) -> int:
    """Bytes of memory in use, where the system tells."""
    with suppress(OSError), open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * mmap.PAGESIZE
    return 0


def _queued(pid: int) -> float:
    """Seconds that a process has waited for a free core, where the system tells."""
    with suppress(OSError), open(f"/proc/{pid}/schedstat") as schedstat:
        return int(schedstat.read().split()[1]) / 1e9
    return 0.0
