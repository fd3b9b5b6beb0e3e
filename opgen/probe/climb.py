"""Where a random search fails: change one argument at a time, in every way that a message suggests.

A random walk drifts away from plain cases, and may miss the one change that a check asks for.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product

from opgen.backends.base import Shape
from opgen.probe.case import (
    Case,
    TensorSpec,
    Value,
    elements,
    map_specs,
    specs_in,
    specs_of,
    with_size,
)
from opgen.probe.clues import Clues, clues_for
from opgen.probe.guess import RELATIONS, SEARCH_FILLS, Guesser
from opgen.probe.search import MOST_ELEMENTS, is_substantial, with_peers
from opgen.probe.segments import segmentations, totals
from opgen.probe.trial import Outcome
from opgen.probe.vary import Varier
from opgen.schema.model import Argument

_LIKELY_SHAPES = 12


@dataclass
class _Foothold:
    """`route` tells apart the starts: what a message asks may be in reach at one rank only."""

    neighbours: Iterator[Case]
    route: object
    height: int
    tries: int = 0


class Climb:
    """`run` gives the outcome of a case, from memory if it has been tried."""

    def __init__(self, guesser: Guesser, run: Callable[[Case], Outcome]) -> None:
        self.guesser, self.run, self.varier = guesser, run, Varier(guesser)
        self._footholds: list[_Foothold] = []
        self._known: set[object] = set()

    def find(self, starts: Iterable[Case], most: int) -> Outcome | None:
        for start in starts:
            rank = [len(spec.shape) for spec in specs_of(start)[:1]]
            if found := self._step(start, tuple(rank), 0):
                return found
        while most and self._footholds:
            foothold = min(self._footholds, key=lambda f: (1 + f.tries) / (1 + f.height) ** 2)
            if (case := next(foothold.neighbours, None)) is None:
                self._footholds.remove(foothold)
                continue
            foothold.tries += 1
            most -= 1
            if found := self._step(case, foothold.route, foothold.height + 1):
                return found
        return None

    def _step(self, case: Case, route: object, height: int) -> Outcome | None:
        if elements(case) > MOST_ELEMENTS:
            return None
        outcome = self.run(case)
        if outcome.returned:
            return outcome if is_substantial(outcome.case) else None
        names = tuple(argument.name for argument in self.guesser.free)
        clues = clues_for(outcome.error or "", case, names, self.guesser.backend.dtypes)
        if outcome.error and (route, clues.topic) not in self._known:
            self._known.add((route, clues.topic))
            self._footholds.append(_Foothold(self._neighbours(case, clues), route, height))
        return None

    def _neighbours(self, case: Case, clues: Clues) -> Iterator[Case]:
        """The likeliest changes first, and more of them to the arguments that the message names."""
        ranked = [
            (
                position if argument.name in clues.arguments else 3 * position + 2,
                argument.name,
                value,
            )
            for argument in self.guesser.free
            for position, value in enumerate(self._values(argument, case, clues))
        ]
        for _, name, value in sorted(ranked, key=lambda change: change[0]):
            yield case | {name: value}
            if (together := _with_its_like(case, name, value)) != case | {name: value}:
                yield together

    def _values(self, argument: Argument, case: Case, clues: Clues) -> list[Value]:
        current, values = case[argument.name], list[Value]()
        if specs := specs_in(current):
            values += (_throughout(current, spec) for spec in self._tensors(specs[0], case, clues))
            for total in totals(argument.name, case):
                cuts = segmentations(argument.name, specs[0], total)
                values += (_throughout(current, spec) for spec in cuts)
        elif type(current) is int:
            values += clues.bounds[:4]
        elif current is None or argument.is_list:
            self.guesser.boldness, self.guesser.clues = 0.5, clues
            values += [self.guesser.value(argument, case) for _ in range(8)]
        if argument.is_list and isinstance(current, tuple) and current:
            lengths = (*clues.numbers, *(size for s in specs_of(case)[:1] for size in s.shape), 2)
            values[:0] = [current[:1] * length for length in lengths if 0 < length <= 8]
        values += self.varier.alternatives(argument, case)
        return [value for value in dict.fromkeys(values) if value != current]

    def _tensors(self, spec: TensorSpec, case: Case, clues: Clues) -> Iterator[TensorSpec]:
        if clues.about_dtype:
            at_hand = (other.dtype for other in specs_of(case))
            for dtype in (*clues.dtypes, *at_hand, *self.guesser.backend.dtypes[:9]):
                yield spec._replace(dtype=dtype)
        forms = (form for form in clues.forms if form in self.guesser.backend.dialect.forms)
        yield from (spec._replace(form=form) for form in forms)
        reshaped = [spec._replace(shape=shape) for shape in self._shapes(spec.shape, case, clues)]
        fills = [spec._replace(fill=fill) for fill in SEARCH_FILLS]
        yield from (*reshaped[:_LIKELY_SHAPES], *fills, *reshaped[_LIKELY_SHAPES:])
        # One message may ask for a dtype and a shape at once.
        for dtype in clues.dtypes[:2]:
            yield from (other._replace(dtype=dtype) for other in reshaped)

    def _shapes(self, shape: Shape, case: Case, clues: Clues) -> Iterator[Shape]:
        named = self.guesser.named_sizes()
        # Small constants are mostly ranks and axes.
        named = [size for size in named if size > 6][:8] + [size for size in named if size <= 6]
        yield from _with_one_size(shape, clues.numbers[:4] or named[:2])
        yield from clues.shapes
        yield from (((2,) * n + shape)[-n:] for n in clues.numbers if 0 < n <= 6)
        self.guesser.boldness, first = 0.0, specs_of(case)[0].shape
        yield from (self.guesser.related_shape(first, relation) for relation in RELATIONS)
        yield from _with_one_size(shape, named)


def _with_one_size(shape: Shape, sizes: Iterable[int]) -> Iterator[Shape]:
    for size, axis in product(filter(None, sizes), range(len(shape))):
        yield with_size(shape, axis, size)


def _with_its_like(case: Case, name: str, new: Value) -> Case:
    """One check often covers several arguments, so that no change to just one of them passes."""
    old, changed = case[name], case | {name: new}
    if isinstance(old, TensorSpec) and isinstance(new, TensorSpec):
        return with_peers(changed, name, old, new)
    if type(old) is int and type(new) is int:
        later = list(case)[list(case).index(name) :]
        return changed | {n: new for n in later if type(case[n]) is int and case[n] == old}
    return changed


def _throughout(value: Value, spec: TensorSpec) -> Value:
    return map_specs(value, lambda _: spec)
