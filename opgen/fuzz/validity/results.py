"""Doubts about a call whose results were unwritten, unsteady or unforeseen.

A compiled kernel may return from any call that opgen makes up. The ops that a Python kernel calls
check their sizes, though not that indices or offsets reach every element.
"""

from collections.abc import Callable, Hashable, Iterator

import numpy as np

from opgen.dtypes import is_inexact, is_integer
from opgen.effects import Kind
from opgen.fuzz.corpus import did_work
from opgen.fuzz.replay import Replay
from opgen.fuzz.validity.base import (
    UNKNOWN,
    Invalid,
    Topic,
    integers_in,
    is_sampled,
    positions_in,
    replaced,
    role_of,
    role_of_number,
    wrong_number,
)
from opgen.inputs.case import Case, Given, Segments, TensorSpec, is_list, specs_in, specs_of
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.targets.base import LoadedOp

MISPREDICTIONS = (
    *(Kind.FAKE_DIFFERS, Kind.FAKE_MISCOUNTS, Kind.META_DIFFERS),
    *(Kind.FAKE_STRIDES_DIFFER, Kind.FAKE_REFUSES),
)
_MOST_ARGUMENTS, _ADDED_ITEMS, _PAST_ANY_ENUM = 8, 64, 997
_UNCOVERING = "`{}` is made up, and need not cover the other tensors"

# What may be wrong with a tensor, and how that is said.
_Trait = tuple[Callable[[TensorSpec], Hashable], str]
_RANK: _Trait = (lambda spec: len(spec.shape), "has rank")
_DTYPE: _Trait = (lambda spec: spec.dtype, "is")
_SHAPE: _Trait = (lambda spec: str(list(spec.shape)), "has shape")


