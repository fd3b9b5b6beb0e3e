"""Decide whether an execution is worth a place in the corpus, and as what."""

from collections.abc import Hashable

from opgen.effects import OUT_OF_BOUNDS
from opgen.executor.execution import CRASHES, Execution, Status
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal, did_work, features
from opgen.inputs.case import Case, specs_in, specs_of
from opgen.inputs.clues import Clues
from opgen.inputs.strides import CONTIGUOUS

# One error may stand for several conditions, so its entry now and then moves on to the next.
_ODDS_OF_DRIFT = 0.1
_USUAL_RANKS = {1, 2, 3, 4, 5}


class Feedback:
    """`fallback` is the best accepted call that fell short of the `first_goal`."""

    def __init__(self, context: Context, first_goal: Goal) -> None:
        self.context, self.first_goal = context, first_goal
        self.fallback: Execution | None = None
        self._features: set[Hashable] = set()
        self._rejected: dict[Hashable, Entry] = {}
        self._untried_ranks: dict[Hashable, set[int]] = {}
        self._topics: dict[str, str] = {}

    def keep(self, execution: Execution, parent: Entry, is_by_chance: bool) -> int:
        """Add the case to the corpus if it is worth that. Returns the number of goals reached."""
        context, domain = self.context, self.context.domain
        goals = (goal for goal in context.goals if execution.returned and not goal.is_reached)
        # If every call kills some check, one of them has to serve.
        is_last_resort = len(context.crashes) > context.budget.crashes // 2 and not context.seeds
        if reached := [g for g in goals if g.is_met_by(domain, execution, is_last_resort)]:
            self.add_seed(execution, reached, is_by_chance)
        elif parent.goal and execution.status is not Status.SKIPPED:
            self._add_rejected(execution, parent, parent.goal, is_by_chance)
        elif execution.returned and (new := set(features(domain, execution)) - self._features):
            self._features |= new
            news = frozenset(kind for kind, _ in new)
            context.corpus.append(Entry(execution, news=news, depth=parent.depth + 1))
        return len(reached)

    def add_seed(self, execution: Execution, reached: list[Goal], is_by_chance: bool) -> None:
        for goal in reached:
            goal.is_reached = True
        for name, value in execution.case.items():
            if isinstance(value, str):  # It may have come from a message alone.
                self.context.generator.dictionary.add([value], name)
        widest = max(reversed(reached), key=lambda goal: len(goal.given))
        self._features.update(features(self.context.domain, execution))
        self.context.corpus.append(Entry(execution, reached=widest, is_by_chance=is_by_chance))

    def _add_rejected(
        self, execution: Execution, parent: Entry, goal: Goal, may_drift: bool
    ) -> None:
        context, clues = self.context, self._clues(execution)
        if execution.returned and goal is self.first_goal:
            self._settle_for(execution)
        # A message stays the same one, even if a string argument happens to be a word of it.
        topic = self._topics.setdefault(execution.message or clues.topic, clues.topic)
        key = goal, topic, execution.site, execution.progress, execution.written
        entry = Entry(execution, goal, clues=clues, depth=parent.depth + 1)
        rank = sum(len(spec.shape) for spec in context.domain.specs(execution.case)[:1])
        if known := self._rejected.get(key):
            if may_drift and not parent.is_repeat:
                self._drift(known, entry)
            elif goal is self.first_goal and rank in self._untried_ranks[key]:
                self._untried_ranks[key].remove(rank)
                entry.is_repeat = True
                if execution.status is Status.REJECTED:
                    context.corpus.append(entry)
            return
        is_further = not _is_setback(parent, execution, clues)
        parent.is_passed |= is_further and bool(parent.case)
        self._rejected[key] = entry
        self._untried_ranks[key] = _USUAL_RANKS - {rank}
        context.corpus.append(entry)
        if is_further:
            goal.last_news = goal.calls
        else:
            entry.demote()

    def _drift(self, known: Entry, alike: Entry) -> None:
        is_alive = alike.execution.status not in CRASHES
        if is_alive and self.context.generator.rng.random() < _ODDS_OF_DRIFT:
            known.execution, known.clues = alike.execution, alike.clues

    def _clues(self, execution: Execution) -> Clues:
        """A call that goes out of bounds points at the tensor concerned. A crash says nothing."""
        if execution.status is Status.REJECTED:
            return self.context.clues(execution)
        out_of_bounds = tuple(execution.arguments_of(*OUT_OF_BOUNDS))
        return Clues(f"{execution.status.name} {out_of_bounds}", out_of_bounds)

    def _settle_for(self, execution: Execution) -> None:
        """Keep the best call that falls short of the first goal, and search only a while longer."""
        domain, goal = self.context.domain, self.first_goal
        if not self.fallback or did_work(domain, execution) > did_work(domain, self.fallback):
            self.fallback = execution
            if did_work(domain, execution):
                goal.limit = min(goal.limit, goal.calls + 2 * self.context.budget.repair)


def _is_exotic(case: Case) -> bool:
    return any(s.layout != "dense" or s.strides not in CONTIGUOUS for s in specs_of(case))


def _is_setback(parent: Entry, execution: Execution, clues: Clues) -> bool:
    """Whether a new error comes from a check that the parent had passed."""
    before, site = parent.execution, execution.site
    if not parent.case or execution.status is not Status.REJECTED:
        return False
    if before.status is not Status.REJECTED:
        return True
    if _is_exotic(execution.case) and not _is_exotic(parent.case) and not parent.clues.layouts:
        return True
    if execution.progress != before.progress:
        return execution.progress < before.progress
    if site.frame == before.site.frame and site.line != before.site.line:
        return site.line < before.site.line
    # It asks for the very dtype or rank that was taken away.
    return any(
        (old.dtype != new.dtype and old.dtype in clues.dtypes[:1])
        or (len(old.shape) != len(new.shape) and len(old.shape) in clues.ranks)
        for name, value in execution.case.items()
        if value is not parent.case[name] and name in (clues.arguments or [name])
        for old, new in zip(specs_in(parent.case[name]), specs_in(value), strict=False)
    )
