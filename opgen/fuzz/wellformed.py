"""Tell a fault on a well-formed call from a missing input check.

A call is well-formed if it is a sample, or if its sizes agree, its indices, offsets and lengths are
in range, and its inputs are contiguous. What an op takes those to be is not written down anywhere.
So each doubtful thing is put right in turn, and the one whose repair ends the fault is the oddity.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opgen.dtypes import is_inexact, is_integer
from opgen.effects import Kind
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import MEMORY_FAULTS
from opgen.fuzz.replay import Replay
from opgen.inputs import fills
from opgen.inputs.case import (
    Case,
    Segments,
    TensorSpec,
    Value,
    leaves,
    map_specs,
    specs_in,
)
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.inputs.strides import is_contiguous

# Scaled by the first, a size is still no multiple of a block. Scaled by the second, it is.
_RAGGED, _ROUND = 65, 64
_MOST_ENLARGED = 8


class Oddity(NamedTuple):
    """`repairs` are edits that would make the call less odd."""

    text: str
    repairs: tuple[Edit, ...] = ()
    is_about_sizes: bool = False


def evident_oddities(case: Case, context: Context, any_strides: bool = False) -> Iterator[Oddity]:
    """What is odd on the face of it. Whatever a sample has is as it should be."""
    for argument in context.domain.free:
        name, value = argument.name, case[argument.name]
        if any(sample[name] == value for sample in context.samples):
            continue
        specs = specs_in(value)
        if not any_strides and not all(is_contiguous(s.shape, s.strides) for s in specs):
            yield Oddity(f"`{name}` is not contiguous", (Edit(Facet.STRIDES, (name,), "padded"),))
        if specs and _holds_positions(name, case, context) and not _is_in_range(name, specs[0]):
            yield _odd_positions(name, specs[0])
        is_axis = hint("integer", name).get("role") == "axis"
        is_negative = any(type(n) is int and n < 0 for _, n in leaves(value))
        if name in context.domain.of_type(*INTEGERS) and is_negative and not is_axis:
            yield from [_odd_number(name, value)] * (value != default_of(argument))


def find_oddity(
    case: Case, replay: Replay, any_strides: bool, trusts_sizes: bool
) -> tuple[Case, Oddity | None]:
    """The case with all put right that the effect does not need, and what is still odd about it.

    `trusts_sizes` says that the kernel is known to take tensors whose sizes do not agree.
    """
    needed = None
    oddities = list(evident_oddities(case, replay.context, any_strides))
    if replay.effect.kind is Kind.WRONG_GRADIENT:
        oddities += _negative_reals(case, replay.context)
    for oddity in oddities:
        repaired = [edit.apply(case) for edit in oddity.repairs]
        verdicts = replay.verdicts(repaired)
        if True in verdicts:
            case = repaired[verdicts.index(True)]
        elif False in verdicts or replay.is_spent:
            needed = needed or oddity
    shapes = [spec.shape for spec in replay.domain.specs(case)]
    samples = [[spec.shape for spec in replay.domain.specs(s)] for s in replay.context.samples]
    if needed or case in replay.context.samples:
        return case, needed
    if replay.effect.kind in MEMORY_FAULTS:
        return case, _cause_of_straying(case, replay, shapes in samples)
    return case, _unequal_sizes(case, replay) if trusts_sizes and shapes not in samples else None


def _negative_reals(case: Case, context: Context) -> Iterator[Oddity]:
    """A formula often rests on the sign of a slope or a threshold, which no caller turns round."""
    for argument in context.domain.free:
        name, value = argument.name, case[argument.name]
        usual = (default_of(argument), *(sample[name] for sample in context.samples))
        if type(value) is float and value < 0 and value not in usual:
            yield Oddity(f"`{name}` is {value}", (Edit(Facet.VALUE, (name,), -value),))


def _holds_positions(name: str, case: Case, context: Context) -> bool:
    """Integers beside floats are indices of some kind, whatever they are called."""
    has_floats = any(is_inexact(spec.dtype) for spec in context.domain.specs(case))
    is_index = specs_in(case[name])[0].dtype in ("int32", "int64") and has_floats
    has_role = is_integer(specs_in(case[name])[0].dtype) and "role" in hint("tensor", name)
    return is_index or has_role


def _values(spec: TensorSpec) -> list[int]:
    """They hardly depend on the seed, and only their signs, order and size matter here."""
    return list(map(int, np.resize(fills.period(spec.fill, spec.shape, spec.dtype, 0), spec.numel)))


def _is_in_range(name: str, spec: TensorSpec) -> bool:
    values = _values(spec)
    is_sorted = values == sorted(values) or len(spec.shape) > 1
    is_offsets = hint("tensor", name).get("role") == "offsets"
    return min(values, default=0) >= 0 and (is_sorted or not is_offsets)


def _odd_positions(name: str, spec: TensorSpec) -> Oddity:
    kind = (
        "negative numbers" if min(_values(spec), default=0) < 0 else "numbers out of range or order"
    )
    repairs = tuple(Edit(Facet.FILL, (name,), fill) for fill in ("zeros", "ones", "ascending"))
    return Oddity(f"`{name}` holds {kind}", repairs)


def _odd_number(name: str, value: Value) -> Oddity:
    news = [(new,) * len(value) if isinstance(value, tuple) else new for new in (0, 1)]
    shown = list(value) if isinstance(value, tuple) else value
    return Oddity(f"`{name}` is {shown}", tuple(Edit(Facet.VALUE, (name,), new) for new in news))


def _cause_of_straying(case: Case, replay: Replay, has_sampled_shapes: bool) -> Oddity | None:
    """A kernel that is content with more room was given too little, unless the sizes did agree."""
    domain = replay.domain
    inputs = sorted(domain.inputs(case), key=lambda name: name != replay.effect.argument)
    cramped = next(
        (n for n in inputs[:_MOST_ENLARGED] if False in replay.verdicts(_enlarged(case, n))), None
    )
    doubts = [
        _odd_positions(name, specs_in(case[name])[0])
        for name in inputs
        if name != replay.effect.argument and _holds_positions(name, case, replay.context)
        if not isinstance(specs_in(case[name])[0].fill, Segments) or cramped
    ]
    floats = tuple(name for name in inputs if is_inexact(specs_in(case[name])[0].dtype))
    if len({specs_in(case[name])[0].dtype for name in floats}) > 1:
        doubts.append(
            Oddity("its tensors differ in dtype", (Edit(Facet.DTYPE, floats, "float32"),))
        )
    if cramped:
        numbers = (
            n for n in domain.of_type(*INTEGERS) if case[n] and not hint("integer", n).get("role")
        )
        doubts += (_odd_number(name, case[name]) for name in numbers)
    sampled = [(n, v) for sample in replay.context.samples for n, v in sample.items()]
    for doubt in doubts:
        name = doubt.repairs[0].names[0]
        if (name, case[name]) not in sampled and False in replay.verdicts(
            e.apply(case) for e in doubt.repairs
        ):
            return doubt._replace(is_about_sizes=bool(cramped))
    if has_sampled_shapes or len(domain.specs(case)) < 2:
        return None
    if not cramped:
        return _misshapen(case, replay)
    if _sizes_agree(case, cramped, replay):
        return None
    shape = list(specs_in(case[cramped])[0].shape)
    return Oddity(f"`{cramped}` has shape {shape}, too small for the other arguments", (), True)


def _misshapen(case: Case, replay: Replay) -> Oddity | None:
    """A tensor of another shape than the first, where the kernel is content if it has the same."""
    first = replay.domain.specs(case)[0]
    for name in replay.domain.inputs(case)[:_MOST_ENLARGED]:
        alike = map_specs(case[name], lambda spec: spec._replace(shape=first.shape))
        if alike != case[name] and replay.shows(case | {name: alike}) is False:
            return Oddity(f"the shape of `{name}` does not go with the other arguments", (), True)
    return None


def _enlarged(case: Case, name: str) -> Iterator[Case]:
    spec = specs_in(case[name])[0]
    largest = max(each.numel for value in case.values() for each in specs_in(value))
    for axis in range(len(spec.shape)):
        yield Edit(Facet.AXIS, (name,), (axis, 4 * max(largest, 16))).apply(case)
    if isinstance(case[name], TensorSpec):
        shapes = dict.fromkeys(each.shape for value in case.values() for each in specs_in(value))
        roomy = (*shapes, (16,) * len(spec.shape), (4 * largest,))
        larger = (spec._replace(shape=shape) for shape in roomy)
        yield from (case | {name: each} for each in larger if each.numel > spec.numel)


def _sizes_agree(case: Case, cramped: str, replay: Replay) -> bool:
    """Whether the fault is in the last block of a loop, or one off, however large the tensors."""
    domain = replay.domain
    # More offsets would ask for more room, and so hide that there is room enough.
    data = [n for n in domain.inputs(case) if not _holds_positions(n, case, replay.context)]

    def scaled(scale: int) -> Case:
        def widened(spec: TensorSpec) -> TensorSpec:
            return spec._replace(shape=(*spec.shape[:-1], (1, *spec.shape)[-1] * scale))

        return case | {name: map_specs(case[name], widened) for name in data}

    ragged, rounded = scaled(_RAGGED), scaled(_ROUND)
    if cramped not in data or not replay.shows(ragged):
        return False
    spec = specs_in(ragged[cramped])[0]
    shapes = [each.shape for each in domain.specs(ragged)]
    if is_inexact(spec.dtype) and spec.shape and len(set(shapes)) == 1:
        one_longer = Edit(Facet.AXIS, (cramped,), (-1, spec.shape[-1] + 1))
        if replay.shows(one_longer.apply(ragged)) is False:
            return True
    return replay.shows(rounded) is False


def _unequal_sizes(case: Case, replay: Replay) -> Oddity | None:
    sizes = replay.domain.sizes(case)
    equal = Edit(Facet.SIZES, replay.domain.inputs(case), tuple((old, max(sizes)) for old in sizes))
    if len(replay.domain.specs(case)) > 1 and replay.shows(equal.apply(case)) is False:
        return Oddity("the sizes of its tensors do not agree", (), True)
    return None


def needs_no_excuse(kind: Kind) -> bool:
    """A write to an argument's own elements is a fault on any call that the kernel takes."""
    return kind in (Kind.WRITES, Kind.TOUCHES, Kind.FAILS_TO_COMPILE, Kind.MISFITS_KERNEL)
