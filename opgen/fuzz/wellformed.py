"""Tell a fault on a well-formed call from a missing input check.

A call is well-formed if it is a sample, or if its sizes agree, its indices, offsets and lengths are
in range, and its inputs are contiguous. What an op takes those to be is not written down anywhere.
So each doubtful thing is put right in turn, and the one whose repair ends the fault is the oddity.
"""

from collections.abc import Iterator

import numpy as np

from opgen.detectors.gradients.base import Note
from opgen.effects import Kind
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import MEMORY_FAULTS
from opgen.fuzz.oddities import (
    MADE_UP,
    Oddity,
    evident_oddities,
    has_repeats,
    holds_positions,
    odd_number,
)
from opgen.fuzz.replay import Replay
from opgen.fuzz.straying import cause_of_straying
from opgen.inputs.case import Case, Given, elements
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint

_PAST_ANY_ENUM = 997


def find_oddity(
    case: Case, replay: Replay, any_strides: bool, trusts_sizes: bool
) -> tuple[Case, Oddity | None]:
    """The case with all put right that the effect does not need, and what is still odd about it.

    `trusts_sizes` says that the kernel is known to take tensors whose sizes do not agree.
    """
    needed = None
    oddities = list(evident_oddities(case, replay.context, any_strides))
    if replay.effect.kind is Kind.WRONG_GRADIENT:
        oddities += (*_negative_reals(case, replay.context), *_odd_indices(case, replay))
    if replay.effect.kind is Kind.UNINITIALIZED:
        oddities += _unknown_modes(case, replay)
    for oddity in oddities:
        repaired = [edit.apply(case) for edit in oddity.repairs]
        verdicts = replay.verdicts(repaired)
        if True in verdicts:
            case = repaired[verdicts.index(True)]
        elif False in verdicts or replay.is_spent or not oddity.repairs:
            needed = needed or oddity
    shapes = [spec.shape for spec in replay.domain.specs(case)]
    samples = [[spec.shape for spec in replay.domain.specs(s)] for s in replay.context.samples]
    if needed or case in replay.context.samples:
        return case, needed
    if replay.effect.kind in MEMORY_FAULTS:
        return case, cause_of_straying(case, replay, shapes in samples) or _refused(case, replay)
    if shapes in samples:
        return case, None
    if unequal := _unequal_sizes(case, replay) if trusts_sizes else None:
        return case, unequal
    # A read far past a tensor misses its guard bands, and lands in memory that nothing wrote.
    may_be_wild = replay.effect.kind is Kind.UNINITIALIZED and replay.context.reads_wildly
    return case, Oddity(MADE_UP, (), True) if may_be_wild and len(shapes) > 1 else None


def _negative_reals(case: Case, context: Context) -> Iterator[Oddity]:
    """A formula often rests on the sign of a slope or a threshold, which no caller turns round."""
    for argument in context.domain.free:
        name, value = argument.name, case[argument.name]
        usual = (default_of(argument), *(sample[name] for sample in context.samples))
        if type(value) is float and value < 0 and value not in usual:
            yield Oddity(f"`{name}` is {value}", (Edit(Facet.VALUE, (name,), -value),))


def _odd_indices(case: Case, replay: Replay) -> Iterator[Oddity]:
    """Indices and offsets that leave a gradient undefined, though they are in range."""
    (execution,) = replay.executions([case])
    seen = execution.observation(replay.effect) if execution else None
    if not seen or not isinstance(seen.note, Note) or not (found := seen.note.mismatch):
        return
    for name in replay.domain.inputs(case):
        is_sampled = any(sample[name] == case[name] for sample in replay.context.samples)
        if is_sampled or not holds_positions(name, case, replay.context):
            continue
        if found.is_garbage:
            yield Oddity(f"`{name}` is made up, and need not cover the other tensors")
        # Of the values that are scattered to one place, any may be the one that has an effect.
        elif not found.numeric and has_repeats(case[name]):
            distinct = Edit(Facet.FILL, (name,), Given.of(np.arange(elements({name: case[name]}))))
            repairs = (distinct,) if replay.shows(distinct.apply(case)) else ()
            yield Oddity(f"`{name}` holds an index twice", repairs)


def _unknown_modes(case: Case, replay: Replay) -> Iterator[Oddity]:
    """A `switch` with no `default` writes nothing, for any number that is past its enum."""
    for name in replay.domain.of_type(*INTEGERS):
        value, certain = case[name], hint("integer", name).get("certain", ())
        is_sampled = any(sample[name] == value for sample in replay.context.samples)
        is_doubtful = certain and type(value) is int and value not in certain and not is_sampled
        if is_doubtful and replay.shows(case | {name: _PAST_ANY_ENUM}):
            yield odd_number(name, value)


def _refused(case: Case, replay: Replay) -> Oddity | None:
    (execution,) = replay.executions([case])
    is_refused = execution and not execution.returned
    return Oddity("the kernel refuses the call, but only afterwards") if is_refused else None


def _unequal_sizes(case: Case, replay: Replay) -> Oddity | None:
    sizes = replay.domain.sizes(case)
    equal = Edit(Facet.SIZES, replay.domain.inputs(case), tuple((old, max(sizes)) for old in sizes))
    if len(replay.domain.specs(case)) > 1 and replay.shows(equal.apply(case)) is False:
        return Oddity("the sizes of its tensors do not agree", (), True)
    return None


def needs_no_excuse(kind: Kind) -> bool:
    """A write to an argument's own elements is a fault on any call that the kernel takes."""
    return kind in (Kind.WRITES, Kind.TOUCHES, Kind.FAILS_TO_COMPILE, Kind.MISFITS_KERNEL)
