"""The stage that changes one argument of a rejected case at a time, where its error points."""

from collections.abc import Iterable, Iterator
from itertools import islice, product

from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_rejected
from opgen.inputs.case import (
    Case,
    TensorSpec,
    Value,
    is_list,
    specs_in,
    with_rank,
    with_size,
    with_spec,
)
from opgen.inputs.clues import Clues
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.generator import RELATIONS, SEARCH_FILLS
from opgen.inputs.mutators import KERNEL_SIZES, retyped, with_peers
from opgen.inputs.strides import Shape
from opgen.schema.model import Argument

# An argument that the message does not name gets one turn for so many of one that it names.
_TURNS_OF_THE_NAMED = 3
_LIKELY_SHAPES, _FRESH_VALUES, _LONGEST_LIST = 12, 8, 8
# Smaller constants are mostly ranks and axes.
_SMALLEST_NAMED_SIZE = 7


def _follow(entry: Entry, context: Context) -> Batches:
    return batched(_Neighbours(entry.case, entry.clues, context).cases())


class _Neighbours:
    def __init__(self, case: Case, clues: Clues, context: Context) -> None:
        self.case, self.clues, self.context = case, clues, context
        self.domain, self.dictionary = context.domain, context.generator.dictionary

    def cases(self) -> Iterator[Case]:
        """The likeliest changes first, each alone and then with the arguments that are like it."""
        named = self.clues.arguments
        pending = {a.name: self._values(a) for a in self.domain.free if a.name in named}
        pending |= {a.name: self._values(a) for a in self.domain.free if a.name not in named}
        throughout = self._throughout()
        while pending:
            for name, values in list(pending.items()):
                turn = list(islice(values, _TURNS_OF_THE_NAMED if name in named else 1))
                if not turn:
                    del pending[name]
                for value in turn:
                    yield (alone := self.case | {name: value})
                    if (together := with_peers(self.case, name, value)) != alone:
                        yield together
            yield from islice(throughout, _TURNS_OF_THE_NAMED)
        yield from throughout

    def _throughout(self) -> Iterator[Case]:
        """A size changed wherever it stands, for a check on one that several tensors share."""
        wanted = (*self.clues.numbers[:4], *self._named_sizes(), *KERNEL_SIZES)
        inputs = self.domain.inputs(self.case)
        lasts = [size for spec in self.domain.specs(self.case) for size in spec.shape[-1:]]
        for new in filter(None, dict.fromkeys(wanted)):
            for old in dict.fromkeys((*lasts, *self.domain.sizes(self.case))):
                yield Edit(Facet.SIZES, inputs, ((old, new),)).apply(self.case)
                wide = [
                    n for n in inputs if (s := specs_in(self.case[n])[0].shape)[1:] and s[-1] == old
                ]
                yield Edit(Facet.AXIS, tuple(wide), (-1, new)).apply(self.case)

    def _values(self, argument: Argument) -> Iterator[Value]:
        case, clues, current = self.case, self.clues, self.case[argument.name]
        if is_list(current) and current:
            first = [size for spec in self.domain.specs(case)[:1] for size in spec.shape]
            lengths = dict.fromkeys((*clues.numbers, *first, len(current) + 1))
            yield from (current[:1] * n for n in lengths if 0 < n <= _LONGEST_LIST)
        if specs := specs_in(current):
            tensors = self._tensors(argument.name, specs[0])
            yield from (with_spec(current, new) for new in tensors if new != specs[0])
        elif type(current) is int:
            yield from clues.bounds[:4]
        elif current is None or argument.is_list:
            generator = self.context.generator.bolder(0.5, clues)
            yield from (generator.value(argument, case) for _ in range(_FRESH_VALUES))
        elif isinstance(current, str):
            yield from self.context.generator.bolder(0, clues).strings(argument.name)
        yield from self.context.mutator.alternatives(argument, case)

    def _tensors(self, name: str, spec: TensorSpec) -> Iterator[TensorSpec]:
        clues, domain = self.clues, self.domain
        if clues.about_dtype:
            at_hand = (other.dtype for other in domain.specs(self.case))
            named = (d for d in self.dictionary.dtypes(name) if d in domain.dtypes)
            for dtype in dict.fromkeys((*clues.dtypes, *named, *at_hand, *domain.common_dtypes)):
                yield retyped(spec, dtype)
        yield from (
            spec._replace(layout=each) for each in clues.layouts if each in domain.buildable
        )
        yield from self.context.mutator.segmentations(name, self.case)
        reshaped = [spec._replace(shape=shape) for shape in dict.fromkeys(self._shapes(spec.shape))]
        fills = [spec._replace(fill=fill) for fill in SEARCH_FILLS]
        yield from (*reshaped[:_LIKELY_SHAPES], *fills, *reshaped[_LIKELY_SHAPES:])
        # One message may ask for a dtype and a shape at once, and another for neither by name.
        for dtype in clues.dtypes[:2]:
            yield from (retyped(other, dtype) for other in reshaped)
        yield from (retyped(spec, dtype) for dtype in domain.common_dtypes)

    def _shapes(self, shape: Shape) -> Iterator[Shape]:
        clues, specs, named = self.clues, self.domain.specs(self.case), self._named_sizes()
        yield from _with_one_size(shape, clues.numbers[:4] or named[:2])
        yield from clues.shapes
        yield from (with_rank(shape, n) for n in clues.numbers if 0 < n < _SMALLEST_NAMED_SIZE)
        # Sizes are shared symbols: each is likely to be that of another tensor, or one off it.
        at_hand = list(dict.fromkeys(size for spec in specs for size in spec.shape))
        yield from _with_one_size(shape, at_hand)
        yield from (spec.shape for spec in specs)
        yield from _with_one_size(shape, (size + step for size in at_hand for step in (1, -1)))
        yield from (self.context.generator.related_shape(specs[0].shape, r) for r in RELATIONS)
        yield from _with_one_size(shape, (*named, *KERNEL_SIZES))

    def _named_sizes(self) -> list[int]:
        return sorted(self.dictionary.sizes(), key=lambda size: size < _SMALLEST_NAMED_SIZE)[:12]


def _with_one_size(shape: Shape, sizes: Iterable[int]) -> Iterator[Shape]:
    for size, axis in product((size for size in sizes if size > 0), reversed(range(len(shape)))):
        yield with_size(shape, axis, size)


FOLLOW = Stage("follow", Phase.SEARCH, is_rejected, _follow)
