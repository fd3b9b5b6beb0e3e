"""What is odd about a call on the face of it, with the edits that would put it right."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from opgen.dtypes import is_inexact, is_integer
from opgen.fuzz.context import Context
from opgen.inputs import fills
from opgen.inputs.case import Case, TensorSpec, Value, leaves, specs_in
from opgen.inputs.domain import INTEGERS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.inputs.strides import is_contiguous

MADE_UP = "its sizes, indices and numbers are made up, and need not agree"


class Oddity(NamedTuple):
    """What keeps a call from being well-formed. `repairs` would make it less odd."""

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
        if specs and holds_positions(name, case, context) and not _is_in_range(name, specs[0]):
            yield odd_positions(name, specs[0])
        is_axis = hint("integer", name).get("role") == "axis"
        is_negative = any(type(n) is int and n < 0 for _, n in leaves(value))
        if name in context.domain.of_type(*INTEGERS) and is_negative and not is_axis:
            yield from [odd_number(name, value)] * (value != default_of(argument))


def holds_positions(name: str, case: Case, context: Context) -> bool:
    """Integers beside floats are indices of some kind, whatever they are called."""
    has_floats = any(is_inexact(spec.dtype) for spec in context.domain.specs(case))
    is_index = specs_in(case[name])[0].dtype in ("int32", "int64") and has_floats
    has_role = is_integer(specs_in(case[name])[0].dtype) and "role" in hint("tensor", name)
    return is_index or has_role


def has_repeats(value: Value) -> bool:
    return any(len(set(integers_in(spec))) < spec.numel for spec in specs_in(value))


def integers_in(spec: TensorSpec) -> list[int]:
    """They hardly depend on the seed, and only their signs, order and size matter here."""
    return list(map(int, np.resize(fills.period(spec.fill, spec.shape, spec.dtype, 0), spec.numel)))


def _is_in_range(name: str, spec: TensorSpec) -> bool:
    values = integers_in(spec)
    is_sorted = values == sorted(values) or len(spec.shape) > 1
    is_offsets = hint("tensor", name).get("role") == "offsets"
    return min(values, default=0) >= 0 and (is_sorted or not is_offsets)


def odd_positions(name: str, spec: TensorSpec) -> Oddity:
    kind = (
        "negative numbers"
        if min(integers_in(spec), default=0) < 0
        else "numbers out of range or order"
    )
    repairs = tuple(Edit(Facet.FILL, (name,), fill) for fill in ("zeros", "ones", "ascending"))
    return Oddity(f"`{name}` holds {kind}", repairs)


def odd_number(name: str, value: Value) -> Oddity:
    news = [(new,) * len(value) if isinstance(value, tuple) else new for new in (0, 1)]
    shown = list(value) if isinstance(value, tuple) else value
    return Oddity(f"`{name}` is {shown}", tuple(Edit(Facet.VALUE, (name,), new) for new in news))
