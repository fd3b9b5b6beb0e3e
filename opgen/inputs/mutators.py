"""The edits that take a case toward what triggers real faults, one facet at a time."""

from collections.abc import Iterator
from itertools import product
from math import inf

import numpy as np

from opgen.dtypes import is_inexact, is_integer
from opgen.inputs.case import (
    Case,
    Fill,
    Given,
    Segments,
    TensorSpec,
    Token,
    Value,
    is_list,
    map_specs,
    specs_in,
    with_type,
)
from opgen.inputs.domain import BOOLEANS, INTEGERS, REALS, TOKENS, default_of
from opgen.inputs.edits import Edit, Facet, Resizing
from opgen.inputs.fills import EXTREME_FILLS, FILLS, SENTINEL_FILLS
from opgen.inputs.generator import Generator
from opgen.inputs.hints import hint
from opgen.inputs.strides import STRIDED, UNSIZED
from opgen.schema.model import Argument, ListOf, innermost, required

# A kernel that refuses a string tends to list those that it takes.
UNKNOWN_STRING = "unheard-of"
# Head sizes, block sizes and vector widths.
KERNEL_SIZES = (64, 32, 16, 128, 8)

_RARER_DTYPES = ("int8", "int16", "complex128", "float8_e4m3fn", "complex32")
_TELLING_FILLS = ("mixed", "unit", "negative", "zeros", "ones", *EXTREME_FILLS)
_SMALL_ENUMERATION = range(4, 8)
_MOST_STRINGS, _MOST_LEARNT_FILLS, _MOST_LIST_ELEMENTS = 96, 48, 16
_LONGEST_MASK = 4
_LARGEST_NAMED_SIZE, _LARGEST_INNER_SIZE = 1 << 22, 4096
_LARGEST_SCALED = 128


