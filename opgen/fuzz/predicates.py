"""The predicates of which a condition is made, each fitted to the neighbours of a failing case."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from math import isfinite
from operator import gt, lt
from typing import Any, NamedTuple

import numpy as np

from opgen.dtypes import is_integer
from opgen.fuzz.minimize import SMALL_SIZE
from opgen.fuzz.replay import Replay
from opgen.inputs.case import (
    Case,
    Fill,
    Given,
    Segments,
    TensorSpec,
    Value,
    is_list,
    specs_in,
    spelled,
)
from opgen.inputs.domain import BOOLEANS, default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.fills import FILLS
from opgen.inputs.hints import hint
from opgen.inputs.strides import UNSIZED, is_contiguous
from opgen.schema.model import Argument, innermost

_MOST_NAMED = 3
_MOST_RELATIVES, _LARGEST_RELATIVE = 6, 64
_STRIDE_WORDS = {
    "plain": "alone in its buffer",
    "row-gapped": "gapped between rows",
    "offset": "unaligned",
    UNSIZED: "empty, to be resized",
}
_FILL_WORDS = {
    "mixed": "numbers of both signs",
    "unit": "numbers from 0 to 1",
    "positive": "positive numbers",
    "negative": "negative numbers",
    "large": "numbers around 100",
    "huge": "huge numbers",
    "infinite": "infinities",
    "nan": "NaN",
    "padding": "numbers such as -1",
    "ignored": "numbers such as -100",
    "ascending": "0, 1, 2 ...",
    "counting": "1, 2, 3 ...",
    "descending": "a countdown to 0",
    "normalized": "rows that sum to 1",
    "dominant": "a positive definite matrix",
}


class Predicate(NamedTuple):
    text: str
    holds: Callable[[Case], bool]


class Neighbourhood:
    """The cases one edit away from a minimal failing `case`. `passing` are those that do not fail.

    Minimizing has made ordinary all that it could, so only the rest is looked into.
    """

    def __init__(self, case: Case, replay: Replay) -> None:
        self.case, self.replay, self.domain = case, replay, replay.domain
        self.mutator = replay.context.mutator
        self.passing: list[Case] = []

    def predicates(self) -> Iterator[Predicate]:
        for argument in self.domain.free:
            if argument.name != self.replay.effect.argument or not argument.is_tensor:
                yield from filter(None, [self._on_value(argument)])
        for facet in (Facet.DTYPE, Facet.STRIDES, Facet.LAYOUT, Facet.FILL):
            yield from self._on_tensors(facet)
        yield from self._on_shapes()
        yield from self._on_rank()
        yield from self._on_lengths()

    def _split(
        self, facet: Facet, names: tuple[str, ...], values: Sequence[Any]
    ) -> tuple[list[Any], list[Any]]:
        """The values with which the effect holds, and those with which it is lost."""
        cases = [Edit(facet, names, value).apply(self.case) for value in values]
        verdicts = self.replay.verdicts(cases)
        self.passing += (
            case for case, shows in zip(cases, verdicts, strict=True) if shows is False
        )
        pairs = list(zip(values, verdicts, strict=True))
        return [v for v, shows in pairs if shows], [v for v, shows in pairs if shows is False]

    def _on_value(self, argument: Argument) -> Predicate | None:
        name, value = argument.name, self.case[argument.name]
        is_flag = innermost(argument.type).name in BOOLEANS
        if (
            (argument.default or argument.is_optional)
            and value == default_of(argument)
            and not is_flag
        ):
            return None
        others = self.mutator.alternatives(argument, self.case)
        if type(value) is int or type(value) is float:
            others += [value + 1, value - 1, value * 2 + (1 if value >= 0 else -1)]
        if type(value) is int:
            # With these, "every 250th step" has too many values to be taken for `step=250`.
            others += [value * 2, value * 3, value * 5]
        others = [other for other in dict.fromkeys(others) if other != value]
        if (
            len(others) > _MOST_NAMED
            and self._split(Facet.VALUE, (name,), others[:4])[0][2:]
            and not self._loses(name)
        ):
            return None
        holding, losing = self._split(Facet.VALUE, (name,), others)
        holding.insert(0, value)
        if losing == [None] and not is_flag:
            return Predicate(f"{name} is given", lambda case: case[name] is not None)
        if not losing or self._is_relative(name, losing):
            return None
        beside = (
            float(value) * 0.9375 or 0.0625 if type(value) is float and isfinite(value) else None
        )
        is_range = beside is not None and self.replay.shows(self.case | {name: beside})
        if (is_range or len(holding) > 1) and (threshold := _beyond(name, holding, losing)):
            return threshold
        # Sizes are too many for the few that were tried to speak for the rest.
        is_sizes = is_list(value) and value and not is_flag
        is_open = is_range or (
            is_sizes and (len(holding) > 1 or len(losing) < 3 or hint("sizes", name))
        )
        if len(holding) <= min(len(losing), _MOST_NAMED) and not is_open:
            return Predicate(
                f"{name}={_either(map(spelled, holding))}", lambda c: c[name] in holding
            )
        if argument.default and losing == [default_of(argument)]:
            return Predicate(f"{name} is not {spelled(losing[0])}", lambda c: c[name] not in losing)
        return None

    def _loses(self, name: str) -> bool:
        return any(case[name] != self.case[name] for case in self.passing)

    def _is_relative(self, name: str, losing: Sequence[Value]) -> bool:
        """Whether a number that loses the effect regains it when other arguments change.

        `target == ignore_index` and `k > len(x)` hold for some values of the number in any one
        call. To name those values would make the rest look safe.
        """
        case, old, inputs = self.case, self.case[name], self.domain.inputs(self.case)
        numbers = [n for n in losing if isinstance(n, int | float) and type(n) is not bool]
        numbers = (
            list(filter(isfinite, numbers))[:_MOST_RELATIVES] if type(old) in (int, float) else []
        )
        for number in numbers:
            equal = tuple(n for n, v in case.items() if type(v) is type(old) and v == old)
            fill = Given.of(np.array([number], np.float64))
            edits = [Edit(Facet.VALUE, equal, number)]
            edits += (Edit(Facet.FILL, group, fill) for group in self.domain.alike(case))
            if type(old) is int and type(number) is int and 1 < number <= _LARGEST_RELATIVE:
                edits.append(Edit(Facet.SIZES, inputs, ((old, number),)))
            if any(self.replay.verdicts(edit.apply(case) | {name: number} for edit in edits)):
                return True
        for size in self.domain.sizes(case) if numbers else ():
            for new in (
                n for n in (size + 1, size - 1, 2 * size + 1) if 1 < n <= _LARGEST_RELATIVE
            ):
                resized = Edit(Facet.SIZES, inputs, ((size, new),)).apply(case)
                # Sizes that show it whatever the number are another trigger.
                verdicts = self.replay.verdicts(resized | {name: n} for n in (*numbers, old))
                if {*verdicts[:-1]} >= {True, False} or (verdicts[-1] is False and new > size):
                    return True
        return False

    def _on_tensors(self, facet: Facet) -> Iterator[Predicate]:
        """For each tensor alone, or for a group if the kernel takes no change to just one."""
        groups: dict[object, list[str]] = {}
        for name in self.case:
            for spec in specs_in(self.case[name])[:1]:
                if self._is_unusual(facet, name, spec):
                    groups.setdefault(getattr(spec, facet), []).append(name)
        for value, names in groups.items():
            alone = [self._on_facet(facet, (name,), value) for name in names[: _MOST_NAMED + 1]]
            together = None if any(alone) else self._on_facet(facet, tuple(names), value)
            yield from filter(None, (*alone, together))

    def _is_unusual(self, facet: Facet, name: str, spec: TensorSpec) -> bool:
        if facet is Facet.STRIDES:
            return spec.strides != "padded"
        usual = [
            each for root in self.replay.context.roots[:1] for each in specs_in(root.case[name])
        ]
        if name in self.domain.fitted:
            return False
        if facet is Facet.DTYPE:
            is_index = is_integer(spec.dtype) and "role" in hint("tensor", name)
            return spec.dtype != "float32" and not is_index
        if facet is Facet.FILL:
            return spec.fill not in ("mixed", *(each.fill for each in usual))
        return spec.layout != "dense"

    def _on_facet(self, facet: Facet, names: tuple[str, ...], value: Any) -> Predicate | None:
        is_written = not set(names).isdisjoint(self.domain.written)
        siblings: Sequence[Any] = {
            Facet.DTYPE: self.domain.dtypes,
            Facet.STRIDES: ("padded", *self.mutator.stride_patterns(is_written)),
            Facet.LAYOUT: ("dense",),
            Facet.FILL: FILLS,
        }[facet]
        unchanged = [
            each for each in siblings if Edit(facet, names, each).apply(self.case) == self.case
        ]
        holding, losing = self._split(
            facet, names, [each for each in siblings if each not in unchanged]
        )
        holding.insert(0, value)
        if not losing or (facet is Facet.FILL and len(holding) > _MOST_NAMED):
            return None
        subject = f"each of {', '.join(names)}" if len(names) > 1 else names[0]

        def predicate(text: str, test: Callable[[TensorSpec], bool]) -> Predicate:
            return Predicate(
                f"{subject} {text}", lambda c: any(test(s) for n in names for s in specs_in(c[n]))
            )

        if facet is Facet.DTYPE and 2 * len(losing) < len(holding):
            return predicate(f"is not {_either(losing)}", lambda spec: spec.dtype not in losing)
        if facet is Facet.STRIDES and "gapped" in holding:
            if {"transposed", "channels-last", "column-major"}.isdisjoint(
                losing
            ) and "transposed" in holding:
                return predicate(
                    "is not contiguous", lambda s: not is_contiguous(s.shape, s.strides)
                )
            if {"transposed", "channels-last", "column-major"}.isdisjoint(holding):
                is_vector = "transposed" in unchanged
                text = "is not contiguous" if is_vector else "has gaps between its elements"
                return predicate(
                    text,
                    lambda s: not is_contiguous(s.shape, s.strides) and s.strides not in losing,
                )
        text = {
            Facet.DTYPE: f"is {_either(map(str, holding))}",
            Facet.STRIDES: f"is {_either(_STRIDE_WORDS.get(each, str(each)) for each in holding)}",
            Facet.LAYOUT: f"is a {value} tensor",
            Facet.FILL: f"holds {_either(sorted({*map(_fill_words, holding)}))}",
        }[facet]
        return predicate(text, lambda spec: getattr(spec, facet) in holding)

    def _on_shapes(self) -> Iterator[Predicate]:
        case, domain = self.case, self.domain
        inputs = domain.inputs(case)
        for size in (size for size in domain.sizes(case) if not 1 < size <= SMALL_SIZE):
            self._split(Facet.SIZES, inputs, [((size, new),) for new in (2, max(size - 1, 3))])
        for name in inputs:
            specs = specs_in(case[name])
            largest = max(specs, key=lambda spec: spec.numel)

            def predicate(
                text: str, test: Callable[[TensorSpec], bool], name: str = name
            ) -> Predicate:
                return Predicate(f"{name} {text}", lambda c: any(map(test, specs_in(c[name]))))

            if not all(spec.numel for spec in specs):
                yield predicate("is empty", lambda spec: not spec.numel)
            elif any(1 in spec.shape for spec in specs):
                yield predicate("has a size of 1", lambda spec: 1 in spec.shape or not spec.shape)
            if max(largest.shape, default=0) > SMALL_SIZE:
                yield from self._thresholds(name, largest)

    def _on_rank(self) -> Iterator[Predicate]:
        inputs, ranks = (
            self.domain.inputs(self.case),
            [len(s.shape) for s in self.domain.specs(self.case)],
        )
        if not ranks or ranks[0] < max(ranks):
            return
        holding, losing = self._split(Facet.RANK, inputs, range(6))
        if 0 < len(holding) <= min(len(losing), _MOST_NAMED):
            text = f"{inputs[0]} has rank {_either(map(str, holding))}"
            yield Predicate(
                text, lambda c: any(len(s.shape) in holding for s in specs_in(c[inputs[0]]))
            )

    def _on_lengths(self) -> Iterator[Predicate]:
        lists = tuple(name for name in self.domain.inputs(self.case) if is_list(self.case[name]))
        if not lists:
            return

        def length(case: Case) -> int:
            return len(specs_in(case[lists[0]]))

        holding, losing = self._split(Facet.LENGTH, lists, range(1, length(self.case) + 4))
        if losing and min(holding, default=0) > max(losing):
            yield Predicate(f"len({lists[0]}) > {max(losing)}", lambda c: length(c) > max(losing))
        elif losing and holding:
            text = f"{lists[0]} has length {_either(map(str, holding))}"
            yield Predicate(text, lambda case: length(case) in holding)

    def _thresholds(self, name: str, spec: TensorSpec) -> Iterator[Predicate]:
        """Minimizing has left a large size just above where the effect is lost."""
        below = [
            s for case in self.passing for s in specs_in(case[name])[:1] if s.numel < spec.numel
        ]
        if not below or len({each.shape for each in below}) < 2:
            return
        last, numel = max(s.shape[-1] if s.shape else 0 for s in below), max(s.numel for s in below)
        if last < spec.shape[-1]:
            yield Predicate(
                f"{name}.size(-1) > {last}",
                lambda c: any(s.shape[-1:] > (last,) for s in specs_in(c[name])),
            )
        yield Predicate(
            f"{name} has more than {numel} elements",
            lambda c: any(s.numel > numel for s in specs_in(c[name])),
        )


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


def _fill_words(fill: Fill) -> str:
    if isinstance(fill, Given):
        return f"numbers such as {np.frombuffer(fill.raw, fill.dtype)[0]:g}"
    return f"uneven {fill.kind}" if isinstance(fill, Segments) else _FILL_WORDS.get(fill, fill)


def _either(words: Iterable[str]) -> str:
    *others, last = words
    return " or ".join(filter(None, (", ".join(others), last)))
