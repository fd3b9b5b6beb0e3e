"""Grows a small case, one or two sizes at a time, into one with over 2^31 elements."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement, islice, product
from typing import NamedTuple

import numpy as np

from opgen.inputs.case import Case, Given, Segments, TensorSpec, map_specs, specs_of
from opgen.inputs.domain import INTEGERS, Domain
from opgen.inputs.edits import Edit, Facet

# Enough to put the last programs past 2^31, and few enough to leave room for many such tensors.
_ELEMENTS = 9 << 28
# Nearer to 2^31, the mere rounding of a size up to a whole block would wrap.
_LARGEST_SIZE = 3 << 29
_MOST_SIZES = 5


class Growth(NamedTuple):
    """Sizes that grow in step, in the arguments of these `names`.

    The tensor `indices` then holds the last position along them, since an offset may come from it.
    """

    sizes: tuple[int, ...]
    names: tuple[str, ...]
    indices: str = ""

    def apply(self, case: Case, least: int) -> Case:
        """The largest of the sizes becomes at least that. Each stays a multiple of what it was."""
        factor = -(-least // max(self.sizes))
        change = tuple((size, size * factor) for size in self.sizes)
        case = Edit(Facet.SIZES, self.names, change).apply(case)

        def last(spec: TensorSpec) -> TensorSpec:
            return spec._replace(fill=Given.of(np.array([change[0][1] - 1], spec.dtype)))

        return case | {self.indices: map_specs(case[self.indices], last)} if self.indices else case


class GrowthPlan(NamedTuple):
    """One growth of a case, or two whose sizes may first meet in a result, as in attention."""

    case: Case
    growths: tuple[Growth, ...]

    def grown(self, least: int) -> Case:
        case = self.case
        for growth in sorted(set(self.growths), reverse=True):
            case = growth.apply(case, least)
        return case

    @property
    def huge_size(self) -> int:
        def is_huge(least: int) -> bool:
            in_a_result = least * least if len(self.growths) > 1 else 0
            return max(in_a_result, *(x.numel for x in specs_of(self.grown(least)))) >= _ELEMENTS

        return bisect_left(range(_LARGEST_SIZE), True, 1, key=is_huge)

    @property
    def is_of_the_batch(self) -> bool:
        batch = next(spec.shape[0] for spec in specs_of(self.case) if spec.shape)
        return all(growth.sizes == (batch,) for growth in self.growths)


def plans(case: Case, domain: Domain, is_sound: Callable[[Case], bool]) -> Iterator[GrowthPlan]:
    """Pairs come first, since their shapes are most like those of real calls.

    A growth is well-formed if the call `is_sound` with those sizes doubled.
    """
    tensors = (*domain.inputs(case), *domain.fitted)
    with_numbers = dict.fromkeys((tensors, (*tensors, *domain.of_type(*INTEGERS))))

    def is_well_formed(growth: Growth) -> bool:
        return is_sound(growth.apply(case, 2 * max(growth.sizes)))

    def of_sizes(*sizes: int) -> Iterator[Growth]:
        return islice(filter(is_well_formed, (Growth(sizes, names) for names in with_numbers)), 1)

    sizes = list(dict.fromkeys(size for spec in specs_of(case) for size in spec.shape))
    alone = [growth for size in sizes[:_MOST_SIZES] for growth in of_sizes(size)]
    yield from (GrowthPlan(case, pair) for pair in combinations_with_replacement(alone, 2))
    yield from (GrowthPlan(case, (growth,)) for growth in alone)
    # Sizes that cannot grow alone may be tied to each other, as a half is to its whole.
    tied = [size for size in sizes if size > 1 and all(size not in x.sizes for x in alone)]
    if len(tied) > 1:
        yield from (GrowthPlan(case, (growth,)) for growth in of_sizes(*tied))
    for growth, name in product(alone, tensors):
        indexed = growth._replace(indices=name)
        if _may_index(case[name], growth.sizes[0]) and is_well_formed(indexed):
            yield GrowthPlan(case, (indexed,))


def _may_index(spec: object, size: int) -> bool:
    if not isinstance(spec, TensorSpec) or isinstance(spec.fill, Segments):
        return False
    return spec.dtype in ("int32", "int64") and size not in spec.shape
