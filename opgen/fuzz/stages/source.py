"""Stages that follow what was read from the kernel's C++ source."""

from collections.abc import Iterator
from itertools import combinations, islice

from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_first_root, is_lead, is_origin
from opgen.fuzz.stages.seeds import plain_cases
from opgen.inputs.case import Case
from opgen.inputs.constraints import Solver
from opgen.inputs.dictionary import Dictionary
from opgen.sources.hints.model import Aspect, Constraint, KernelHints, Operation

_MOST_SOLVED, _MOST_BRANCHES, _MOST_PAIRS = 8, 40, 40
# The constants of these are values to try for one argument. Those of the rest are sizes.
_OF_ONE_ARGUMENT = (Aspect.VALUE, Aspect.ELEMENT, Aspect.DTYPE)


def dictionary_of(hints: KernelHints) -> Dictionary:
    dictionary = Dictionary()
    for quantity, constants in hints.compared.items():
        argument = quantity.argument if quantity.aspect in _OF_ONE_ARGUMENT else ""
        dictionary.add((each for each in constants if type(each) is not bool), argument)
    for name, dtypes in hints.dtypes.items():
        dictionary.add(dtypes, name)
    dictionary.add(each for each in hints.constants if isinstance(each, str))
    return dictionary


def _has_source(context: Context) -> bool:
    return context.hints != KernelHints()


def _solved(entry: Entry, context: Context) -> Batches:
    """Plain cases, or a refused one, changed to meet the kernel's checks."""
    if entry.is_setback:
        return
    solver, rng = Solver(context.generator, context.hints), context.generator.rng
    for case in [entry.case] if entry.case else islice(plain_cases(context), _MOST_SOLVED):
        yield [solver.solve(solver.typed(case, rng), rng)]


def _branches(entry: Entry, context: Context) -> Batches:
    """Take each branch of the kernel both ways, and then two at once, for one inside another."""
    solver, rng = Solver(context.generator, context.hints), context.generator.rng
    terms = list(filter(solver.is_usable, context.hints.branches))[:_MOST_BRANCHES]
    taken = [Constraint(term, for_any=True) for term in terms]
    avoided = [Constraint(Operation("!", (term,)), for_any=True) for term in terms]

    def cases() -> Iterator[Case]:
        for aims in (*zip((*taken, *avoided)), *islice(combinations(taken, 2), _MOST_PAIRS)):
            yield solver.solve(entry.case, rng, aims)

    yield from batched(cases())
    # A traced write that none of them made is sought from where they were refused.
    if missing := tuple(name for name in context.hints.written if name not in context.written):
        refused = (context.execution(solver.solve(entry.case, rng, [aim])) for aim in taken)
        goal = Goal(context.budget.write, context.budget.write, writes=missing)
        context.pursue(goal, *(each for each in refused if each and not each.returned))


SOLVED = Stage("solved", Phase.SEED, lambda e, c: is_origin(e, c) and _has_source(c), _solved)
REPAIRED = Stage("repaired", Phase.REPAIR, lambda e, c: is_lead(e, c) and _has_source(c), _solved)
BRANCHES = Stage(
    "branches", Phase.MUTATE, lambda e, c: is_first_root(e, c) and _has_source(c), _branches
)
