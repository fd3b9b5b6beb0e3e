"""A doubt about a call: something that the kernel may take for granted, and the call may lack."""

from collections.abc import Collection, Iterator, Sequence
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

import numpy as np

from opgen.detectors.strides import strided_among
from opgen.dtypes import is_inexact, is_integer
from opgen.fuzz.context import Context
from opgen.inputs import fills
from opgen.inputs.case import Case, TensorSpec, Value, leaves, specs_in
from opgen.inputs.constraints import holds
from opgen.inputs.domain import INTEGERS, Domain, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.sources.hints.model import Aspect, Strength, quantities


class Topic(Enum):
    VALUES = auto()
    SIZES = auto()
    STRIDES = auto()


class Invalid(NamedTuple):
    """The precondition that a call breaks. `repairs` are edits that would meet it.

    It is only a doubt until a repair has been tried, unless it has none.
    """

    text: str
    repairs: Sequence[Edit] = ()
    topic: Topic = Topic.VALUES


INDEX_DTYPES = ("int32", "int64")
UNKNOWN = Invalid("its sizes, indices and numbers are made up, and need not agree", (), Topic.SIZES)


def evident_doubts(case: Case, context: Context) -> Iterator[Invalid]:
    """Indices, numbers and shapes that are wrong on the face of it, unless a sample has them."""
    domain = context.domain
    for argument in domain.free:
        name, value = argument.name, case[argument.name]
        if is_sampled(name, case, context):
            continue
        specs = specs_in(value)
        if specs and holds_positions(name, case, domain) and not _is_in_range(name, specs[0]):
            yield wrong_positions(name, specs[0])
        is_negative = any(type(n) is int and n < 0 for _, n in leaves(value))
        is_chosen = (
            is_negative and name in domain.of_type(*INTEGERS) and value != default_of(argument)
        )
        if is_chosen and role_of_number(name) != "axis":
            yield wrong_number(name, value)
    yield from _against_the_source(case, context)


def _against_the_source(case: Case, context: Context) -> Iterator[Invalid]:
    """Shapes that a comment rules out, or that are not what the call's own numbers say.

    The source may have been misread, so a constraint counts if the first seed and every sample
    obey it.
    """
    known = (*(entry.case for entry in context.seeds[:1]), *context.samples)
    dense = Edit(Facet.STRIDES, context.domain.inputs(case), "padded")
    for each in context.hints.constraints:
        numbers = [f"`{q.argument}`" for q in quantities(each.term) if q.aspect is Aspect.VALUE]
        if each.strength is Strength.DOCUMENTED:
            text = f"the shape of `{next(quantities(each.term)).argument}` is not as documented"
        elif each.subject and numbers:
            listed = " and ".join(dict.fromkeys(numbers))
            text = f"the shape of `{each.subject}` does not go with {listed}"
        else:
            continue
        is_broken = holds(each, dense.apply(case)) is False
        if is_broken and all(holds(each, dense.apply(other)) is not False for other in known):
            yield Invalid(text, (), Topic.SIZES)


def strided(case: Case, context: Context) -> Iterator[Invalid]:
    """A kernel may want its strides, but only if it wanted some in the first call that it took."""
    first = context.seeds[0].case if context.seeds else case
    for name in strided_among(context.domain.names, case):
        if not is_sampled(name, case, context):
            took_contiguous = specs_in(first[name]) and not strided_among((name,), first)
            repairs = [] if took_contiguous else [Edit(Facet.STRIDES, (name,), "padded")]
            yield Invalid(f"`{name}` is not contiguous", repairs, Topic.STRIDES)


def flatter_than_the_seed(case: Case, context: Context) -> list[str]:
    """The tensors that have a lower rank than in the first call that the kernel took."""
    first = context.seeds[0].case if context.seeds else case
    return [
        name
        for name in context.domain.inputs(case)
        for ours, usual in zip(specs_in(case[name]), specs_in(first[name])[:1], strict=False)
        if len(ours.shape) < len(usual.shape)
    ]


def is_sampled(name: str, case: Case, context: Context) -> bool:
    return any(sample[name] == case[name] for sample in context.samples)


def role_of(name: str) -> str:
    return str(hint("tensor", name).get("role", ""))


def role_of_number(name: str) -> str:
    return str(hint("integer", name).get("role", ""))


def made_up_lengths(case: Case, context: Context) -> list[str]:
    """The integers that say how large something is, so that the tensors have to bear them out."""
    integers = context.domain.of_type(*INTEGERS)
    return [
        each.name
        for each in context.domain.free
        if each.name in integers and role_of_number(each.name) == "length"
        if case[each.name] != default_of(each) and not is_sampled(each.name, case, context)
    ]


def holds_positions(name: str, case: Case, domain: Domain) -> bool:
    """Integers beside floats are indices of some kind, whatever they are called."""
    dtype = specs_in(case[name])[0].dtype
    has_floats = any(is_inexact(spec.dtype) for spec in domain.specs(case))
    return (dtype in INDEX_DTYPES and has_floats) or (is_integer(dtype) and bool(role_of(name)))


def positions_in(case: Case, domain: Domain) -> list[str]:
    return [name for name in domain.inputs(case) if holds_positions(name, case, domain)]


def integers_in(spec: TensorSpec) -> list[int]:
    """They hardly depend on the seed, and only their signs, order and size matter here."""
    return list(map(int, np.resize(fills.period(spec.fill, spec.shape, spec.dtype, 0), spec.numel)))


def _is_in_range(name: str, spec: TensorSpec) -> bool:
    values = integers_in(spec)
    rows = np.reshape(values, (-1, spec.shape[-1])) if values and spec.shape else np.zeros((1, 1))
    is_sorted = bool((np.diff(rows) >= 0).all())
    return min(values, default=0) >= 0 and (is_sorted or role_of(name) != "offsets")


def paired_sizes(
    old: Sequence[Sequence[int]], new: Sequence[Sequence[int]]
) -> list[tuple[int, int]] | None:
    """Each size of some shapes, with the one in its place in others. None if a rank differs."""
    if [*map(len, old)] != [*map(len, new)]:
        return None
    return list(zip(chain(*old), chain(*new), strict=True))


def keeps_equal_sizes_equal(pairs: Collection[tuple[int, int]]) -> bool:
    return len(dict(pairs)) == len(set(pairs))


def wrong_positions(name: str, spec: TensorSpec) -> Invalid:
    is_negative = min(integers_in(spec), default=0) < 0
    what = "negative numbers" if is_negative else "numbers out of range or order"
    repairs = [Edit(Facet.FILL, (name,), fill) for fill in ("zeros", "ones", "ascending")]
    return Invalid(f"`{name}` holds {what}", repairs)


def wrong_number(name: str, value: Value) -> Invalid:
    news = [(new,) * len(value) if isinstance(value, tuple) else new for new in (0, 1)]
    shown = list(value) if isinstance(value, tuple) else value
    return Invalid(f"`{name}` is {shown}", [Edit(Facet.VALUE, (name,), new) for new in news])


def replaced(name: str, value: Value) -> Edit:
    return Edit(Facet.VALUE, (name,), value)
