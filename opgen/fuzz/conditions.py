"""Say when an effect happens: the fewest predicates that part the failing cases from the rest."""

from opgen.fuzz import minimize
from opgen.fuzz.predicates.base import Neighbourhood, Predicate
from opgen.fuzz.predicates.shapes import on_shapes
from opgen.fuzz.predicates.tensors import on_tensors
from opgen.fuzz.predicates.values import on_values
from opgen.fuzz.replay import Replay
from opgen.inputs.case import Case

_MOST_ALTERNATIVES = 3

Conjunction = list[Predicate]


def condition(minimal: Case, replay: Replay) -> str | None:
    """None unless a few alternatives cover every call that showed the effect."""
    failing = unexplained = [execution.case for execution in replay.failures]
    alternatives: list[Conjunction] = []
    while len(alternatives) < _MOST_ALTERNATIVES:
        conjunction = _separating(Neighbourhood(minimal, replay), failing)
        if not conjunction or replay.is_spent:
            return None
        alternatives.append(conjunction)
        unexplained = [case for case in unexplained if not _holds(conjunction, case)]
        if not unexplained:
            return _worded(_without_redundant(alternatives, failing))
        minimal = minimize.minimized(unexplained[0], replay, minimize.ALL)
    return None


def _holds(conjunction: Conjunction, case: Case) -> bool:
    return all(predicate.holds(case) for predicate in conjunction)


def _separating(around: Neighbourhood, failing: list[Case]) -> Conjunction:
    """A greedy cover of the passing neighbours, by the predicates that most failing cases meet."""
    fitted = (*on_values(around), *on_tensors(around), *on_shapes(around))
    candidates = [each for each in fitted if each.holds(around.case)]
    reach = {each: sum(map(each.holds, failing)) for each in candidates}
    passing, chosen = around.passing, []
    for predicate in sorted(candidates, key=lambda each: -reach[each]):
        if not all(map(predicate.holds, passing)):
            chosen.append(predicate)
            passing = list(filter(predicate.holds, passing))
    return [each for each in candidates if each in chosen]


def _without_redundant(alternatives: list[Conjunction], failing: list[Case]) -> list[Conjunction]:
    """Leave out those that cover no call alone, the longest first."""
    kept = list(alternatives)
    for ours in sorted(alternatives, key=len, reverse=True):
        others = [each for each in kept if each is not ours]
        if all(any(_holds(each, case) for each in others) for case in failing):
            kept = others
    return kept


def _worded(alternatives: list[Conjunction]) -> str:
    texts = (" and ".join(predicate.text for predicate in each) for each in alternatives)
    return "; or ".join(dict.fromkeys(texts))
