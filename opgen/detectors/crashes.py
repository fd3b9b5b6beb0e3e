"""Calls that kill their process, or never return. The sandbox sees these, from outside."""

import multiprocessing
from collections.abc import Callable
from typing import Any, NamedTuple

from opgen.detectors.observation import Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case
from opgen.repro.helpers.common import attempt, raised_by, repeated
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
SECONDS_TO_CRASH = 60


def crash(case: Case, step: Step, how: str, is_out_of_memory: bool) -> Observation:
    if is_out_of_memory and not step.is_valid:  # The check chose the size, as for a huge call.
        detail = f"a check was left out, since the process {how}"
        return Observation(Effect(Kind.HAS_NO_VERDICT, marginal=True), detail)
    kind = Kind.EXHAUSTS_MEMORY if is_out_of_memory else Kind.CRASHES
    limits = SECONDS_TO_CRASH, 2 * MEMORY_LIMIT if is_out_of_memory else None
    return _death(kind, case, step, how, limits)


def stall(case: Case, step: Step, how: str, timeout: float) -> Observation:
    """A check makes many calls, or has a compiler work, so it is no hang if that takes long."""
    if step.check and step.during != BACKWARD:
        return Observation(Effect(Kind.OUTLASTS_CHECK), f"a check {how} {step.during}".rstrip())
    return _death(Kind.HANGS, case, step, how, (timeout, None))


def _death(
    kind: Kind, case: Case, step: Step, how: str, limits: tuple[float, int | None]
) -> Observation:
    claim = Apply(dies, Deferred(step.term or plain_call(case)), *limits)
    effect, detail = Effect(kind, marginal=not step.is_valid), f"the process {how} {step.during}"
    return Observation(effect, detail.rstrip(), claim, needs_autograd=step.needs_autograd)


def loss_of_the_device(case: Case, how: str) -> Observation:
    claim = Apply(loses_the_device, Deferred(plain_call(case)), Helper("synchronize"))
    return Observation(Effect(Kind.FAULTS_DEVICE), f"the process {how}", claim)


def dies(call: Callable[[], Any], timeout: float, memory: int | None) -> bool:
    """Whether a child process fails to get through many such calls. To refuse is right."""

    def once() -> bool:
        raised = raised_by(call)
        return bool(memory and raised and isinstance(raised.error, MemoryError | RuntimeError))

    def in_the_child() -> None:
        if memory:
            import resource

            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        try:
            if not repeated(once, min(timeout / 4, 2)):
                returned.set()
        except Exception:  # It is not the kernel's, so it proves nothing.
            returned.set()
            raise

    processes = multiprocessing.get_context("fork")
    returned, child = processes.Event(), processes.Process(target=in_the_child)
    child.start()
    child.join(timeout)
    child.kill()
    return not returned.is_set()


def loses_the_device(call: Callable[[], Any], synchronize: Callable[[], None]) -> bool:
    """A device reports its fault late, and from then on at every synchronization."""
    raised_by(call)
    return bool(raised_by(lambda: attempt(synchronize)))
