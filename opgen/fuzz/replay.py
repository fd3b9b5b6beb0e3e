"""Run further cases in order to explain one effect."""

from collections.abc import Iterable

from opgen.detectors.base import Depth
from opgen.detectors.catalogue import detector_of
from opgen.effects import Effect
from opgen.executor.execution import DEATHS, STALLS, Execution, Executor, InternalError, Status
from opgen.fuzz.context import Context
from opgen.inputs.case import Case, fingerprint, footprint

_MOST_CALLS, _MOST_DEEP_CALLS = 600, 40
_COST_OF_A_DEATH = 80
_LARGEST_CASE = 1 << 23


class Replay:
    """Says whether a case shows the effect. Only the detectors for its kind are run."""

    def __init__(self, context: Context, executor: Executor, effect: Effect) -> None:
        self.context, self.executor, self.effect = context, executor, effect
        self.domain, self.failures = context.domain, context.failures[effect]
        seen = self.failures[0].observation(effect)
        assert seen
        self._checks = context.checks(detector_of(seen).depth, effect.kind)
        self._calls_left = _MOST_DEEP_CALLS if self._checks.depth is Depth.DEEP else _MOST_CALLS
        self.deaths = 0
        self._executions: dict[object, Execution] = {}

    @property
    def is_spent(self) -> bool:
        return self._calls_left <= 0

    def shows(self, case: Case) -> bool | None:
        """None if the kernel refuses the case, or if no more calls may be made."""
        return self.verdicts([case])[0]

    def verdicts(self, cases: Iterable[Case]) -> list[bool | None]:
        return [self._verdict(execution) for execution in self.executions(cases)]

    def was_checked(self, execution: Execution) -> bool:
        """Whether the detector of the effect has looked at the call."""
        return execution.depth >= self._checks.depth

    def _verdict(self, execution: Execution | None) -> bool | None:
        if execution and execution.observation(self.effect):
            return True
        return False if execution and execution.returned else None

    def executions(self, cases: Iterable[Case]) -> list[Execution | None]:
        keyed = [(fingerprint(case), case) for case in cases]
        fresh = {
            k: case for k, case in keyed if not self._known(k) and footprint(case) <= _LARGEST_CASE
        }
        fresh = {} if self.is_spent else fresh
        for key, execution in zip(
            fresh, self.executor.run(list(fresh.values()), self._checks), strict=False
        ):
            if execution.status is Status.INTERNAL_ERROR and not self.context.may_be_corrupt:
                raise InternalError(execution.message)
            self._executions[key] = execution
            self.deaths += execution.status in DEATHS
            self._calls_left -= _COST_OF_A_DEATH if execution.status in DEATHS else 1
            if execution.status in STALLS:
                self._calls_left = 0
            if self.is_spent:
                break
        return [self._known(key) for key, _ in keyed]

    def _known(self, key: object) -> Execution | None:
        known = self.context.history.get(key)
        if known and (not known.returned or self.was_checked(known)):
            return known
        return self._executions.get(key)
