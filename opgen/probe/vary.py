"""The edits that take a valid case toward what triggers real faults."""

from collections.abc import Iterator
from itertools import product
from math import inf, isfinite

import numpy as np

from opgen.probe import layouts
from opgen.probe.case import Case, Given, TensorSpec, Token, Value, is_list, specs_in
from opgen.probe.clues import Clues
from opgen.probe.edits import Edit, Facet, Resizing
from opgen.probe.fills import FILLS
from opgen.probe.guess import BOOLEANS, INTEGERS, REALS, TOKENS, Guesser, default_of
from opgen.probe.hints import hint
from opgen.schema.model import Argument, ListOf, innermost, required

UNKNOWN_STRING = "unheard-of"

_STRIDED = (*layouts.STRIDED, "offset")
_MOST_WORDS = 48
_LONGEST_MASK = 4
_LARGEST_NAMED_SIZE = 1 << 22


class Varier:
    def __init__(self, guesser: Guesser) -> None:
        self.guesser, self.backend, self.schema = guesser, guesser.backend, guesser.subject.schema

    def inputs(self, case: Case) -> tuple[str, ...]:
        """The arguments that hold tensors, but for those that are fitted to the results."""
        return tuple(a.name for a in self.guesser.free if specs_in(case[a.name]))

    def alike(self, case: Case) -> list[tuple[str, ...]]:
        """The inputs, grouped by dtype: data apart from indices and masks."""
        groups: dict[str, list[str]] = {}
        for name in self.inputs(case):
            groups.setdefault(specs_in(case[name])[0].dtype, []).append(name)
        return [tuple(group) for group in groups.values()]

    def _numbers(self) -> list[int | float]:
        numbers = [w for w in self.guesser.words if not isinstance(w, str) and abs(w) < 2**62]
        return numbers[:_MOST_WORDS]

    def scalars(self, case: Case) -> Iterator[Edit]:
        for argument in self.guesser.free:
            for value in self.alternatives(argument, case):
                yield Edit(Facet.VALUE, (argument.name,), value)

    def flags(self, case: Case) -> list[Edit]:
        return [
            Edit(Facet.VALUE, (argument.name,), not case[argument.name])
            for argument in self.guesser.free
            if innermost(argument.type).name in BOOLEANS and not argument.is_list
        ]

    def alternatives(self, argument: Argument, case: Case) -> list[Value]:
        """Other values for an argument that is no tensor; for a tensor, None if that may be."""
        current = case[argument.name]
        values = [default_of(argument)] if argument.default else []
        values += [None] if argument.is_optional else []
        if not argument.is_tensor:
            elements = self._elements(argument, case)
            values += self._lists(argument, case, elements) if argument.is_list else elements
        distinct = {(type(value), value): value for value in values}
        distinct.pop((type(current), current), None)
        return list(distinct.values())

    def _elements(self, argument: Argument, case: Case) -> list[Value]:
        kind, name = innermost(argument.type).name, argument.name
        if kind in BOOLEANS:
            return [False, True]
        if kind in INTEGERS:
            named = [n + step for n in self._numbers() if isinstance(n, int) for step in (0, 1, -1)]
            sizes = [size for spec in self._specs(case)[:1] for size in spec.shape]
            sizes += [max(sizes) + 1] if sizes else []
            hinted = hint("integer", name)
            usual = [] if hinted.get("closed") else [0, 1, 2, 3, -1, *sizes, *_others(case, int)]
            return [*usual, *hinted.get("values", ()), *named]
        if kind in REALS:
            near = [float(n * scale) for n in self._numbers() for scale in (1, 2, 0.5, -1)]
            whole: list[Value] = [0, 1, 2, inf] if kind == "Scalar" else [0.0, 1.0, 2.0]
            return [*whole, 0.5, -1.5, *near, *_others(case, float)]
        if kind == "str":
            self.guesser.clues = Clues()
            return [*self.guesser.strings(name)[: 2 * _MOST_WORDS], UNKNOWN_STRING]
        if kind not in self.backend.dialect.constants:
            return []
        names = self.backend.dtypes[:9] if kind == "ScalarType" else TOKENS.get(kind, ("",))
        return [Token(kind, name) for name in names]

    def _lists(self, argument: Argument, case: Case, elements: list[Value]) -> list[Value]:
        type_, current = required(argument.type), case[argument.name]
        if not isinstance(type_, ListOf) or isinstance(required(type_.element), ListOf):
            return []
        held = current if is_list(current) else ()
        length = len(held) or type_.size or 1
        lists: list[Value] = [(element,) * length for element in elements[:16]]
        if innermost(type_).name in BOOLEANS:
            if length <= _LONGEST_MASK:
                return list(product((False, True), repeat=length))
            return lists + [tuple(i == on for i in range(length)) for on in range(length)]
        if innermost(type_).name in INTEGERS:
            shapes = [spec.shape for spec in self._specs(case)[:1]]
            axes = tuple(range(length))
            lists += [*shapes, *(shape[-length:] for shape in shapes), axes, axes[::-1], (0, 1)]
        return [*lists, held[::-1], held[:-1], *([] if type_.size else [()])]

    def _specs(self, case: Case) -> list[TensorSpec]:
        return [spec for name in self.inputs(case) for spec in specs_in(case[name])]

    def distinct_sizes(self, case: Case) -> list[int]:
        return sorted({size for spec in self._specs(case) for size in spec.shape})

    def dtypes(self, case: Case, each: bool) -> Iterator[Edit]:
        groups = self.alike(case)
        for index, group in enumerate(groups):
            for dtype in self.backend.dtypes[: 8 if index and not each else None]:
                yield Edit(Facet.DTYPE, group, dtype)
        for name in (name for group in groups if len(group) > 1 for name in group):
            for dtype in self.backend.dtypes if each else ("float64", "int64"):
                yield Edit(Facet.DTYPE, (name,), dtype)

    def fills(self, case: Case, each: bool) -> Iterator[Edit]:
        named = [
            n * s + step for n in self._numbers() if isfinite(n) for s in (1, -1) for step in (0, 1)
        ]
        learnt = [Given.of(np.array([n], np.float64)) for n in named[:_MOST_WORDS]]
        for group in self.alike(case):
            singles = [(name,) for name in group] if each and len(group) > 1 else []
            for names in (group, *singles):
                yield from (Edit(Facet.FILL, names, fill) for fill in (*FILLS, *learnt))
        if self.guesser.fitted:
            yield Edit(Facet.FILL, tuple(sorted(self.guesser.fitted)), "zeros")

    def layouts(self, case: Case, each: bool) -> Iterator[Edit]:
        written = [a.name for a in self.schema.written if specs_in(case[a.name])]
        read = tuple(name for name in self.inputs(case) if name not in written)
        strided = (*_STRIDED, "reversed") if self.backend.negative_strides else _STRIDED
        # Elements that share memory cannot be written, so only what is read is expanded.
        yield from (Edit(Facet.LAYOUT, read, layout) for layout in (*strided, "expanded"))
        for name in written:
            yield from (Edit(Facet.LAYOUT, (name,), layout) for layout in strided)
        for name in read if len(read) > 1 else ():
            for layout in (*strided, "expanded") if each else ("gapped",):
                yield Edit(Facet.LAYOUT, (name,), layout)
        if self.backend.resizes_out:
            yield Edit(Facet.LAYOUT, tuple(sorted(self.guesser.fitted)), layouts.UNSIZED)

    def forms(self, case: Case) -> Iterator[Edit]:
        """Wrapped tensors, and each kind for which the op has a kernel of its own."""
        for group in self.alike(case)[:1]:
            for form in ("parameter", "conjugate"):
                if form in self.backend.dialect.forms:
                    yield Edit(Facet.FORM, group, form)
            for form in self.guesser.subject.forms[1:]:
                yield from (Edit(Facet.FORM, names, form) for names in (group, group[:1]))

    def ranks(self, case: Case) -> list[Edit]:
        """Every rank; and the first input alone without its batch, or with one."""
        edits = [Edit(Facet.RANK, self.inputs(case), rank) for rank in range(6)]
        for spec in self._specs(case)[:1]:
            ranks = (len(spec.shape) + step for step in (-1, 1))
            edits += [Edit(Facet.RANK, self.inputs(case)[:1], rank) for rank in ranks if rank >= 0]
        return edits

    def lengths(self, case: Case) -> Iterator[Edit]:
        lists = tuple(a.name for a in self.guesser.free if a.is_list and a.is_tensor)
        beside = tuple(a.name for a in self.guesser.free if innermost(a.type).name == "Scalar")
        named = [n + 1 for n in self._numbers() if isinstance(n, int) and 2 < n < 64]
        for length in (1, 2, 3, 0, 5, *named) if lists else ():
            yield Edit(Facet.LENGTH, lists + beside, length)
        for argument in self.guesser.free:
            held = case[argument.name]
            if argument.name in lists and is_list(held) and specs_in(held):
                empty = specs_in(held)[0]._replace(shape=(0,))
                yield Edit(Facet.VALUE, (argument.name,), (*held[:1], empty))
                if "?[" in str(argument.type):
                    yield Edit(Facet.VALUE, (argument.name,), (None, *held[1:]))

    def sizes(self, case: Case, each: bool) -> Iterator[Edit]:
        sizes = self.distinct_sizes(case)
        changes: list[Resizing] = [((old, new),) for old in sizes for new in (0, 1)]
        changes += [tuple((old, new) for old in sizes) for new in (4, 1)]
        changes += [tuple((old, old * 2 + 1) for old in sizes if old > 1)]
        if max((spec.numel for spec in self._specs(case)), default=0) <= 128:
            changes += [tuple((old, old * 8) for old in sizes[-2:])]
        changes += [((old, old + 1),) for old in sizes if each]
        for number in self._numbers():
            if isinstance(number, int) and 1 < number <= _LARGEST_NAMED_SIZE:
                olds = sizes if number < 4096 else sizes[-1:]
                changes += [((old, new),) for old in olds for new in (number, number + 1)]
        for change in changes:
            yield from self.resizings(case, change)
        inputs = self.inputs(case)
        for first in self._specs(case)[:1]:
            batched = tuple(n for n in inputs if specs_in(case[n])[0].shape[:1] == first.shape[:1])
            for names in dict.fromkeys((batched, inputs[:1])):
                yield from (Edit(Facet.BATCH, names, size) for size in (0, 1))
        for name in inputs[1:4]:
            spec = case[name]
            if isinstance(spec, TensorSpec) and spec.shape:
                yield Edit(Facet.VALUE, (name,), spec._replace(shape=()))
        for name in inputs[:8] if each else ():
            for axis, old in enumerate(specs_in(case[name])[0].shape):
                yield from (Edit(Facet.AXIS, (name,), (axis, size)) for size in (old + 1, 0, 1))

    def resizings(self, case: Case, change: Resizing) -> Iterator[Edit]:
        """Change sizes in the tensors, and then also in the integers that may stand for them."""
        tensors = self.inputs(case)
        yield Edit(Facet.SIZES, tensors, change)
        numbers = [a.name for a in self.guesser.free if innermost(a.type).name in INTEGERS]
        yield Edit(Facet.SIZES, (*tensors, *(n for n in numbers if not hint("integer", n))), change)


def _others(case: Case, kind: type) -> list[Value]:
    """The numbers that the call has already: a kernel may take a short cut when two are equal."""
    return [value for value in case.values() if type(value) is kind]
