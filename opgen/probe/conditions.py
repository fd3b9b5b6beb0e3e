"""Work out when an effect happens, by changing one thing at a time."""

from collections.abc import Callable, Iterator, Sequence
from math import isfinite
from operator import gt, lt
from typing import Any, NamedTuple

import numpy as np

from opgen.probe import layouts
from opgen.probe.case import Case, Given, TensorSpec, Token, Value, is_list, specs_in
from opgen.probe.edits import Edit, Facet, Resizing, Variation
from opgen.probe.fills import FILLS
from opgen.probe.guess import BOOLEANS, default_of
from opgen.probe.hints import hint
from opgen.probe.relative import is_relative
from opgen.probe.vary import Varier
from opgen.schema.model import Argument, innermost

# True if a case shows the effect, False if it does not, None if the kernel refuses it.
Verdict = Callable[[Case], bool | None]

_LAYOUTS = (*layouts.STRIDED, "offset", "expanded", "reversed")
_MOST_FILLS = 3
_OTHER_SHAPE = "has a shape such as"
_LAYOUT_WORDS = {
    "plain": "alone in its buffer",
    "row-gapped": "gapped between rows",
    "offset": "unaligned",
    layouts.UNSIZED: "empty, to be resized",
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
    "ascending": "0, 1, 2 ...",
    "counting": "1, 2, 3 ...",
    "descending": "a countdown to 0",
    "normalized": "rows that sum to 1",
    "dominant": "a positive definite matrix",
}


class Clause(NamedTuple):
    text: str
    covers: Callable[[Variation], bool]


def clauses(witness: Variation, own: str, varier: Varier, shows: Verdict) -> list[Clause]:
    """What the witness cannot do without. Each of its edits must be known to be needed."""
    case = witness.case()
    found = [
        clause
        for argument in varier.guesser.free
        if argument.name != own or not argument.is_tensor
        if (clause := _on_value(argument, case, varier, shows))
    ]
    return found + list(_on_tensors(witness, varier, shows))


def _on_value(argument: Argument, case: Case, varier: Varier, shows: Verdict) -> Clause | None:
    name, value = argument.name, case[argument.name]
    is_flag = innermost(argument.type).name in BOOLEANS
    if (argument.default or argument.is_optional) and value == default_of(argument) and not is_flag:
        return None
    others = varier.alternatives(argument, case)
    if type(value) is int or type(value) is float:
        others += [value + 1, value - 1, value * 2 + (1 if value >= 0 else -1)]
    if type(value) is int:
        # With these, "every 250th step" has too many values to be taken for `step=250`.
        others += [value * 2, value * 3, value * 5]
    holding: list[Value] = [value]
    losing: list[Value] = []
    for other in dict.fromkeys(others):
        if other != value and (verdict := shows(case | {name: other})) is not None:
            (holding if verdict else losing).append(other)
        if len(holding) > 2 and not losing:
            return None
    if not losing:
        return None
    if losing == [None] and not is_flag:
        return Clause(f"{name} is given", lambda other: other.case()[name] is not None)
    if is_relative(name, case, losing, varier, shows):
        return None
    is_real = type(value) is float and isfinite(value)
    is_range = is_real and shows(case | {name: _just_beside(value)})
    if (is_range or len(holding) > 1) and (threshold := _beyond(name, holding, losing)):
        return threshold
    # Sizes are too many for the few that were tried to speak for the rest.
    is_sizes = is_list(value) and value and not is_flag
    is_open = is_range or (
        is_sizes and (len(holding) > 1 or len(losing) < 3 or hint("sizes", name))
    )
    if len(holding) <= min(len(losing), 3) and not is_open:
        text = f"{name}={_either([_spelled(other) for other in holding])}"
        return Clause(text, lambda other: other.case()[name] in holding)
    if argument.default and losing == [default_of(argument)]:
        text = f"{name} is not {_spelled(losing[0])}"
        return Clause(text, lambda other: other.case()[name] not in losing)
    return None


def _just_beside(number: Any) -> Value:
    return float(number) * 0.9375 if number else 0.0625


def _beyond(name: str, holding: list[Any], losing: list[Any]) -> Clause | None:
    """A threshold, if one parts the numbers."""
    if not all(type(number) in (int, float) for number in (*holding, *losing)):
        return None
    sign, passes, limit = (
        (">", gt, max(losing)) if holding[0] > losing[0] else ("<", lt, min(losing))
    )
    if not all(passes(number, limit) for number in holding):
        return None

    def covers(other: Variation) -> bool:
        value: Any = other.case()[name]
        return type(value) in (int, float) and passes(value, limit)

    return Clause(f"{name} {sign} {limit}", covers)


