"""The stage that does to a rejected case just what the kernel's source and its error ask for."""

from collections.abc import Iterator, Sequence
from itertools import islice

from opgen.dtypes import is_inexact, is_integer
from opgen.executor.execution import Execution, Status
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, is_rejected
from opgen.inputs.case import Case, is_list, specs_in
from opgen.inputs.clues import Clues
from opgen.inputs.domain import INTEGERS
from opgen.inputs.edits import Edit, Facet, applied
from opgen.inputs.hints import hint

_MOST_CHANGES, _MOST_RIVALS, _MOST_VALUES = 48, 6, 3
_LONGEST_LIST = 16
_ROOMY_SIZE, _ROOMY_RANK = 16, 2
_TAME_FILLS = {"offsets": "ascending", "lengths": "ones"}


def _repair(entry: Entry, context: Context) -> Batches:
    if entry.is_setback:
        return
    if context.solver.has_source and not entry.is_repeat:
        yield [context.solver.solve(entry.case)]
    if entry.execution.status is not Status.REJECTED:
        yield from _until_one_survives(_within_bounds(entry, context), context)
        return
    case, clues, known = entry.case, entry.clues, len(context.corpus)
    inputs = context.domain.inputs(case)
    named = [name for name in context.domain.names if name in clues.arguments]
    # A message may use the kernel's own name for a tensor, or none, and then each is a suspect.
    for suspects in (named, [name for name in inputs if name not in named]):
        changes = islice(_asked_for(case, clues, suspects, context), _MOST_CHANGES)
        yield [case | change for change in changes]
        if news := [new for new in context.corpus[known:] if new.goal and not new.is_setback]:
            further = [new for new in news if not new.is_repeat]
            if further:
                yield from _keep_the_furthest(case, further[:_MOST_RIVALS], context)
            if further or entry.is_repeat:
                return


def _keep_the_furthest(case: Case, further: Sequence[Entry], context: Context) -> Batches:
    """A change to the wrong tensor also gives a new error, from an earlier check.

    A case with two of the changes stops at the earlier of their checks, which tells them apart.
    """
    best, *rivals = further
    for rival in rivals:
        yield [both := best.case | {n: v for n, v in rival.case.items() if v != case[n]}]
        outcome = context.execution(both)
        if not outcome or both == rival.case:
            continue
        if _stops_alike(outcome, best.execution):
            best.demote()
            best = rival
        elif _stops_alike(outcome, rival.execution):
            rival.demote()


def _stops_alike(one: Execution, other: Execution) -> bool:
    is_refused = one.status is other.status is Status.REJECTED
    return is_refused and (one.site, one.message) == (other.site, other.message)


def _asked_for(case: Case, clues: Clues, names: list[str], context: Context) -> Iterator[Case]:
    arguments = [context.domain.schema.argument(name) for name in names]
    absent = [argument for argument in arguments if case[argument.name] is None]
    yield {argument.name: context.generator.value(argument, case) for argument in absent}
    inputs = context.domain.inputs(case)
    ranks = [len(spec.shape) for spec in context.domain.specs(case)[:1]]
    # A list often has an item for each dimension, or for each after the batch and the channels.
    lengths = dict.fromkeys((*clues.numbers, *ranks, *(rank - 2 for rank in ranks if rank > 2)))
    if sum(name in inputs for name in names if name in clues.arguments) > 1:
        yield from (Edit(Facet.RANK, inputs, rank).apply(case) for rank in clues.ranks[:2])
    for argument in arguments:
        name, value = argument.name, case[argument.name]
        news = context.mutator.alternatives(argument, case)[:_MOST_VALUES]
        for spec in specs_in(value)[:1]:
            asked = clues.constraints(name, spec, inputs[0])
            met = dict.fromkeys(context.solver.meet(case, each)[name] for each in asked)
            if name in clues.arguments:  # These values are in most of the ranges that are checked.
                met[Edit(Facet.FILL, (name,), "unit").apply(case)[name]] = None
            news = [new for new in met if new != value]
        if is_list(value) and name in clues.arguments:
            news += (value[:1] * length for length in lengths if length <= _LONGEST_LIST)
        yield from ({name: new} for new in news)


def _within_bounds(entry: Entry, context: Context) -> Iterator[Case]:
    """For a call that passed every check and went out of bounds: small indices, and more room."""
    case, domain = entry.case, context.domain
    specs = {name: specs_in(case[name])[0] for name in domain.inputs(case)}
    tame = [
        Edit(Facet.FILL, (name,), _TAME_FILLS.get(hint("tensor", name).get("role", ""), "zeros"))
        for name, spec in specs.items()
        if is_integer(spec.dtype)
    ]
    counts = tuple(
        a.name
        for a in domain.free
        if a.name in domain.of_type(*INTEGERS) and not a.default and type(case[a.name]) is int
    )
    small = Edit(Facet.VALUE, counts, 1)

    def roomy(names: Sequence[str]) -> Iterator[Edit]:
        for name in names:
            for axis, size in list(enumerate(specs[name].shape))[-_ROOMY_RANK:]:
                yield Edit(Facet.AXIS, (name,), (axis, max(size, _ROOMY_SIZE)))

    data = [name for name, spec in specs.items() if is_inexact(spec.dtype) and spec.numel > 1]
    out_of_bounds = [name for name in entry.clues.arguments if name in specs]
    yield applied(case, *roomy(out_of_bounds))
    yield applied(case, *tame)
    # Floats may be positions too, as a box's are.
    yield applied(case, *tame, Edit(Facet.FILL, tuple(data[1:]), "unit"))
    yield applied(case, *tame, small, *roomy([*out_of_bounds, *data]))
    yield applied(case, *tame, small)


def _until_one_survives(cases: Iterator[Case], context: Context) -> Batches:
    """One at a time, since each may cost a process."""
    known = len(context.corpus)
    for case in cases:
        yield [case]
        outcomes = (entry.execution for entry in context.corpus[known:])
        if any(not each.lost and each.status is not Status.REJECTED for each in outcomes):
            return


REPAIR = Stage("repair", Phase.REPAIR, is_rejected, _repair)
# What a message asks for may be out of reach at the rank at which it was first seen.
OTHER_RANKS = Stage(
    "other ranks", Phase.SEARCH, lambda entry, _: entry.is_repeat, _repair, weight=2
)