class Mutator:
    """Lists edits of a case. A `wide` one also changes each tensor alone, and has more values."""

    def __init__(self, generator: Generator, wide: bool = False) -> None:
        self.generator, self.wide = generator, wide
        self.domain, self.dictionary = generator.domain, generator.dictionary

    def scalars(self, case: Case) -> Iterator[Edit]:
        for argument in self.domain.free:
            for value in self.alternatives(argument, case):
                yield Edit(Facet.VALUE, (argument.name,), value)

    def flags(self, case: Case) -> list[Edit]:
        names = (name for name in self.domain.of_type(*BOOLEANS) if not is_list(case[name]))
        return [Edit(Facet.VALUE, (name,), not case[name]) for name in names]

    def alternatives(self, argument: Argument, case: Case) -> list[Value]:
        """Other values for an argument that is no tensor; for a tensor, None if that may be."""
        current = case[argument.name]
        values = [default_of(argument)] if argument.default else []
        values += [None] if argument.is_optional else []
        if not argument.is_tensor:
            elements = self._elements(argument, case)
            values += self._lists(argument, case, elements) if argument.is_list else elements
        distinct = {with_type(value): value for value in values}
        distinct.pop(with_type(current), None)
        return list(distinct.values())

    def _elements(self, argument: Argument, case: Case) -> list[Value]:
        kind, name = innermost(argument.type).name, argument.name
        if kind in BOOLEANS:
            return [False, True]
        if kind in INTEGERS:
            return [*self._integers(name, case)]
        if kind in REALS:
            numbers = self.dictionary.numbers(name)
            near = [float(number * scale) for number in numbers for scale in (1, 2, 0.5, -1)]
            # A kernel may take a short cut for one, or promote its result, by the type of a Scalar.
            whole: list[Value] = [0, 1, 1.0, True, 2, inf] if kind == "Scalar" else [0.0, 1.0, 2.0]
            large = [1000.0] if self.wide else []
            return [*whole, 0.5, -1.5, *near, *large, *_numbers_of(case, float)]
        if kind == "str":
            return [*self.generator.strings(name)[:_MOST_STRINGS], UNKNOWN_STRING]
        if kind not in self.domain.constants:
            return []
        names = self.domain.common_dtypes if kind == "ScalarType" else TOKENS.get(kind, ("",))
        return [Token(kind, name) for name in names]

    def _integers(self, name: str, case: Case) -> Iterator[Value]:
        hinted = hint("integer", name)
        if not hinted.get("closed"):
            sizes = [size for spec in self.domain.specs(case)[:1] for size in spec.shape]
            yield from (0, 1, 2, 3, -1, *sizes, max(sizes, default=0) + 1, *_numbers_of(case, int))
        yield from hinted.get("values", ())
        for number in self.dictionary.numbers(name):
            yield from (number, number + 1, number - 1) if isinstance(number, int) else ()
        if self.wide and not hinted.get("closed") and hinted.get("role") != "axis":
            yield from (*_SMALL_ENUMERATION, *KERNEL_SIZES)

    def _lists(self, argument: Argument, case: Case, elements: list[Value]) -> list[Value]:
        type_, current = required(argument.type), case[argument.name]
        if not isinstance(type_, ListOf) or isinstance(required(type_.element), ListOf):
            return []
        held = current if is_list(current) else ()
        length = len(held) or type_.size or 1
        lists: list[Value] = [(element,) * length for element in elements[:_MOST_LIST_ELEMENTS]]
        if innermost(type_).name in BOOLEANS:
            if length <= _LONGEST_MASK:
                return list(product((False, True), repeat=length))
            return lists + [tuple(i == on for i in range(length)) for on in range(length)]
        if innermost(type_).name in INTEGERS:
            shapes = [spec.shape for spec in self.domain.specs(case)[:1]]
            axes = tuple(range(length))
            lists += [*shapes, *(shape[-length:] for shape in shapes), axes, axes[::-1], (0, 1)]
        return [*lists, held[::-1], held[:-1], *([] if type_.size else [()])]

    def dtypes(self, case: Case) -> Iterator[Edit]:
        domain, groups = self.domain, self.domain.alike(case)
        for index, group in enumerate(groups):
            telling = (*domain.common_dtypes, *(d for d in _RARER_DTYPES if d in domain.dtypes))
            dtypes = domain.dtypes if self.wide else domain.common_dtypes if index else telling
            yield from (Edit(Facet.DTYPE, group, dtype) for dtype in dtypes)
        for name in (name for group in groups if len(group) > 1 for name in group):
            named = (dtype for dtype in self.dictionary.dtypes(name) if dtype in domain.dtypes)
            dtypes = (*named, *domain.common_dtypes) if self.wide else ("float64", "int64")
            yield from (Edit(Facet.DTYPE, (name,), dtype) for dtype in dtypes)

    def fills(self, case: Case) -> Iterator[Edit]:
        for group in self.domain.alike(case):
            fills: list[Fill] = list(FILLS if self.wide else _TELLING_FILLS)
            if is_integer(specs_in(case[group[0]])[0].dtype):
                fills += ("positive", "ascending", *SENTINEL_FILLS)
            singles = [(name,) for name in group] if self.wide and len(group) > 1 else []
            for names in (group, *singles):
                learnt = self._learnt_fills(names[0])
                yield from (Edit(Facet.FILL, names, fill) for fill in (*fills, *learnt))
        if self.domain.fitted:
            yield Edit(Facet.FILL, self.domain.fitted, "zeros")

    def _learnt_fills(self, name: str) -> list[Fill]:
        near = (
            sign * number + step
            for number in self.dictionary.numbers(name)
            for sign, step in product((1, -1), (0, 1))
        )
        distinct = list(dict.fromkeys(near))[:_MOST_LEARNT_FILLS]
        return [Given.of(np.array([number], np.float64)) for number in distinct]

    def stride_patterns(self, is_written: bool) -> list[str]:
        """Elements that share memory cannot be written, so only what is read is expanded."""
        flipped = ["reversed"] if self.domain.negative_strides else []
        expanded = [] if is_written else ["expanded"]
        return [*STRIDED, "offset", *flipped, *expanded]

    def strides(self, case: Case) -> Iterator[Edit]:
        domain = self.domain
        read = tuple(name for name in domain.inputs(case) if name not in domain.written)
        yield from (Edit(Facet.STRIDES, read, each) for each in self.stride_patterns(False))
        for name in (name for name in domain.written if specs_in(case[name])):
            yield from (Edit(Facet.STRIDES, (name,), each) for each in self.stride_patterns(True))
        for name in read if len(read) > 1 else ():
            patterns = self.stride_patterns(False) if self.wide else ["gapped"]
            yield from (Edit(Facet.STRIDES, (name,), each) for each in patterns)
        if domain.resizes_out and domain.fitted:
            yield Edit(Facet.STRIDES, domain.fitted, UNSIZED)

    def layouts(self, case: Case) -> Iterator[Edit]:
        """Wrapped tensors, and each layout for which the op has a kernel of its own."""
        for group in self.domain.alike(case)[:1]:
            for wrapper in ("parameter", "conjugate"):
                if wrapper in self.domain.buildable:
                    yield Edit(Facet.LAYOUT, group, wrapper)
            for layout in self.domain.layouts[1:]:
                yield from (Edit(Facet.LAYOUT, names, layout) for names in (group, group[:1]))

    def ranks(self, case: Case) -> list[Edit]:
        """Every rank; and the first input alone without its batch, or with one."""
        inputs = self.domain.inputs(case)
        edits = [Edit(Facet.RANK, inputs, rank) for rank in range(6)]
        for spec in self.domain.specs(case)[:1]:
            ranks = (len(spec.shape) + step for step in (-1, 1))
            edits += [Edit(Facet.RANK, inputs[:1], rank) for rank in ranks if rank >= 0]
        return edits

    def lengths(self, case: Case) -> Iterator[Edit]:
        lists = [a for a in self.domain.free if a.is_list and a.is_tensor]
        names = (*(argument.name for argument in lists), *self.domain.of_type("Scalar"))
        named = [size + 1 for size in self.dictionary.sizes() if size < 64]
        yield from (Edit(Facet.LENGTH, names, n) for n in (1, 2, 3, 0, 5, *named) if lists)
        for argument in lists:
            if is_list(held := case[argument.name]) and specs_in(held):
                empty = specs_in(held)[0]._replace(shape=(0,))
                yield Edit(Facet.VALUE, (argument.name,), (*held[:1], empty))
                if "?[" in str(argument.type):
                    yield Edit(Facet.VALUE, (argument.name,), (None, *held[1:]))

    def sizes(self, case: Case) -> Iterator[Edit]:
        for change in self._resizings(case):
            yield from self.resized(case, change)
        inputs = self.domain.inputs(case)
        for first in self.domain.specs(case)[:1]:
            batched = tuple(n for n in inputs if specs_in(case[n])[0].shape[:1] == first.shape[:1])
            for names in dict.fromkeys((batched, inputs[:1])):
                yield from (Edit(Facet.AXIS, names, (0, size)) for size in (0, 1))
        for name in inputs[1:5]:
            if isinstance(spec := case[name], TensorSpec) and spec.shape:
                yield Edit(Facet.VALUE, (name,), spec._replace(shape=()))
                if len(spec.shape) == 1:
                    yield Edit(Facet.AXIS, (name,), (0, 1))
        for name in inputs[:8] if self.wide else ():
            for axis, old in enumerate(specs_in(case[name])[0].shape):
                yield from (Edit(Facet.AXIS, (name,), (axis, size)) for size in (old + 1, 0, 1))

    def _resizings(self, case: Case) -> Iterator[Resizing]:
        sizes = self.domain.sizes(case)
        yield from (((old, new),) for old in sizes for new in (0, 1))
        yield from (tuple((old, new) for old in sizes) for new in (4, 1))
        yield tuple((old, old * 2 + 1) for old in sizes if old > 1)
        if all(spec.numel <= _LARGEST_SCALED for spec in self.domain.specs(case)):
            yield tuple((old, old * 8) for old in sizes[-2:])
        if self.wide:
            yield from (((old, new),) for old in sizes for new in (old + 1, *KERNEL_SIZES))
        for number in self.dictionary.numbers():
            if isinstance(number, int) and 1 < number <= _LARGEST_NAMED_SIZE:
                olds = sizes if number < _LARGEST_INNER_SIZE else sizes[-1:]
                yield from (((old, new),) for old in olds for new in (number, number + 1))

    def resized(self, case: Case, change: Resizing) -> Iterator[Edit]:
        """Change sizes in the tensors, and then also in the integers that may stand for them."""
        tensors = self.domain.inputs(case)
        yield Edit(Facet.SIZES, tensors, change)
        integers = self.domain.of_type(*INTEGERS)
        if numbers := [name for name in integers if "values" not in hint("integer", name)]:
            yield Edit(Facet.SIZES, (*tensors, *numbers), change)

    def segmentations(self, name: str, case: Case) -> Iterator[TensorSpec]:
        """The tensor as offsets or lengths that cut up a size of another argument."""
        spec, role = specs_in(case[name])[0], hint("tensor", name).get("role")
        if not is_integer(spec.dtype) or len(spec.shape) != 1 or role == "indices":
            return
        others = [s.shape for other in case if other != name for s in specs_in(case[other])]
        totals = dict.fromkeys(size for axis in (0, 1) for s in others for size in s[axis:][:1])
        for total, kind in product(totals, (role,) if role else ("offsets", "lengths")):
            # Other arguments may have an element for each run, so the present number comes first.
            for count in dict.fromkeys((spec.numel, 2 + (kind == "offsets"))):
                yield spec._replace(shape=(count,), fill=Segments(kind, total))
                if self.wide and count > 1 + (kind == "offsets"):
                    yield spec._replace(shape=(count,), fill=Segments(kind, total, True))