def not_covered(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """Sizes, indices or modes that do not agree leave part of a result unwritten."""
    domain, context = op.domain, replay.context
    for name in (n for n in domain.of_type(*INTEGERS) if not is_sampled(n, case, context)):
        certain = hint("integer", name).get("certain", ())
        # A `switch` with no `default` writes nothing, for any number that is past its enum.
        is_doubtful = certain and type(case[name]) is int and case[name] not in certain
        if is_doubtful and replay.shows(case | {name: _PAST_ANY_ENUM}):
            yield wrong_number(name, case[name])
    has_several = len(domain.specs(case)) > 1
    # A read far past a tensor misses its guard bands, and lands in memory that nothing wrote.
    if has_several and context.reads_wildly:
        yield UNKNOWN
    if not op.is_compiled:
        yield from _uncovering(op, case)
        return
    if op.is_private or _has_made_up_integers(op, case):
        yield UNKNOWN
    for name in domain.inputs(case)[:_MOST_ARGUMENTS] if has_several else ():
        sizes = enumerate(specs_in(case[name])[0].shape)
        edits = [Edit(Facet.AXIS, (name,), (i, new)) for i, n in sizes for new in (1, 2 * n + 1)]
        if edits:
            text = f"`{name}` need not go with the sizes of the other arguments"
            yield Invalid(text, edits, Topic.SIZES)


def _has_made_up_integers(op: LoadedOp, case: Case) -> bool:
    """They may have to be a permutation, a total or a size, and nothing says so."""
    numbers = (a for a in op.domain.free if a.name in op.domain.of_type(*INTEGERS))
    return any(is_integer(spec.dtype) and spec.numel for spec in op.domain.specs(case)) or any(
        case[a.name] != default_of(a)
        for a in numbers
        if role_of_number(a.name) != "axis" and "closed" not in hint("integer", a.name)
    )


def _uncovering(op: LoadedOp, case: Case) -> Iterator[Invalid]:
    """Its repairs are a permutation, and offsets that span each size, unless it is such already."""
    for name in positions_in(case, op.domain):
        spec, covering = case[name], []
        if not isinstance(spec, TensorSpec) or len(spec.shape) != 1 or role_of(name) == "lengths":
            continue
        values, count = integers_in(spec), spec.numel
        sizes = sorted({size for other in specs_of(case | {name: None}) for size in other.shape})
        if count in sizes and set(values) < set(range(count)):
            covering.append(np.arange(count))
        if count < 2 or values != sorted(values) or values[0] or values[-1] not in sizes:
            covering += (np.linspace(0, size, max(count, 2), dtype=np.int64) for size in sizes)
        specs = [spec._replace(shape=each.shape, fill=Given.of(each)) for each in covering]
        if specs:
            yield Invalid(_UNCOVERING.format(name), [replaced(name, each) for each in specs])


def repeated_indices(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    for name in positions_in(case, op.domain):
        spec = specs_in(case[name])[0]
        has_repeats = len(set(integers_in(spec))) < spec.numel
        if has_repeats and not is_sampled(name, case, replay.context):
            distinct = Edit(Facet.FILL, (name,), Given.of(np.arange(spec.numel))).apply(case)
            # With fewer of them, distinct indices are more likely to be in range.
            fewer = Edit(Facet.SIZES, op.domain.inputs(case), ((spec.numel, 2),)).apply(distinct)
            if True not in replay.verdicts([distinct, fewer]):
                yield Invalid(f"`{name}` holds an index twice")


def outside_the_formula(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A gradient's formula may rest on a sign, a saved statistic, or offsets that span the data."""
    for argument in op.domain.free:
        name, value = argument.name, case[argument.name]
        if is_sampled(name, case, replay.context):
            continue
        if type(value) is float and value < 0 and value != default_of(argument):
            yield Invalid(f"`{name}` is {value}", [replaced(name, -value)])
        if specs_in(value) and hint("derived", name):
            yield Invalid(f"`{name}` is made up, and not worked out from the other tensors")
        is_fitted = all(isinstance(spec.fill, Segments) for spec in specs_in(value))
        if op.is_compiled and role_of(name) in ("offsets", "lengths") and not is_fitted:
            yield Invalid(_UNCOVERING.format(name))


def short_lists(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """torch copies a list of integers to the heap, where no guard band surrounds it."""
    lists = {n: value for n in op.domain.of_type(*INTEGERS) if is_list(value := case[n])}
    longer: Case = {n: value + (value[-1:] or (0,)) * _ADDED_ITEMS for n, value in lists.items()}
    if op.is_compiled and longer and replay.shows(case | longer) is False:
        names = " or ".join(f"`{name}`" for name in lists)
        yield Invalid(f"{names} is too short for the other arguments")


def unlike_the_foreseen(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """The calls on which a kernel agrees with its fake kernel show what a valid one is like."""
    domain, dtypes = op.domain, [spec.dtype for spec in op.domain.specs(case)]
    if not op.kernels or (len(dtypes) < 2 and not domain.of_type(*INTEGERS)):
        return
    agreeing = [
        execution.case
        for execution in replay.context.accepted_calls()
        if replay.was_checked(execution) and did_work(domain, execution)
        if all(spec.layout == "dense" for spec in domain.specs(execution.case))
        if not any(seen.effect.kind in MISPREDICTIONS for seen in execution.observations)
    ]
    if replay.effect.kind is Kind.FAKE_REFUSES:
        if op.is_compiled or agreeing:
            yield from _unlike(case, agreeing, _RANK, _DTYPE, _SHAPE)
            yield UNKNOWN._replace(topic=Topic.VALUES)
    elif op.is_compiled:
        if len(dtypes) > 1:
            yield from _unlike(case, agreeing, _RANK)
        # PyTorch's own ops promise to promote dtypes.
        if len(set(filter(is_inexact, dtypes))) > 1 and not op.is_builtin:
            yield from _unlike(case, agreeing, _DTYPE)
        yield from _unread_sizes(op, case, replay)


def _unread_sizes(op: LoadedOp, case: Case, replay: Replay) -> Iterator[Invalid]:
    """A size of 1 that is neither refused nor broadcast, or matrices that are read as vectors."""
    domain, (execution,) = op.domain, replay.executions([case])
    made = execution.results if execution else ()
    shapes, largest = {spec.shape for spec in domain.specs(case)}, max([1, *domain.sizes(case)])
    if any(1 in r.shape and r.shape in shapes for r in made) and len(shapes) > 1 and largest > 1:
        equal = Edit(Facet.SIZES, domain.inputs(case), ((1, largest),))
        yield Invalid("the sizes of its tensors do not agree", [equal])
    flat = case
    for name in domain.inputs(case)[1:]:
        rank, flatter = len(specs_in(case[name])[0].shape), Edit(Facet.RANK, (name,), 1).apply(flat)
        if rank > 1 and any(e and e.results == made for e in replay.executions([flatter])):
            flat = flatter
            if replay.shows(flat) is False:
                yield Invalid(f"`{name}` has rank {rank}")


def _unlike(case: Case, known: list[Case], *traits: _Trait) -> Iterator[Invalid]:
    """The first tensor by which the case parts from all the known ones, if there are any."""
    for of, verb in traits:
        others = known
        for name, value in case.items():
            if others and (specs := specs_in(value)):
                given = [other for other in others if specs_in(other[name])]
                wanted = set(map(of, specs))
                others = [o for o in given if set(map(of, specs_in(o[name]))) == wanted]
                if given and not others:
                    yield Invalid(f"`{name}` {verb} {of(specs[-1])}")
