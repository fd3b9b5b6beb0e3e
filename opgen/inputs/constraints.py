"""Change a case until it meets constraints, which come from a kernel's source or its errors.

This is a local search that calls no kernel. The constraints may be wrong or partly unknown, so the
result is only a better guess.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import combinations, islice
from typing import Any

import numpy as np

from opgen.dtypes import DTYPES, is_integer
from opgen.inputs import fills
from opgen.inputs.case import (
    SOURCE,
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
    with_rank,
    with_size,
)
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.generator import Generator
from opgen.inputs.mutators import retyped
from opgen.inputs.strides import Shape, place
from opgen.sources.hints.model import (
    Aspect,
    CompoundTerm,
    Constraint,
    KernelHints,
    Quantity,
    Strength,
    Term,
    evaluate,
    quantities,
)

_MOST_STEPS, _MOST_VALUES = 60, 24
_HIGHEST_RANK, _LONGEST_LIST, _LARGEST_CASE = 6, 16, 1 << 20
_WEIGHTS = {Strength.LIKELY: 1, Strength.DOCUMENTED: 8, Strength.DEMANDED: 64}
_WEIGHT_OF_AN_AIM = 1 << 16


class Solver:
    def __init__(self, generator: Generator, hints: KernelHints) -> None:
        self.generator, self.hints, self.domain = generator, hints, generator.domain
        self.has_source = hints != KernelHints()
        self._verdicts = cache(_Verdicts)
        self.weights = {
            each: _WEIGHTS[each.strength]
            for each in hints.constraints
            if each.strength in _WEIGHTS and self.is_usable(each.term)
        }

    def is_usable(self, term: Term) -> bool:
        """Two elements of one tensor, as in "is sorted", cannot be told apart."""
        used = set(quantities(term))
        elements = [each for each in used if each.aspect is Aspect.ELEMENT and each.at is None]
        is_free = all(each.argument in self.domain.names for each in used)
        return bool(used) and len(elements) < 2 and is_free

    def _typed(self, case: Case) -> Case:
        """The case with the dtypes and ranks that the kernel reads, and with indices in range."""
        hints, dtypes, rng = self.hints, self.domain.dtypes, self.generator.rng
        for constraint in self.weights:
            match constraint:
                case Constraint(CompoundTerm("==", (Quantity(_, Aspect.RANK), int())), when=True):
                    case = self.meet(case, constraint)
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

    def solve(self, case: Case, aims: Sequence[Constraint] = ()) -> Case:
        """The nearby case that breaks the fewest constraints. The `aims` come before all else."""
        case, rng = case if aims else self._typed(case), self.generator.rng
        weights = dict.fromkeys(aims, _WEIGHT_OF_AN_AIM)
        weights |= {each: weight for each, weight in self.weights.items() if each not in weights}
        verdicts = [(each, self._verdicts(each)) for each in weights]

        def broken(case: Case) -> list[Constraint]:
            return [each for each, verdict in verdicts if verdict.on(case) is False]

        def cost(case: Case) -> tuple[int, int]:
            empty = sum(not spec.numel for spec in self.domain.specs(case))
            return sum(map(weights.__getitem__, broken(case))), empty

        best, seen, hopeless = case, [case], set()
        for _ in range(_MOST_STEPS):
            left = [each for each in broken(case) if each not in hopeless]
            if not left:
                break
            target = max(left, key=weights.__getitem__) if rng.random() < 0.7 else rng.choice(left)
            moves = self._mending(target, case, seen)
            if not target.subject:  # Those of a subject come in the order of their likelihood.
                rng.shuffle(moves)
            move = min(moves, key=lambda each: (cost(each), self._strangeness(each)), default=None)
            # A guess is not worth a detour.
            if not move or (target.strength is Strength.LIKELY and cost(move) >= cost(case)):
                hopeless.add(target)
                continue
            seen.append(case := move)
            best = min(best, case, key=cost)
        return best

    def mend(self, case: Case, origin: Case) -> Case:
        """An edited case, with the sizes that the edit has left changed to go with the new ones."""
        if not any(holds(c, case) is False and holds(c, origin) for c in self.weights):
            return case
        changed = (
            CompoundTerm("==", (Quantity(name, Aspect.SIZE, axis), size))
            for name in self.domain.inputs(case)
            for old, new in zip(specs_in(origin[name])[:1], specs_in(case[name]), strict=False)
            for axis, size in enumerate(new.shape)
            if (size,) != old.shape[axis : axis + 1]
        )
        return self.solve(case, [Constraint(term) for term in islice(changed, 1)])

    def meet(self, case: Case, constraint: Constraint) -> Case:
        """The case with one change that meets an equation, whatever else that breaks."""
        match constraint.term:
            case CompoundTerm("==", (Quantity() as quantity, value)):
                return self._set(case, quantity, evaluate(value, partial(_value_of, case)))
        return case

    def _strangeness(self, case: Case) -> tuple[int, ...]:
        """Callers use few dtypes, and common ones. Equal sizes hide a kernel's mixing them up."""
        specs = self.domain.specs(case)
        dtypes = {spec.dtype for spec in specs}
        repeats = sum(len(spec.shape) - len(set(spec.shape)) for spec in specs[:1])
        return len(dtypes), sum(map(list(DTYPES).index, dtypes)), repeats

    def _mending(self, constraint: Constraint, case: Case, seen: list[Case]) -> list[Case]:
        """The new cases that meet it; or else those that leave it open; or else any one."""
        moves = [
            move
            for move in self._moves(constraint, case)
            if move not in seen and footprint(move) <= _LARGEST_CASE
        ]
        verdicts = [holds(constraint, move) for move in moves]
        best = next((each for each in (True, None) if each in verdicts), False)
        chosen = [move for move, verdict in zip(moves, verdicts, strict=True) if verdict is best]
        return chosen[:1] if best is False else chosen

    def _moves(self, constraint: Constraint, case: Case) -> Iterator[Case]:
        term = constraint.term
        if isinstance(term, CompoundTerm) and term.operator == "&&":
            # No one move may meet them all, so each is met in turn.
            for part in (replace(constraint, term=each) for each in term.operands):
                if holds(part, case) is False:
                    case = next((m for m in self._moves(part, case) if holds(part, m)), case)
            yield case
        known = [evaluate(each, partial(_value_of, case)) for each in _subterms(term)]
        leading = [size for spec in self.domain.specs(case)[:1] for size in spec.shape]
        for quantity in dict.fromkeys(quantities(term)):
            name, old = quantity.argument, _value_of(case, quantity)
            if constraint.subject not in ("", name):
                continue
            if quantity.aspect in (Aspect.SHAPE, Aspect.NUMEL):
                for shape in self._shapes(name, case, known):
                    yield self._set(case, Quantity(name, Aspect.SHAPE), shape)
            for value in self._candidates(old, known):
                yield self._set(case, quantity, value, constraint.for_any)
                is_size = quantity.aspect is Aspect.SIZE and type(value) is type(old) is int
                # Wherever the size stands, unless that would make two of the first tensor's equal.
                if is_size and value > 1 and value not in leading and not constraint.subject:
                    yield Edit(Facet.SIZES, self.domain.inputs(case), ((old, value),)).apply(case)

    def _shapes(self, name: str, case: Case, known: list[Any]) -> list[Shape]:
        """Shapes made of another tensor's dimensions, and then its own with one size changed."""
        others = [s.shape for n in self.domain.names if n != name for s in specs_in(case[n])]
        shapes = list(dict.fromkeys(others))[:3]
        for other in shapes[:1]:
            for rank in range(1, len(other)):
                shapes += reversed(list(combinations(other, rank)))
        sizes = list(dict.fromkeys(n for n in known if type(n) is int and n > 0))[:6]
        shapes += ((size,) for size in sizes)
        for spec in specs_in(case[name])[:1]:
            shapes += (with_size(spec.shape, a, n) for a in range(len(spec.shape)) for n in sizes)
        return list(dict.fromkeys(shapes))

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
        argument = self.domain.schema.argument(name)
        if aspect is Aspect.PRESENT:
            if new or argument.is_optional:
                value = self.generator.value(argument, case) if new else None
        elif (
            aspect is Aspect.LENGTH
            and is_list(old)
            and type(new) is int
            and 0 <= new <= _LONGEST_LIST
        ):
            value = ((old or (1,)) * new)[:new] if old or not argument.is_tensor else old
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
        elif aspect is Aspect.VALUE and is_list(old):
            value = new if type(new) is tuple else old
        elif aspect is Aspect.VALUE and old is not None:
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
            return spec._replace(shape=with_rank(shape, new))
        if aspect is Aspect.SIZE:
            return spec._replace(shape=with_size(shape, quantity.at or 0, new))
        if aspect is Aspect.NUMEL:
            return spec._replace(shape=(*[1] * (len(shape) - 1), new))
        return spec


def _subterms(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands if isinstance(term, CompoundTerm) else ():
        yield from _subterms(operand)


class _Verdicts:
    """Whether a constraint holds, remembered by the arguments that it is about."""

    def __init__(self, constraint: Constraint) -> None:
        about = (*quantities(constraint.term), *quantities(constraint.when))
        self._constraint, self._names = constraint, {each.argument for each in about}
        self._known: dict[object, bool | None] = {}

    def on(self, case: Case) -> bool | None:
        key = tuple([case.get(name) for name in self._names])
        if key not in self._known:
            self._known[key] = holds(self._constraint, case)
        return self._known[key]


def holds(constraint: Constraint, case: Case) -> bool | None:
    """None if that is not known."""
    applies = evaluate(constraint.when, partial(_value_of, case))
    if not applies:
        return None if applies is None else True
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
    value, aspect, at = case.get(quantity.argument), quantity.aspect, quantity.at or 0
    if aspect is Aspect.PRESENT:
        return value is not None
    if aspect is Aspect.LENGTH:
        return len(value) if is_list(value) else None
    if aspect is Aspect.VALUE:
        if isinstance(value, Token):
            return None if value.kind == SOURCE else value.name
        return None if specs_in(value) else value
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
