"""Change a case until it meets conditions that were read from a kernel's source.

This is a local search that calls no kernel. The conditions may be wrong or partly unknown, so the
result is only a better guess.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

from opgen.dtypes import is_integer
from opgen.inputs import fills
from opgen.inputs.case import (
    Case,
    Given,
    Segments,
    TensorSpec,
    Token,
    Value,
    footprint,
    is_list,
    map_specs,
    specs_in,
    with_size,
)
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.generator import Generator
from opgen.inputs.mutators import retyped
from opgen.inputs.strides import place
from opgen.sources.cpp.hints.model import (
    Aspect,
    KernelHints,
    Operation,
    Quantity,
    Term,
    evaluate,
    quantities,
)

_MOST_STEPS, _MOST_VALUES = 60, 24
_HIGHEST_RANK, _LONGEST_LIST, _LARGEST_CASE = 6, 16, 1 << 20


class Constraint(NamedTuple):
    """A condition on a tensor's elements must hold for all of them, or with `for_any` for one."""

    term: Term
    for_any: bool = False


class Solver:
    def __init__(self, generator: Generator, hints: KernelHints) -> None:
        self.generator, self.hints, self.domain = generator, hints, generator.domain
        terms = (check.condition for check in hints.checks if not check.is_conditional)
        self.checks = [Constraint(term) for term in terms if self.is_usable(term)]

    def is_usable(self, term: Term) -> bool:
        """Two elements of one tensor, as in "is sorted", cannot be told apart."""
        used = list(quantities(term))
        elements = [each for each in used if each.aspect is Aspect.ELEMENT and each.at is None]
        return (
            bool(used)
            and len(set(elements)) < 2
            and all(q.argument in self.domain.names for q in used)
        )

    def typed(self, case: Case, rng: Random) -> Case:
        """The case with the dtypes and ranks that the kernel reads, and with indices in range."""
        hints, dtypes = self.hints, self.domain.dtypes
        for name in self.domain.inputs(case):
            spec = specs_in(case[name])[0]
            known = [dtype for dtype in hints.dtypes.get(name, ()) if dtype in dtypes]
            if known and spec.dtype not in known:
                case = self._set(case, Quantity(name, Aspect.DTYPE), rng.choice(known[:2]))
            ranks = hints.ranks.get(name) or [max(hints.least_ranks.get(name, 0), len(spec.shape))]
            if len(spec.shape) not in ranks:
                case = self._set(case, Quantity(name, Aspect.RANK), rng.choice(ranks))
        for each in hints.indexings:
            sources, targets = specs_in(case.get(each.source)), specs_in(case.get(each.target))
            if sources and targets and is_integer(sources[0].dtype) and sources[0].fill == "mixed":
                case = Edit(
                    Facet.FILL, (each.source,), "ascending" if each.is_bound else "unit"
                ).apply(case)
        return case

    def solve(self, case: Case, rng: Random, aims: Sequence[Constraint] = ()) -> Case:
        """The nearby case that breaks the fewest checks. It meets the `aims` before all else."""
        constraints = [*aims, *self.checks]

        def cost(case: Case) -> int:
            broken = (each for each in constraints if _holds(each, case) is False)
            return sum(len(constraints) if each in aims else 1 for each in broken)

        best, seen = case, [case]
        for _ in range(_MOST_STEPS):
            if not (broken := [each for each in constraints if _holds(each, case) is False]):
                return case
            target = broken[0] if rng.random() < 0.7 else rng.choice(broken)
            moves = [
                m
                for m in self._moves(target, case)
                if m not in seen and footprint(m) <= _LARGEST_CASE
            ]
            if moves := [move for move in moves if _holds(target, move) is not False] or moves[:1]:
                rng.shuffle(moves)
                case = min(moves, key=cost)
                seen.append(case)
                best = min(best, case, key=cost)
            elif len(broken) == 1:
                break
        return best

    def _moves(self, constraint: Constraint, case: Case) -> Iterator[Case]:
        term = constraint.term
        if isinstance(term, Operation) and term.operator == "&&":
            # No one move may meet them all, so each is met in turn.
            for part in (constraint._replace(term=each) for each in term.operands):
                if _holds(part, case) is False:
                    moves = self._moves(part, case)
                    case = next((move for move in moves if _holds(part, move)), case)
            yield case
        known = [evaluate(each, partial(_value_of, case)) for each in _subterms(term)]
        for quantity in dict.fromkeys(quantities(term)):
            old = _value_of(case, quantity)
            for value in self._candidates(old, known):
                yield self._set(case, quantity, value, constraint.for_any)
                if quantity.aspect is Aspect.SIZE and type(value) is type(old) is int and value > 0:
                    yield Edit(Facet.SIZES, self.domain.inputs(case), ((old, value),)).apply(case)

    def _candidates(self, old: Any, known: list[Any]) -> list[Any]:
        if isinstance(old, bool):
            return [not old]
        if isinstance(old, str | tuple):
            return [
                value for value in dict.fromkeys(known) if type(value) is type(old) and value != old
            ]
        numbers = [n for n in known if type(n) in (int, float)]
        near = [n + step for step in (0, 1, -1) for n in numbers]
        near += (old * n for n in numbers if old is not None)
        return [n for n in dict.fromkeys((*near, 1, 2, 0)) if n != old][:_MOST_VALUES]

    def _set(self, case: Case, quantity: Quantity, new: Any, for_any: bool = False) -> Case:
        """The case in which the quantity has that value, or the same case if it cannot have it."""
        name, aspect, old = quantity.argument, quantity.aspect, case[quantity.argument]
        value: Value = old
        if aspect is Aspect.PRESENT:
            value = self.generator.value(self.domain.schema.argument(name), case) if new else None
        elif (
            aspect is Aspect.LENGTH
            and is_list(old)
            and type(new) is int
            and 0 <= new <= _LONGEST_LIST
        ):
            value = (
                ((old or (1,)) * new)[:new]
                if old or not self.domain.schema.argument(name).is_tensor
                else old
            )
        elif specs_in(old):
            value = map_specs(old, lambda spec: self._set_in_tensor(spec, quantity, new, for_any))
        elif aspect is Aspect.ELEMENT and is_list(old):
            at = None if quantity.at is None else quantity.at % max(len(old), 1)
            value = tuple(
                type(item)(new) if at in (None, i) and isinstance(item, int | float) else item
                for i, item in enumerate(old)
            )
        elif isinstance(old, Token):
            value = old._replace(name=new) if new in self.domain.dtypes else old
        elif aspect is Aspect.VALUE and old is not None and not is_list(old):
            value = type(old)(new)
        return case | {name: value}

    def _set_in_tensor(
        self, spec: TensorSpec, quantity: Quantity, new: Any, for_any: bool
    ) -> TensorSpec:
        aspect, shape = quantity.aspect, spec.shape
        if aspect is Aspect.DTYPE:
            return retyped(spec, new) if new in self.domain.dtypes else spec
        if aspect is Aspect.SHAPE and all(type(size) is int and size >= 0 for size in new):
            return spec._replace(shape=new)
        if aspect is Aspect.ELEMENT:
            if quantity.at == -1 and type(new) is int and new > 0:
                return spec._replace(fill=Segments("offsets", new))
            if quantity.at == 0 and new == 0:
                return spec._replace(fill="ascending")
            return spec._replace(fill=Given.of(np.array([new, 0][: 1 + for_any], np.float64)))
        if type(new) is not int or new < 0:
            return spec
        if aspect is Aspect.RANK and new <= _HIGHEST_RANK:
            return spec._replace(shape=((2,) * new + shape)[len(shape) :])
        if aspect is Aspect.SIZE:
            return spec._replace(shape=with_size(shape, quantity.at or 0, new))
        if aspect is Aspect.NUMEL:
            return spec._replace(shape=(*[1] * (len(shape) - 1), new))
        return spec