def retyped(spec: TensorSpec, dtype: str) -> TensorSpec:
    """A tensor that turns out to hold integers may hold indices, so it gets small ones."""
    may_index = is_inexact(spec.dtype) and is_integer(dtype) and spec.fill == "mixed"
    return spec._replace(dtype=dtype, fill="unit" if may_index else spec.fill)


def with_peers(case: Case, name: str, new: Value) -> Case:
    """Change an argument, and the later ones that look like it: one check may cover several."""
    old, later = case[name], list(case)[list(case).index(name) + 1 :]
    changed = case | {name: new}
    if type(old) is int and type(new) is int:
        return changed | {n: new for n in later if type(case[n]) is int and case[n] == old}
    if not isinstance(old, TensorSpec) or not isinstance(new, TensorSpec):
        return changed

    def follow(spec: TensorSpec) -> TensorSpec:
        if spec[:2] != old[:2]:
            return spec
        fields = zip(spec, old, new, strict=True)
        return TensorSpec._make(own if before == after else after for own, before, after in fields)

    return changed | {other: map_specs(case[other], follow) for other in later}


def _numbers_of(case: Case, kind: type) -> list[Value]:
    """The numbers that the call has already: a kernel may take a short cut when two are equal."""
    return [value for value in case.values() if type(value) is kind]
