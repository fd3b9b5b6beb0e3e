"""Results that share memory with an argument or with another result, or that fail to."""

from collections.abc import Callable, Iterator
from typing import Any

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Depth, Observation
from opgen.effects import Effect, Kind
from opgen.inputs.case import Case
from opgen.repro.helpers.common import (
    Arguments,
    Function,
    called,
    tensors_in,
    with_aliased_results,
)
from opgen.repro.terms import OP, Apply, Helper, Term, arguments, label_of
from opgen.targets.base import LoadedOp

_MOST_RESULTS = 16
_SHARES_MEMORY = Helper("shares_memory")
Test = Callable[[Any, Any], bool]


class Aliases(Detector):
    kinds = (Kind.ALIASES, Kind.RETURNS_OTHER)

    def check(self, call: Call) -> Iterator[Observation]:
        for seen in call.aliases:
            yield seen._replace(claim=alias_claim(self.op, call.case, seen))


class Reuse(Detector):
    """Sees a result lie in the buffer of an earlier call's result."""

    kinds = (Kind.ALIASES,)
    depth = Depth.THOROUGH

    def check(self, call: Call) -> Iterator[Observation]:
        if not call.results or not (second := call.rerun.returned):
            return
        for later in call.snapshot.observer.results(second.result)[:_MOST_RESULTS]:
            if any(part.view.size for part in later.parts):
                for earlier in filter(later.shares_buffer, call.results[:_MOST_RESULTS]):
                    detail = f"{later.place} shares memory with an earlier call's {earlier.place}"
                    labels = str(earlier.place), str(later.place)
                    given = arguments(call.case)
                    claim = Apply(across_calls, _SHARES_MEMORY, call.run.via, given, *labels)
                    yield Observation(Effect(Kind.ALIASES), detail, claim)


def alias_claim(op: LoadedOp, case: Case, seen: Observation) -> Term:
    via = Apply(with_aliased_results, OP) if op.callee.withholds else OP
    test = are_two if seen.effect.kind is Kind.RETURNS_OTHER else _SHARES_MEMORY
    labels = label_of(seen.other), label_of(seen.place)
    return Apply(after_a_call, test, via, arguments(case), *labels)


def after_a_call(test: Test, op: Function, arguments: Arguments, first: str, second: str) -> bool:
    values = arguments()
    tensors = tensors_in(result=op(**values), **values)
    return test(tensors[first], tensors[second])


def across_calls(test: Test, op: Function, arguments: Arguments, first: str, second: str) -> bool:
    earlier, later = (tensors_in(result=called(op, arguments)) for _ in range(2))
    return test(earlier[first], later[second])


def are_two(first: Any, second: Any) -> bool:
    return first is not second
