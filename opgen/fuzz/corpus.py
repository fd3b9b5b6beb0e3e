"""The corpus: the cases that showed something new, and the goals that the search still has."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from opgen.detectors.observation import Depth
from opgen.effects import FAULTS, OUT_OF_BOUNDS
from opgen.executor.execution import Execution
from opgen.inputs.case import Case, specs_in
from opgen.inputs.clues import Clues
from opgen.inputs.domain import Domain


def did_work(domain: Domain, execution: Execution) -> bool:
    """Whether a call returned, and not early: it had input, and it made or wrote something."""
    case, results = execution.case, execution.results
    read = [s for n in domain.names if n not in domain.written for s in specs_in(case[n])]
    if not execution.returned or not all(spec.numel for spec in read[:1]):
        return False
    if execution.written:
        return True
    is_full = all(spec.numel for spec in domain.specs(case) if spec.fill != "poison")
    return is_full and (not results or any(result.numel for result in results))


@dataclass(eq=False)
class Goal:
    """What no accepted call has had yet. With no demand, it is any call that does real work.

    The call must have the tensors `given` and the `values`, have `elements` in its first tensor,
    and change one of `writes`. The search gives up after `limit` calls, or after `patience` of them
    without a new error.
    """

    limit: int
    patience: int
    given: tuple[str, ...] = ()
    values: Case = field(default_factory=dict)
    writes: tuple[str, ...] = ()
    elements: int = 0
    calls: int = 0
    last_news: int = 0
    is_reached: bool = False

    @property
    def is_open(self) -> bool:
        is_spent = self.calls >= min(self.limit, self.last_news + self.patience)
        return not self.is_reached and not is_spent

    def allows(self, case: Case) -> bool:
        is_given = all(specs_in(case[name]) for name in self.given)
        return is_given and all(case[name] == value for name, value in self.values.items())

    def is_met_by(self, domain: Domain, execution: Execution, is_last_resort: bool = False) -> bool:
        """Never by a call that goes out of bounds, and only at last by one that kills a check."""
        case = execution.case
        if self.writes:
            has_written = not set(self.writes).isdisjoint(execution.written)
            return has_written and not execution.arguments_of(*OUT_OF_BOUNDS)
        return (
            execution.depth >= Depth.THOROUGH
            and self.allows(case)
            and all(spec.numel >= self.elements for spec in domain.specs(case)[:1])
            and did_work(domain, execution)
            and not execution.arguments_of(*OUT_OF_BOUNDS)
            and (is_last_resort or not execution.lost)
        )


@dataclass(eq=False)
class Entry:
    """A case that is worth mutating. It is one of three things.

    A rejected one is a step toward its `goal`, with the `clues` of its error. A seed has `reached`
    a goal. Any other was accepted, and showed the kinds of feature in `news`. `depth` counts the
    entries that led to it. `is_passed` says that a case which came from it got further, and
    `is_setback` that it stops at an earlier check than the case from which it came. One that
    `is_repeat` has the error of an earlier one, at another rank. A seed that the random search
    found `is_by_chance`, and has values that it does not need.
    """

    execution: Execution
    goal: Goal | None = None
    reached: Goal | None = None
    news: frozenset[str] = frozenset()
    clues: Clues = field(default_factory=Clues)
    depth: int = 0
    is_passed: bool = False
    is_setback: bool = False
    is_repeat: bool = False
    is_by_chance: bool = False

    @property
    def case(self) -> Case:
        return self.execution.case

    def demote(self) -> None:
        self.depth, self.is_setback = 0, True


def features(domain: Domain, execution: Execution) -> Iterator[tuple[str, Hashable]]:
    """What tells the path of an accepted call from that of another."""
    yield from (("edge", edge) for edge in execution.edges)
    effects = (seen.effect for seen in execution.observations)
    yield from (("effect", effect) for effect in effects if effect.kind in FAULTS)
    if did_work(domain, execution):
        ranks = [len(spec.shape) for spec in domain.specs(execution.case)[:1]]
        yield from (("rank", rank) for rank in ranks)
        kept = tuple([len(result.shape)] == ranks for result in execution.results[:2])
        yield "outputs", (execution.written, kept)
