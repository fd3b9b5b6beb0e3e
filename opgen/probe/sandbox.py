"""Call kernels in a child process, so that a crash, a hang or a runaway is just an outcome."""

import faulthandler
import gc
import os
import pickle
import resource
import select
import signal
import time
import traceback
from contextlib import nullcontext, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn, Self

from opgen.backends.base import Backend, Subject
from opgen.errors import OpgenError
from opgen.probe import heap
from opgen.probe.bench import Bench
from opgen.probe.case import Case
from opgen.probe.trial import Depth, Outcome, Trial

MEMORY_LIMIT = 1 << 30
HUNG = "did not return"
SWOLLEN = "took more than"

_POLL_MILLISECONDS = 40


class _Died(Exception):
    """The message says how."""


class Sandbox:
    """A child is forked when one is needed, and inherits the loaded libraries.

    `subjects` are all the ops that it may be asked for, each with the backend of its arrays.
    """

    def __init__(
        self, subjects: dict[Any, tuple[Backend, Subject]], seed: int, timeout: float
    ) -> None:
        self.subjects, self.seed, self.timeout = subjects, seed, timeout
        self._pid = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    @property
    def is_running(self) -> bool:
        return bool(self._pid)

    def run(self, key: Any, case: Case, depth: Depth) -> Outcome:
        try:
            outcome: Outcome = self._ask("run", key, case, depth)
        except _Died as death:
            return Outcome(case, crash=str(death))
        return outcome

    def fit(self, key: Any, case: Case) -> Case | None:
        """The case with its out= arguments fitted, or None if the twin does not get that far."""
        with suppress(_Died):
            fitted: Case | None = self._ask("fit", key, case, None)
            return fitted
        return None

    def fails(self, script: str, scattered: bool = False) -> bool:
        """Whether a script, in a process that has called no kernel, fails on its last statement."""
        with Sandbox({}, self.seed, 2 * self.timeout + 1) as fresh, suppress(_Died):
            return bool(fresh._ask("script", scattered, script, None))
        return False

    def stop(self) -> int:
        """End the child, and return its wait status."""
        if not self._pid:
            return 0
        pid, self._pid = self._pid, 0
        self._connection.close()
        os.kill(pid, signal.SIGKILL)
        return os.waitpid(pid, 0)[1]

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        self._pid = os.fork()
        if not self._pid:
            self._connection.close()
            _Child(self).serve(theirs)
        theirs.close()
        self._poll = select.poll()
        self._poll.register(self._connection, select.POLLIN)

    def _ask(self, *request: Any) -> Any:
        if not self._pid:
            self._start()
        try:
            self._connection.send_bytes(pickle.dumps(request))
            self._wait()
            failure, answer = pickle.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise _Died(self._cause_of_death()) from None
        if failure:
            raise OpgenError(f"a fault in opgen itself, please report it:\n{failure}")
        return answer

    def _wait(self) -> None:
        deadline = time.monotonic() + self.timeout
        while not self._poll.poll(_POLL_MILLISECONDS):
            if _resident(self._pid) - _resident(os.getpid()) > MEMORY_LIMIT:
                self.stop()
                raise _Died(f"{SWOLLEN} {MEMORY_LIMIT >> 30} GiB of memory")
            if time.monotonic() > deadline:
                self.stop()
                raise _Died(f"{HUNG} within {self.timeout:g} s")

    def _cause_of_death(self) -> str:
        code = os.waitstatus_to_exitcode(self.stop())
        if code >= 0:
            return f"exited with status {code}"
        with suppress(ValueError):
            return f"was killed by {signal.Signals(-code).name}"
        return f"was killed by signal {-code}"


def _resident(pid: int) -> int:
    """Bytes of memory in use, where the system tells."""
    with suppress(OSError), open(f"/proc/{pid}/statm") as statm:
        return int(statm.read().split()[1]) * resource.getpagesize()
    return 0


class _Child:
    def __init__(self, sandbox: Sandbox) -> None:
        self.subjects, self.seed = sandbox.subjects, sandbox.seed
        self.benches: dict[Backend, Bench] = {}
        self.trials: dict[Any, Trial] = {}

    def serve(self, connection: Connection) -> NoReturn:
        status = 1
        try:
            _isolate()
            while True:
                request = pickle.loads(connection.recv_bytes())
                reply: tuple[str | None, Any]
                try:
                    reply = None, self._answer(*request)
                except Exception:
                    reply = traceback.format_exc(), None
                connection.send_bytes(pickle.dumps(reply))
        except SystemExit as leaving:
            status = leaving.code if isinstance(leaving.code, int) else int(bool(leaving.code))
        finally:
            os._exit(status)

    def _answer(self, verb: str, key: Any, body: Any, depth: Depth) -> Any:
        if verb == "script":
            with heap.scattered() if key else nullcontext():
                return _fails_at_the_end(body)
        if key not in self.trials:
            backend, subject = self.subjects[key]
            if backend not in self.benches:
                self.benches[backend] = Bench(backend, self.seed)
            self.trials = {key: Trial(self.benches[backend], subject)}
        if verb == "run":
            return self.trials[key].run(body, depth)
        with suppress(Exception):
            return self.trials[key].oracle.fit(body)[0]
        return None


def _isolate() -> None:
    faulthandler.disable()
    gc.set_threshold(20_000)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)
    heap.keep_freed_memory()
    heap.fill_new_memory()


def _fails_at_the_end(script: str) -> bool:
    try:
        exec(compile(script, "<reproducer>", "exec"), {"__name__": "__main__"})
    except AssertionError as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return frame.filename == "<reproducer>"
    except Exception:
        return False
    return False
