"""The stage that makes an accepted case ordinary, before it is mutated."""

from collections.abc import Iterator

from opgen.dtypes import is_inexact
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry, Goal
from opgen.fuzz.stages.base import Batches, Phase, Stage, is_first_seed, is_seed
from opgen.inputs.case import TensorSpec, specs_in
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint

# Little can go wrong in fewer elements than this.
_ENOUGH_ELEMENTS, _TOO_MANY_ELEMENTS = 4, 256


def _is_made_up(entry: Entry, context: Context) -> bool:
    return is_seed(entry, context) and entry.case not in context.samples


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
    if is_first_seed(entry, context) and _is_tiny(entry, context):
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
    """Every later call starts from the seed, and costs in proportion to its elements."""
    domain = context.domain

    def large() -> list[str]:
        names = domain.inputs(entry.case)
        return [n for n in names if specs_in(entry.case[n])[0].numel > _TOO_MANY_ELEMENTS]

    for old in reversed(domain.sizes(entry.case)):
        for new in (new for new in (4, 16) if new < old and large()):
            yield from context.mutator.resized(entry.case, ((old, new),))
    for name in large():
        yield from (Edit(Facet.RANK, (name,), rank) for rank in (1, 2) if name in large())


SIMPLIFY = Stage("simplify", Phase.SIMPLIFY, _is_made_up, _simplify)
