"""The stages that make first guesses: from similar ops, from the source, and from the schema."""

from collections.abc import Iterator
from itertools import islice, product

from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_origin
from opgen.inputs.case import Case, TensorSpec

_PLAIN_SHAPES = ((3, 4), (4, 4), (2, 3, 4), (2, 3, 4, 4), (4,), (2, 2, 4, 4, 4), ())
_MOST_SOLVED, _MOST_RANKED = 8, 900


def _guesses(entry: Entry, context: Context) -> Batches:
    for borrowed in context.borrowed:
        yield [_completed(borrowed, context)]
    if context.solver.has_source:
        for case in islice(_plain_cases(context), _MOST_SOLVED):
            yield [context.solver.solve(case)]
    for case in _plain_cases(context):
        yield [case]


def _completed(borrowed: Case, context: Context) -> Case:
    """A call that a similar op accepted, with the arguments that only this one has."""
    case = context.generator.case(TensorSpec(_PLAIN_SHAPES[0])) | borrowed
    for argument in context.domain.free:
        if argument.name not in borrowed and not argument.default and not argument.is_optional:
            case[argument.name] = context.generator.value(argument, case)
    return case


def _plain_cases(context: Context) -> Iterator[Case]:
    """The likeliest value of each argument, around a tensor of each rank."""
    domain = context.domain
    has_optionals = any(a.is_tensor and a.is_optional for a in domain.free)
    models = [TensorSpec(shape, layout=domain.layouts[0]) for shape in _PLAIN_SHAPES]
    models += [model._replace(dtype="int64") for model in models[:4]]
    for model in (*models, models[0]._replace(strides="plain")):
        yield context.generator.case(model)
        if has_optionals:
            yield context.generator.case(model, with_optionals=True)


def _rank_grid(entry: Entry, context: Context) -> Batches:
    """For a kernel with one message for all checks. If all sizes are equal, ranks decide."""
    case = next(_plain_cases(context))
    specs = {n: spec for n in context.domain.names if isinstance(spec := case[n], TensorSpec)}
    grid = (
        dict(zip(specs, ranks, strict=True))
        for highest in (2, 3, 4)
        for ranks in product(range(1, highest + 1), repeat=len(specs))
    )
    cases = (case | {n: specs[n]._replace(shape=(4,) * r[n]) for n in specs} for r in grid)
    return batched(islice(cases, _MOST_RANKED))


GUESS = Stage("guess", Phase.GUESS, is_origin, _guesses)
RANK_GRID = Stage("rank grid", Phase.SEARCH, is_origin, _rank_grid, weight=3)
