"""Calls that kill their process, or never return. The sandbox sees these, from outside."""

import os
import signal
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case
from opgen.repro.helpers.common import attempt, raised_by
from opgen.repro.terms import Apply, Deferred, Helper, Term, plain_call


class Step(NamedTuple):
    """What a process is about to do: the observed call, or a `term` for the check of that name.

    `outs` are the case's fitted arguments. The rest is as the detector has it.
    """

    outs: Case
    check: str = ""
    term: Term = None
    during: str = ""
    is_valid: bool = True
    needs_autograd: bool = False


# The call of the functional form or of the reference, which answers for itself.
BASELINE = "baseline"
BACKWARD = "in the backward pass"
MEMORY_LIMIT = 1 << 30
_MOST_CALLS = 3000
# No kernel that ends its process gives this status.
_SURVIVED = 93


def crash(
    case: Case, step: Step, how: str, is_out_of_memory: bool, timeout: float, earlier_steps: int
) -> Observation:
    """It may take as many calls as its process had made, and a step is often several."""
    if is_out_of_memory and not step.is_valid:  # The check chose the size, as for a huge call.
        detail = f"a check was left out, since the process {how}"
        return Observation(Effect(Kind.HAS_NO_VERDICT, marginal=True), detail)
    kind = Kind.EXHAUSTS_MEMORY if is_out_of_memory else Kind.CRASHES
    calls = min(4 * earlier_steps + 50, _MOST_CALLS)
    memory = 2 * MEMORY_LIMIT if is_out_of_memory else None
    return _fatal(kind, case, step, how, timeout, calls, memory)


def stall(case: Case, step: Step, how: str, timeout: float) -> Observation:
    """A check makes many calls, or has a compiler work, so it is no hang if that takes long."""
    if step.check and step.during != BACKWARD:
        return Observation(Effect(Kind.OUTLASTS_CHECK), f"a check {how} {step.during}".rstrip())
    return _fatal(Kind.HANGS, case, step, how, timeout, _MOST_CALLS, None)


def _fatal(kind: Kind, case: Case, step: Step, how: str, *limits: float | None) -> Observation:
    claim = Apply(dies, Deferred(step.term or plain_call(case)), *limits)
    effect, detail = Effect(kind, marginal=not step.is_valid), f"the process {how} {step.during}"
    return Observation(effect, detail.rstrip(), claim, needs_autograd=step.needs_autograd)


def loss_of_the_device(case: Case, how: str) -> Observation:
    claim = Apply(loses_the_device, Deferred(plain_call(case)), Helper("synchronize"))
    return Observation(Effect(Kind.FAULTS_DEVICE), f"the process {how}", claim)


def dies(call: Callable[[], Any], timeout: float, calls: int, memory: int | None) -> bool:
    """Whether a child process fails to get through so many such calls. To refuse is right."""

    def survives() -> bool:
        if memory:
            import resource

            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        start, limit = time.monotonic(), timeout
        for done in range(1, calls + 1):
            signal.setitimer(signal.ITIMER_REAL, limit)
            raised = raised_by(call)
            if memory and raised and isinstance(raised.error, MemoryError | RuntimeError):
                return False
            if (seconds := time.monotonic() - start) > 2:
                break
            # A corrupted heap may hang the process, and by now it is known how long a call takes.
            limit = min(timeout, 1 + 100 * seconds / done)
        return True

    if not (pid := os.fork()):
        status = _SURVIVED  # An exception that is not the kernel's proves nothing.
        try:
            status = _SURVIVED if survives() else 1
        except SystemExit:
            status = 1
        finally:
            os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) != _SURVIVED


def loses_the_device(call: Callable[[], Any], synchronize: Callable[[], None]) -> bool:
    """A device reports its fault late, and from then on at every synchronization."""
    raised_by(call)
    return bool(raised_by(lambda: attempt(synchronize)))