def _subterms(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands if isinstance(term, Operation) else ():
        yield from _subterms(operand)


def _holds(constraint: Constraint, case: Case) -> bool | None:
    """None if that is not known."""
    term = constraint.term
    each = next((q for q in quantities(term) if q.aspect is Aspect.ELEMENT and q.at is None), None)
    values = list(dict.fromkeys(_elements(case[each.argument])))[:_MOST_VALUES] if each else [None]

    def verdict(element: Any) -> Any:
        return evaluate(term, lambda q: element if q == each else _value_of(case, q))

    verdicts = list(map(verdict, values))
    if None in verdicts or not verdicts:
        return None
    return (any if constraint.for_any else all)(verdicts)


def _elements(value: Value) -> Sequence[Any]:
    if not isinstance(value, TensorSpec):
        return value if is_list(value) and not specs_in(value) else ()
    period = fills.period(value.fill, value.shape, value.dtype, 0).real
    return list(np.resize(period, min(value.numel, max(len(period), 2))).tolist())


def _value_of(case: Case, quantity: Quantity) -> Any:
    value, aspect, at = case[quantity.argument], quantity.aspect, quantity.at or 0
    if aspect is Aspect.PRESENT:
        return value is not None
    if aspect is Aspect.LENGTH:
        return len(value) if is_list(value) else None
    if aspect is Aspect.VALUE:
        return (
            value.name
            if isinstance(value, Token)
            else value
            if isinstance(value, int | float | str)
            else None
        )
    items: Sequence[Any] = _elements(value) if aspect is Aspect.ELEMENT else ()
    for spec in specs_in(value)[:1]:
        whole = {
            Aspect.SHAPE: spec.shape,
            Aspect.NUMEL: spec.numel,
            Aspect.RANK: len(spec.shape),
            Aspect.DTYPE: spec.dtype,
        }
        if aspect in whole:
            return whole[aspect]
        if aspect is not Aspect.ELEMENT:
            items = spec.shape if aspect is Aspect.SIZE else place(spec.shape, spec.strides).strides
    return items[at] if -len(items) <= at < len(items) else None
