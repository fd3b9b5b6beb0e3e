"""Predicates on flags, numbers, strings and optionals."""

from collections.abc import Iterator, Sequence
from math import isfinite
from operator import gt, lt
from typing import Any

import numpy as np

from opgen.fuzz.predicates.base import MOST_NAMED, Neighbourhood, Predicate, either
from opgen.inputs.case import Case, Given, Value, is_list, spelled
from opgen.inputs.domain import BOOLEANS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.hints import hint
from opgen.schema.model import Argument, innermost

_MOST_RELATIVES, _LARGEST_RELATIVE = 6, 64


def on_values(around: Neighbourhood) -> Iterator[Predicate]:
    for argument in around.domain.free:
        if argument.name != around.replay.effect.argument or not argument.is_tensor:
            yield from filter(None, [_on_value(around, argument)])


def _on_value(around: Neighbourhood, argument: Argument) -> Predicate | None:
    name, value = argument.name, around.case[argument.name]
    is_flag = innermost(argument.type).name in BOOLEANS
    if (argument.default or argument.is_optional) and value == default_of(argument) and not is_flag:
        return None
    others = around.mutator.alternatives(argument, around.case)
    if type(value) is int or type(value) is float:
        others += [value + 1, value - 1, value * 2 + (1 if value >= 0 else -1)]
    if type(value) is int:
        # With these, "every 250th step" has too many values to be taken for `step=250`.
        others += [value * 2, value * 3, value * 5]
    others = [other for other in dict.fromkeys(others) if other != value]
    if (
        len(others) > MOST_NAMED
        and around.split(Facet.VALUE, (name,), others[:4])[0][2:]
        and not _loses(around, name)
    ):
        return None
    holding, losing = around.split(Facet.VALUE, (name,), others)
    holding.insert(0, value)
    if losing == [None] and not is_flag:
        return Predicate(f"{name} is given", lambda case: case[name] is not None)
    if not losing or _is_relative(around, name, losing):
        return None
    beside = float(value) * 0.9375 or 0.0625 if type(value) is float and isfinite(value) else None
    is_range = beside is not None and around.replay.shows(around.case | {name: beside})
    if (is_range or len(holding) > 1) and (threshold := _beyond(name, holding, losing)):
        return threshold
    # Sizes are too many for the few that were tried to speak for the rest.
    is_sizes = is_list(value) and value and not is_flag
    is_open = is_range or (
        is_sizes and (len(holding) > 1 or len(losing) < 3 or hint("sizes", name))
    )
    if len(holding) <= min(len(losing), MOST_NAMED) and not is_open:
        return Predicate(f"{name}={either(map(spelled, holding))}", lambda c: c[name] in holding)
    if argument.default and losing == [default_of(argument)]:
        return Predicate(f"{name} is not {spelled(losing[0])}", lambda c: c[name] not in losing)
    return None


def _loses(around: Neighbourhood, name: str) -> bool:
    return any(case[name] != around.case[name] for case in around.passing)


def _is_relative(around: Neighbourhood, name: str, losing: Sequence[Value]) -> bool:
    """Whether a number that loses the effect regains it when other arguments change.

    `target == ignore_index` and `k > len(x)` hold for some values of the number in any one
    call. To name those values would make the rest look safe.
    """
    case, old, inputs = around.case, around.case[name], around.domain.inputs(around.case)
    numbers = [n for n in losing if isinstance(n, int | float) and type(n) is not bool]
    numbers = list(filter(isfinite, numbers))[:_MOST_RELATIVES] if type(old) in (int, float) else []
    for number in numbers:
        equal = tuple(n for n, v in case.items() if type(v) is type(old) and v == old)
        fill = Given.of(np.array([number], np.float64))
        edits = [Edit(Facet.VALUE, equal, number)]
        edits += (Edit(Facet.FILL, group, fill) for group in around.domain.alike(case))
        if type(old) is int and type(number) is int and 1 < number <= _LARGEST_RELATIVE:
            edits.append(Edit(Facet.SIZES, inputs, ((old, number),)))
        if any(around.replay.verdicts(edit.apply(case) | {name: number} for edit in edits)):
            return True
    for size in around.domain.sizes(case) if numbers else ():
        for new in (n for n in (size + 1, size - 1, 2 * size + 1) if 1 < n <= _LARGEST_RELATIVE):
            resized = Edit(Facet.SIZES, inputs, ((size, new),)).apply(case)
            # Sizes that show it whatever the number are another trigger.
            verdicts = around.replay.verdicts(resized | {name: n} for n in (*numbers, old))
            if {*verdicts[:-1]} >= {True, False} or (verdicts[-1] is False and new > size):
                return True
    return False


def _beyond(name: str, holding: list[Any], losing: list[Any]) -> Predicate | None:
    """A threshold, if one parts the numbers."""
    if not all(type(number) in (int, float) for number in (*holding, *losing)):
        return None
    sign, passes, limit = (
        (">", gt, max(losing)) if holding[0] > losing[0] else ("<", lt, min(losing))
    )
    if not all(passes(number, limit) for number in holding):
        return None

    def holds(case: Case) -> bool:
        value: Any = case[name]
        return type(value) in (int, float) and passes(value, limit)

    return Predicate(f"{name} {sign} {limit}", holds)
