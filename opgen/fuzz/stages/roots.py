"""Stages that make a root ordinary, and that set goals for what it lacks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from opgen.dtypes import is_inexact
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_first_root, is_root
from opgen.inputs.case import Case, Segments, TensorSpec, Value, map_specs, specs_in
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.schema.model import Argument

# Little can go wrong in fewer elements than this.
_ENOUGH_ELEMENTS, _TOO_MANY_ELEMENTS = 4, 256
# Enough for a run that is longer than the small integers which are tried beside it.
_ROOMY_TOTAL = 7
_MOST_SEGMENTED = 4


def _is_made_up(entry: Entry, context: Context) -> bool:
    return is_root(entry, context) and entry.case not in context.samples


def _simplify(entry: Entry, context: Context) -> Batches:
    """Undo what the search changed to no purpose, and give the tensors a few elements."""
    assert entry.reached
    yield from _without_unread_dimensions(entry, context)
    for edit in _simplifications(entry, context):
        if (simpler := edit.apply(entry.case)) != entry.case:
            yield [simpler]
            execution = context.execution(simpler)
            if execution and entry.reached.is_met_by(context.domain, execution):
                entry.execution = execution
    if is_first_root(entry, context) and _is_tiny(entry, context):
        budget = context.budget
        goal = Goal(3 * budget.repair, budget.repair, elements=_ENOUGH_ELEMENTS)
        context.pursue(goal, entry.execution)


def _without_unread_dimensions(entry: Entry, context: Context) -> Batches:
    """A compiled kernel that checks no rank takes further dimensions, which no caller gives it."""
    assert entry.reached
    results = entry.execution.results
    if not context.budget.wide or entry.execution.progress or not results:
        return
    for name in context.domain.inputs(entry.case):
        while isinstance(spec := entry.case[name], TensorSpec) and len(spec.shape) > 2:
            yield [case := entry.case | {name: TensorSpec(spec.shape[:-1], spec.dtype, spec.fill)}]
            lower = context.execution(case)
            if not (lower and entry.reached.is_met_by(context.domain, lower)):
                break
            if lower.results != results:
                break
            entry.execution = lower


def _is_tiny(entry: Entry, context: Context) -> bool:
    return any(spec.numel < _ENOUGH_ELEMENTS for spec in context.domain.specs(entry.case)[:1])


def _simplifications(entry: Entry, context: Context) -> Iterator[Edit]:
    domain, case = context.domain, entry.case
    inputs = domain.inputs(case)
    yield from (Edit(Facet.VALUE, (a.name,), default_of(a)) for a in domain.free if a.default)
    for names in (*domain.alike(case)[:1], inputs[:1]):
        yield Edit(Facet.DTYPE, names, "float32")
    for name in (name for name in inputs[1:] if hint("tensor", name).get("may_be_real")):
        first, spec = domain.specs(entry.case)[0], specs_in(entry.case[name])[0]
        if spec.shape == first.shape:
            yield Edit(Facet.DTYPE, (name,), first.dtype)
    yield from (Edit(Facet.STRIDES, inputs, "padded"), Edit(Facet.LAYOUT, inputs, "dense"))
    for name in domain.inputs(entry.case):
        if is_inexact(specs_in(entry.case[name])[0].dtype) and not hint("tensor", name).get(
            "fills"
        ):
            yield Edit(Facet.FILL, (name,), "mixed")
    yield from _shrinkings(entry, context)
    yield from _likeliest_values(entry, context) if entry.is_by_chance else ()
    if not inputs:  # Its integers are all the sizes that it has.
        yield Edit(Facet.SIZES, domain.of_type(*INTEGERS), ((2, _ENOUGH_ELEMENTS + 1),))
    for size in (3, 2):
        if _is_tiny(entry, context):
            yield from context.mutator.resized(entry.case, ((1, size),))
        if _is_tiny(entry, context):  # A step count or a learning rate has to stay one number.
            data = (n for n in inputs if hint("tensor", n).get("shapes", ())[:1] != ["one"])
            yield Edit(Facet.SIZES, tuple(data), ((1, size),))


def _likeliest_values(entry: Entry, context: Context) -> Iterator[Edit]:
    """What each argument would have been at first, beside the first tensor as it is now."""
    assert entry.reached
    for argument in context.domain.free[1:]:
        case, name = entry.case, argument.name
        if case[name] is not None and not argument.default and name not in entry.reached.values:
            first = context.domain.specs(case)[:1]
            model = first[0]._replace(fill="mixed") if first else None
            yield Edit(Facet.VALUE, (name,), context.generator.value(argument, case, model))


def _shrinkings(entry: Entry, context: Context) -> Iterator[Edit]:
    """Every later call starts from the root, and costs in proportion to its elements."""
    domain = context.domain

    def large() -> list[str]:
        names = domain.inputs(entry.case)
        return [n for n in names if specs_in(entry.case[n])[0].numel > _TOO_MANY_ELEMENTS]

    for old in reversed(domain.sizes(entry.case)):
        for new in (new for new in (4, 16) if new < old and large()):
            yield from context.mutator.resized(entry.case, ((old, new),))
    for name in large():
        yield from (Edit(Facet.RANK, (name,), rank) for rank in (1, 2) if name in large())


def _optionals(entry: Entry, context: Context) -> Batches:
    """Give the optional tensors: all at once if the kernel takes that, and else each alone."""
    repair, case = context.budget.repair, entry.case
    absent = [a for a in context.domain.free if a.is_tensor and case[a.name] is None]
    goals = {a.name: Goal(repair, repair, given=(a.name,)) for a in absent}
    together = [Goal(repair, repair, given=tuple(goals))] * (len(absent) > 1)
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


def _writes(entry: Entry, context: Context) -> Batches:
    """Aim at the writes that are declared or were traced in the source, and were not seen."""
    domain, budget = context.domain, context.budget
    wanted = (
        *context.hints.written,
        *(domain.written if budget.wide or not context.written else ()),
    )
    given = {name for root in context.roots for name in domain.inputs(root.case)}
    missing = tuple(name for name in wanted if name in given and name not in context.written)
    while missing:
        goal = Goal(budget.write, budget.write, writes=missing)
        context.pursue(goal, *(root.execution for root in context.roots))
        yield []
        missing = tuple(name for name in missing if goal.is_reached and name not in context.written)


SIMPLIFY = Stage("simplify", Phase.SIMPLIFY, _is_made_up, _simplify)
OPTIONALS = Stage("optionals", Phase.EXTEND, is_first_root, _optionals)
SEGMENTS = Stage("segments", Phase.EXTEND, is_first_root, _segments)
WRITES = Stage("writes", Phase.FINISH, is_first_root, _writes)