def _on_tensors(witness: Variation, varier: Varier, shows: Verdict) -> Iterator[Clause]:
    siblings: dict[Facet, Sequence[Any]] = {
        Facet.DTYPE: varier.backend.dtypes,
        Facet.LAYOUT: _LAYOUTS if varier.backend.negative_strides else _LAYOUTS[:-1],
        Facet.FILL: FILLS,
        Facet.RANK: range(6),
        Facet.LENGTH: range(6),
    }
    written = {argument.name for argument in varier.schema.written}
    for index, edit in enumerate(witness.edits):
        if edit.facet is Facet.VALUE and not specs_in(edit.value):
            continue
        holding: list[Any] = [edit.value]
        losing: list[Any] = []
        for value in siblings.get(edit.facet, ()):
            if value == edit.value or (value == "expanded" and written.intersection(edit.names)):
                continue
            edits = (
                *witness.edits[:index],
                edit._replace(value=value),
                *witness.edits[index + 1 :],
            )
            if (verdict := shows(Variation(witness.base, edits).case())) is not None:
                (holding if verdict else losing).append(value)
        if edit.facet is Facet.LAYOUT and {"transposed", "gapped"} <= set(holding):
            holding = [layout for layout in _LAYOUTS if layout != "offset"]
        if edit.facet is Facet.FILL and len(holding) > _MOST_FILLS:
            continue  # So many kinds of value have nothing in common that could be named.
        text = _worded(edit, holding, witness)
        if edit.facet is Facet.DTYPE and 0 < 2 * len(losing) < len(holding):
            text = f"{text.rpartition(' is ')[0]} is not {_either(losing)}"
        yield Clause(text, _made_by(edit, holding))


def _made_by(edit: Edit, holding: list[Any]) -> Callable[[Variation], bool]:
    def covers(other: Variation) -> bool:
        case = other.case()
        if _empties(edit):
            return any(not spec.numel for name in edit.names for spec in specs_in(case[name]))
        if edit.facet is Facet.AXIS and edit.value[1] > 1:
            return any(e.facet in (Facet.AXIS, Facet.SIZES, Facet.BATCH) for e in other.edits)
        if edit.facet is Facet.AXIS:
            return any(1 in spec.shape for name in edit.names for spec in specs_in(case[name]))
        if edit.facet is Facet.SIZES:
            kinds = {_size_kind(e.value) for e in other.edits if e.facet is Facet.SIZES}
            return _size_kind(edit.value) in kinds
        if edit.facet is Facet.LAYOUT:
            return any(s.layout in holding for name in edit.names for s in specs_in(case[name]))
        return any(edit._replace(value=value).apply(case) == case for value in holding)

    return covers


def _empties(edit: Edit) -> bool:
    if edit.facet is Facet.SIZES:
        return any(new == 0 for _, new in edit.value)
    if edit.facet is Facet.AXIS:
        return bool(edit.value[1] == 0)
    return edit.facet is Facet.BATCH and edit.value == 0


def _size_kind(change: Resizing) -> str:
    news = {new for _, new in change}
    if news == {1}:
        return "has a size of 1"
    return "has equal sizes" if len(change) > 1 and len(news) == 1 else _OTHER_SHAPE


def _worded(edit: Edit, holding: list[Any], witness: Variation) -> str:
    case = witness.case()
    changed = [n for n in edit.names if specs_in(case[n]) and case[n] != witness.base[n]]
    names = changed or list(edit.names)
    name = names[0]
    each = f"each of {', '.join(names)}" if len(names) > 1 else name
    if _empties(edit):
        return f"{name} is empty"
    if edit.facet is Facet.SIZES:
        kind, specs = _size_kind(edit.value), specs_in(case[name])
        example = f" {list(specs[0].shape)}" if specs and kind == _OTHER_SHAPE else ""
        return f"{name} {kind}{example}"
    if edit.facet is Facet.BATCH:
        return f"{name} has a first size of {edit.value}"
    if edit.facet is Facet.AXIS:
        shape = list(specs_in(case[name])[0].shape)
        return f"{name} has a size of 1" if edit.value[1] == 1 else f"{name} {_OTHER_SHAPE} {shape}"
    if edit.facet is Facet.RANK:
        return f"{name} has rank {_either([str(rank) for rank in sorted(holding)])}"
    if edit.facet is Facet.LENGTH:
        return f"{name} has length {_either([str(length) for length in sorted(holding)])}"
    if edit.facet is Facet.FILL:
        return f"{each} holds {_either(sorted(map(_fill_words, holding)))}"
    if edit.facet is Facet.VALUE:
        return f"{name} has shape {_spelled(edit.value)}"
    if edit.facet is Facet.FORM:
        return f"{each} is a {edit.value} tensor"
    if {"transposed", "gapped"} <= set(holding):
        return f"{each} is not contiguous"
    if set(holding) == {"gapped", "row-gapped"}:
        return f"{each} has gaps between its elements"
    return f"{each} is {_either([_LAYOUT_WORDS.get(value, value) for value in holding])}"


def _fill_words(fill: str | Given) -> str:
    if isinstance(fill, Given):
        return f"numbers such as {np.frombuffer(fill.raw, fill.dtype)[0]:g}"
    return _FILL_WORDS.get(fill, fill)


def _spelled(value: Value) -> str:
    if isinstance(value, TensorSpec):
        return str(list(value.shape))
    if isinstance(value, Token):
        return value.name or f"a {value.kind}"
    if is_list(value):
        return f"[{', '.join(map(_spelled, value))}]"
    return repr(value)


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, (", ".join(words[:-1]), words[-1])))
