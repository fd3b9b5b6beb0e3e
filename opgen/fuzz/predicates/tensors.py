"""Predicates on the dtypes, strides, layouts and elements of tensors."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from opgen.dtypes import is_integer
from opgen.fuzz.predicates.base import MOST_NAMED, Neighbourhood, Predicate, either
from opgen.inputs.case import Fill, Given, Segments, TensorSpec, specs_in
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.fills import FILLS
from opgen.inputs.hints import hint
from opgen.inputs.strides import UNSIZED, is_contiguous

_PERMUTED = frozenset({"transposed", "channels-last", "column-major"})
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


def on_tensors(around: Neighbourhood) -> Iterator[Predicate]:
    for facet in (Facet.DTYPE, Facet.STRIDES, Facet.LAYOUT, Facet.FILL):
        yield from _on_groups(around, facet)


def _on_groups(around: Neighbourhood, facet: Facet) -> Iterator[Predicate]:
    """For each tensor alone, or for a group if the kernel takes no change to just one."""
    groups: dict[object, list[str]] = {}
    for name in around.case:
        for spec in specs_in(around.case[name])[:1]:
            if _is_unusual(around, facet, name, spec):
                groups.setdefault(getattr(spec, facet), []).append(name)
    for value, names in groups.items():
        alone = [_on_facet(around, facet, (name,), value) for name in names[: MOST_NAMED + 1]]
        together = None if any(alone) else _on_facet(around, facet, tuple(names), value)
        yield from filter(None, (*alone, together))


def _is_unusual(around: Neighbourhood, facet: Facet, name: str, spec: TensorSpec) -> bool:
    if facet is Facet.STRIDES:
        return spec.strides != "padded"
    usual = [each for seed in around.replay.context.seeds[:1] for each in specs_in(seed.case[name])]
    if name in around.domain.fitted:
        return False
    if facet is Facet.DTYPE:
        is_index = is_integer(spec.dtype) and "role" in hint("tensor", name)
        return spec.dtype != "float32" and not is_index
    if facet is Facet.FILL:
        return spec.fill not in ("mixed", *(each.fill for each in usual))
    return spec.layout != "dense"


def _on_facet(
    around: Neighbourhood, facet: Facet, names: tuple[str, ...], value: Any
) -> Predicate | None:
    is_written = not set(names).isdisjoint(around.domain.written)
    siblings: Sequence[Any] = {
        Facet.DTYPE: around.domain.dtypes,
        Facet.STRIDES: ("padded", *around.mutator.stride_patterns(is_written)),
        Facet.LAYOUT: ("dense",),
        Facet.FILL: FILLS,
    }[facet]
    unchanged = [
        each for each in siblings if Edit(facet, names, each).apply(around.case) == around.case
    ]
    holding, losing = around.split(
        facet, names, [each for each in siblings if each not in unchanged]
    )
    holding.insert(0, value)
    if not losing or (facet is Facet.FILL and len(holding) > MOST_NAMED):
        return None
    subject = f"each of {', '.join(names)}" if len(names) > 1 else names[0]

    def predicate(text: str, test: Callable[[TensorSpec], bool]) -> Predicate:
        return Predicate(
            f"{subject} {text}", lambda c: any(test(s) for n in names for s in specs_in(c[n]))
        )

    if facet is Facet.DTYPE and 2 * len(losing) < len(holding):
        return predicate(f"is not {either(losing)}", lambda spec: spec.dtype not in losing)
    if facet is Facet.STRIDES and "gapped" in holding:
        if "transposed" in holding and _PERMUTED.isdisjoint(losing):
            return predicate("is not contiguous", _is_strided)
        if _PERMUTED.isdisjoint(holding):
            is_vector = "transposed" in unchanged
            text = "is not contiguous" if is_vector else "has gaps between its elements"
            return predicate(text, lambda spec: _is_strided(spec) and spec.strides not in losing)
    text = {
        Facet.DTYPE: f"is {either(map(str, holding))}",
        Facet.STRIDES: f"is {either(_STRIDE_WORDS.get(each, str(each)) for each in holding)}",
        Facet.LAYOUT: f"is a {value} tensor",
        Facet.FILL: f"holds {either(sorted({*map(_fill_words, holding)}))}",
    }[facet]
    return predicate(text, lambda spec: getattr(spec, facet) in holding)


def _is_strided(spec: TensorSpec) -> bool:
    return not is_contiguous(spec.shape, spec.strides)


def _fill_words(fill: Fill) -> str:
    if isinstance(fill, Given):
        return f"numbers such as {np.frombuffer(fill.raw, fill.dtype)[0]:g}"
    if isinstance(fill, Segments):
        return f"{fill.kind} with an empty run" if fill.starts_empty else f"uneven {fill.kind}"
    return _FILL_WORDS.get(fill, fill)
