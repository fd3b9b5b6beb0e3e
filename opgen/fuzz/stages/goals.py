"""Stages that look for what the first accepted case lacks: optionals, runs, branches, writes."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, islice, product

from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_first_seed
from opgen.inputs.case import Case, Segments, TensorSpec, Value, map_specs, specs_in
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.schema.model import Argument
from opgen.sources.hints.model import CompoundTerm, Constraint

# Enough for a run that is longer than the small integers which are tried beside it.
_ROOMY_TOTAL = 7
_MOST_SEGMENTED, _MOST_BRANCHES, _MOST_PAIRS = 4, 40, 40


def _optionals(entry: Entry, context: Context) -> Batches:
    """Give the optional tensors: all at once if the kernel takes that, and else each alone."""
    repair, case = context.budget.repair, entry.case
    absent = [a for a in context.domain.free if a.is_tensor and case[a.name] is None]
    goals = {a.name: Goal(repair, repair, given=(a.name,)) for a in absent}
    together = [Goal(repair, repair, given=tuple(goals))] if len(absent) > 1 else []
    context.goals += (*goals.values(), *together)
    everything = case | {a.name: context.generator.value(a, case) for a in absent}
    yield [everything]
    for argument in absent:
        goal = goals[argument.name]
        for batch in batched(_fitting(argument, entry, context), 4):
            if goal.is_open:
                yield batch
        context.pursue(goal, context.execution(case | {argument.name: everything[argument.name]}))
    for goal in together:
        # Some are taken only with others, as running statistics are. Those tend to be vectors.
        for size in context.domain.sizes(case):
            vectors = {name: _as_vector(everything[name], size) for name in goal.given}
            yield [case | vectors] if goal.is_open else []
        context.pursue(goal, context.execution(everything))


def _as_vector(value: Value, size: int) -> Value:
    return map_specs(value, lambda spec: spec._replace(shape=(size,)))


def _fitting(argument: Argument, entry: Entry, context: Context) -> Iterator[Case]:
    """For a kernel that does not say what it wants: the shapes at hand, a result's among them."""
    case, likely = entry.case, context.generator.value(argument, entry.case)
    yield case | {argument.name: likely}
    if not isinstance(likely, TensorSpec):
        return
    specs = [*entry.execution.results, *context.domain.specs(case)]
    sizes = dict.fromkeys(size for spec in specs for size in spec.shape)
    shapes = [*(spec.shape for spec in specs), *((size,) for size in sizes), (), (1,)]
    dtypes = [likely.dtype, *(spec.dtype for spec in specs)]
    if context.budget.wide:
        shapes += product(sizes, repeat=2)
        dtypes += context.domain.common_dtypes
    for dtype, shape in product(dict.fromkeys(dtypes), dict.fromkeys(shapes)):
        yield case | {argument.name: TensorSpec(shape, dtype, "unit")}


def _segments(entry: Entry, context: Context) -> Batches:
    """Give offsets and lengths uneven runs. The search tends to find runs of one element each."""
    case, domain, mutator = entry.case, context.domain, context.mutator
    cutters = [
        name
        for name in domain.names
        if isinstance(spec := case[name], TensorSpec)
        if hint("tensor", name).get("role")
        or spec.fill == "ascending"
        or isinstance(spec.fill, Segments)
    ]
    for name in cutters[:_MOST_SEGMENTED]:
        others = tuple(other for other in domain.inputs(case) if other != name)
        roomy = (Edit(Facet.SIZES, others, ((old, _ROOMY_TOTAL),)) for old in domain.sizes(case))
        for base in (*(edit.apply(case) for edit in roomy), case):
            cuts = [base | {name: spec} for spec in mutator.segmentations(name, base)]
            yield (
                cuts := [
                    cut
                    for cut in cuts
                    if base is case or _ROOMY_TOTAL in specs_in(cut[name])[0].fill
                ]
            )
            assert entry.reached
            executions = filter(None, map(context.execution, cuts))
            if found := next((e for e in executions if entry.reached.is_met_by(domain, e)), None):
                context.corpus.append(
                    Entry(found, reached=replace(entry.reached, values={name: found.case[name]}))
                )
                break


def _branches(entry: Entry, context: Context) -> Batches:
    """Take each branch of the kernel both ways, and then two at once, for one inside another."""
    solver = context.solver
    terms = list(filter(solver.is_usable, context.hints.branches))[:_MOST_BRANCHES]
    taken = [Constraint(term, for_any=True) for term in terms]
    avoided = [Constraint(CompoundTerm("!", (term,)), for_any=True) for term in terms]

    def cases() -> Iterator[Case]:
        for aims in (*zip((*taken, *avoided)), *islice(combinations(taken, 2), _MOST_PAIRS)):
            yield solver.solve(entry.case, aims)

    yield from batched(cases())
    # A traced write that none of them made is sought from where they were refused.
    if missing := tuple(name for name in context.hints.written if name not in context.written):
        refused = (context.execution(solver.solve(entry.case, [aim])) for aim in taken)
        goal = Goal(context.budget.write, context.budget.write, writes=missing)
        context.pursue(goal, *(each for each in refused if each and not each.returned))


def _writes(entry: Entry, context: Context) -> Batches:
    """Aim at the writes that are declared or were traced in the source, and were not seen."""
    domain, budget = context.domain, context.budget
    wanted = (
        *context.hints.written,
        *(domain.written if budget.wide or not context.written else ()),
    )
    given = {name for seed in context.seeds for name in domain.inputs(seed.case)}
    missing = tuple(name for name in wanted if name in given and name not in context.written)
    while missing:
        goal = Goal(budget.write, budget.write, writes=missing)
        context.pursue(goal, *(seed.execution for seed in context.seeds))
        yield []
        missing = tuple(name for name in missing if goal.is_reached and name not in context.written)


OPTIONALS = Stage("optionals", Phase.EXTEND, is_first_seed, _optionals)
SEGMENTS = Stage("segments", Phase.EXTEND, is_first_seed, _segments)
BRANCHES = Stage("branches", Phase.MUTATE, is_first_seed, _branches)
WRITES = Stage("writes", Phase.FINISH, is_first_seed, _writes)
