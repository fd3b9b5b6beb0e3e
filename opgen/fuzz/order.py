"""Find state that outlives a call, by making the same calls in another order in a new process.

A cache whose key lacks an argument, or a static that the first call sets, gives the same wrong
answer for the rest of its process. So nothing within that process can show it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

from opgen.detectors.observation import Observation
from opgen.detectors.run import Run
from opgen.detectors.state import State, after_calls
from opgen.detectors.tolerance import tolerance_of
from opgen.effects import Effect, Kind
from opgen.executor.execution import Checks, Execution, Executor, Status
from opgen.fuzz.context import Context
from opgen.fuzz.stages.survey import varied
from opgen.fuzz.validity.base import evident_doubts
from opgen.inputs.case import Case, Value, map_specs, specs_in, specs_of, spelled
from opgen.repro.helpers.comparing import Difference, differences
from opgen.targets.base import LoadedOp

_MOST_CASES, _MOST_SUSPECTS = 32, 2
_MOST_VALUES, _MOST_INERT = 3, 4

# Earlier calls, and a case whose result they may change.
Suspect = tuple[list[Case], Case]


class _Stalled(Exception):
    def __init__(self, execution: Execution) -> None:
        self.execution = execution


class Order:
    """It costs some processes for each op: too much for PyTorch's thousands, and for a GPU."""

    def __init__(self, op: LoadedOp, context: Context, executor: Executor) -> None:
        self.op, self.context, self.executor = op, context, executor

    def applies(self) -> bool:
        """Nor is it needed where earlier calls are known to show through."""
        context, is_cheap = self.context, not (self.op.is_builtin or self.op.uses_gpu)
        is_known = any(e.kind in (Kind.HIDDEN_STATE, Kind.UNINITIALIZED) for e in context.failures)
        is_pure = State(self.op).applies() and not (context.written or context.reads_wildly)
        return is_cheap and is_pure and bool(context.seeds) and not is_known

    def check(self) -> Execution | None:
        """A call whose result an earlier one changes, with that as its observation."""
        seed = self.context.seeds[0].case
        variants = self._variants(seed)
        # As the first call of a process, it sets whatever only the first call does.
        unlike = seed | {name: cases[0][name] for name, cases in variants.items()}
        cases = list(filter(self._is_plain, [*varied(self.context, _MOST_CASES), unlike]))
        try:
            suspects = chain(self._inert(seed, variants), self._reordered(cases))
            return next(filter(None, (self._narrowed(*suspect) for suspect in suspects)), None)
        except _Stalled as stalled:
            detail = f"the check for hidden state {stalled.execution.message}"
            seen = Observation(Effect(Kind.OUTLASTS_CHECK), detail)
            return stalled.execution._replace(case=seed, observations=(seen,))

    def _is_plain(self, case: Case) -> bool:
        """On indices out of range, a kernel may write to what a later call reads."""
        return not any(evident_doubts(case, self.context))

    def _variants(self, seed: Case) -> dict[str, list[Case]]:
        """By argument, the accepted cases that differ from the seed in its numbers alone."""
        variants = defaultdict[str, list[Case]](list)
        for case in (execution.case for execution in self.context.accepted_calls()):
            changed = [name for name in seed if case[name] != seed[name]]
            is_alike = len(changed) == 1 and _outline(case[changed[0]]) == _outline(
                seed[changed[0]]
            )
            if is_alike and len(variants[changed[0]]) < _MOST_VALUES and self._is_plain(case):
                variants[changed[0]].append(case)
        return {name: cases for name, cases in variants.items() if cases}

    def _inert(self, seed: Case, variants: dict[str, list[Case]]) -> Iterator[Suspect]:
        """An argument that changes nothing here, and does change the result of a first call."""
        inert = []
        for cases in variants.values():
            usual, *others = self._run([seed, *cases])
            if all(each.is_pure and not _differ(each, usual) for each in (usual, *others)):
                inert.append(cases[-1])
        first = self._afresh([seed])[0] if inert else None
        for case in inert[:_MOST_INERT]:
            if first and _differ(self._afresh([case])[0], first):
                yield [seed], case

    def _reordered(self, cases: list[Case]) -> Iterator[Suspect]:
        """A case whose result is another when the cases are run last to first."""
        pairs = zip(self._run(cases), self._afresh(cases[::-1])[::-1], strict=True)
        for index in [i for i, pair in enumerate(pairs) if _differ(*pair)][:_MOST_SUSPECTS]:
            yield from ((earlier, cases[index]) for earlier in (cases[:index:-1], cases[:index]))

    def _narrowed(self, earlier: list[Case], case: Case) -> Execution | None:
        """With the one earlier call that matters, if it can be found by halving."""

        def after(cases: list[Case]) -> Difference | None:
            return _differ(self._afresh([*cases, case])[-1], alone)

        (alone,) = self._afresh([case])
        if not earlier or not (found := after(earlier)) or after([]):
            return None
        while len(earlier) > 1:
            halves = earlier[: len(earlier) // 2], earlier[len(earlier) // 2 :]
            earlier, found = next(((h, f) for h in halves if (f := after(h))), ([], found))
        if not earlier:
            return None
        circumstance = f"after a call with {_changes(earlier[0], case)}"
        pair = after_calls(Run(case, {"result": "result"}), earlier, circumstance)
        claim = pair.claim(_tolerance(alone), self.op.tags)
        return alone._replace(
            observations=(Observation(pair.effect, f"{circumstance}, {found}", claim),)
        )

    def _afresh(self, cases: Sequence[Case]) -> list[Execution]:
        self.executor.restart()
        return self._run(cases)

    def _run(self, cases: Sequence[Case]) -> list[Execution]:
        executions = []
        for execution in self.executor.run(cases, Checks(keeps_outputs=True)):
            if execution.status is Status.TIMEOUT:
                raise _Stalled(execution)
            if execution.lost:
                self.context.record(execution)
            executions.append(execution)
        return executions


def _outline(value: Value) -> Value:
    """All but the numbers."""
    return map_specs(value, lambda spec: spec._replace(fill="")) if specs_in(value) else None


def _tolerance(execution: Execution) -> float:
    return tolerance_of(specs_of(execution.case), [result[:2] for result in execution.results])


def _differ(ours: Execution, theirs: Execution) -> Difference | None:
    if not (ours.outputs and theirs.outputs and ours.is_pure and theirs.is_pure):
        return None
    return next(differences(ours.outputs, theirs.outputs, _tolerance(theirs)), None)


def _changes(earlier: Case, case: Case) -> str:
    words = [
        f"other values in `{name}`"
        if spelled(value) == spelled(case[name])
        else f"{name}={spelled(value)}"
        for name, value in earlier.items()
        if value != case[name]
    ]
    return " and ".join(words)
