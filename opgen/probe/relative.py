"""Tell a number that matters in itself from one that matters beside the other arguments.

`target == ignore_index`, `k > len(x)` and `low == high` each hold for some values of the number in
any one call. To name those values would make the rest look safe.
"""

from collections.abc import Callable, Iterator, Sequence
from math import isfinite

import numpy as np

from opgen.probe.case import Case, Given, Value
from opgen.probe.edits import Edit, Facet
from opgen.probe.vary import Varier

_MOST_TRIED = 6
_LARGEST_SIZE = 64


def is_relative(
    name: str,
    case: Case,
    losing: Sequence[Value],
    varier: Varier,
    shows: Callable[[Case], bool | None],
) -> bool:
    """Whether a value that loses the effect regains it when other arguments change."""
    numbers = [n for n in losing if isinstance(n, int | float) and type(n) is not bool]
    numbers = list(filter(isfinite, numbers))[:_MOST_TRIED]
    if not numbers or type(case[name]) not in (int, float):
        return False
    for number in numbers:
        if any(shows(other | {name: number}) for other in _matching(name, number, case, varier)):
            return True
    for resized in _resized(case, varier):
        # Sizes that show it whatever the number are another trigger, and say nothing of this one.
        if {shows(resized | {name: number}) for number in numbers} >= {True, False}:
            return True
    return False


def _matching(name: str, number: float, case: Case, varier: Varier) -> Iterator[Case]:
    """The call with other numbers, elements or sizes made to follow this one."""
    old = case[name]
    yield case | {n: number for n, v in case.items() if type(v) is type(old) and v == old}
    fill = Given.of(np.array([number], np.float64))
    yield from (Edit(Facet.FILL, group, fill).apply(case) for group in varier.alike(case))
    if type(old) is int and type(number) is int and 1 < number <= _LARGEST_SIZE:
        yield Edit(Facet.SIZES, varier.inputs(case), ((old, number),)).apply(case)


def _resized(case: Case, varier: Varier) -> Iterator[Case]:
    inputs = varier.inputs(case)
    for old in varier.distinct_sizes(case):
        for new in (old + 1, old - 1, 2 * old + 1):
            if 1 < new <= _LARGEST_SIZE:
                yield Edit(Facet.SIZES, inputs, ((old, new),)).apply(case)
