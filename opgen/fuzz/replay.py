"""Run further cases in order to explain one effect."""

from collections.abc import Iterable

from opgen.detectors.observation import Depth
from opgen.effects import Effect
from opgen.executor.execution import STALLS, Execution, Executor, Status
from opgen.fuzz.context import Context
from opgen.inputs.case import Case, fingerprint, footprint
from opgen.inputs.edits import Edit

_MOST_CALLS, _MOST_DEEP_CALLS = 600, 40
_COST_OF_A_CRASH = 80
_LARGEST_CASE = 1 << 23


class Replay:
    """Says whether a case shows the effect. Only the detectors for its kind are run."""

    def __init__(self, context: Context, executor: Executor, effect: Effect, depth: Depth) -> None:
        self.context, self.executor, self.effect = context, executor, effect
        self.domain, self.failures = context.domain, context.failures.get(effect, [])
        self._checks = context.checks(depth, effect.kind)
        self._calls_left = _MOST_DEEP_CALLS if depth is Depth.DEEP else _MOST_CALLS
        self.crashes = 0
        shown = (
            each
            for each in self.failures
            if (seen := each.observation(effect)) and seen.depth is not None
        )
        self._executions = {fingerprint(each.case): each for each in shown}

    @property
    def is_spent(self) -> bool:
        return self._calls_left <= 0

    @property
    def sees_accesses(self) -> bool:
        """Whether a stray read shows as it is made, and not only in the results."""
        return self._checks.depth is Depth.SINGLE

    def shows(self, case: Case) -> bool | None:
        """None if the kernel refuses the case, or if no more calls may be made."""
        return self.verdicts([case])[0]

    def verdicts(self, cases: Iterable[Case]) -> list[bool | None]:
        return [self._verdict(execution) for execution in self.executions(cases)]

    def is_ended_by(self, case: Case, edits: Iterable[Edit]) -> bool:
        """Whether one of the edits gives an accepted call that lacks the effect."""
        return False in self.verdicts(edit.apply(case) for edit in edits)

    def is_displaced_by(self, case: Case, edits: Iterable[Edit]) -> bool:
        """Whether one of the edits has another fault stop the kernel, as a second flaw would."""
        return any(
            each and each.status is Status.FAULT and not each.observation(self.effect)
            for each in self.executions(edit.apply(case) for edit in edits)
        )

    def was_checked(self, execution: Execution) -> bool:
        """Whether the detector of the effect has looked at the call."""
        is_selected = self.effect in self.context.failures
        return execution.depth >= self._checks.depth and is_selected

    def _verdict(self, execution: Execution | None) -> bool | None:
        if execution and execution.observation(self.effect):
            return True
        return False if execution and execution.returned else None

    def executions(self, cases: Iterable[Case]) -> list[Execution | None]:
        keyed = [(fingerprint(case), case) for case in cases]
        fresh = {
            key: case
            for key, case in keyed
            if not self.is_spent and not self._known(key) and footprint(case) <= _LARGEST_CASE
        }
        executions = self.executor.run(list(fresh.values()), self._checks)
        for key, execution in zip(fresh, executions, strict=False):
            self._executions[key] = execution
            self.context.record_crash(execution)
            self.crashes += len(execution.lost)
            self._calls_left -= 1 + _COST_OF_A_CRASH * len(execution.lost)
            if not set(execution.lost).isdisjoint(STALLS):
                self._calls_left = 0
            if self.is_spent:
                break
        return [self._known(key) for key, _ in keyed]

    def _known(self, key: object) -> Execution | None:
        if key not in self._executions and (known := self.context.history.get(key)):
            return known if not known.returned or self.was_checked(known) else None
        return self._executions.get(key)
