"""Choose the few calls of an op that are worth recording."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opgen.backends.base import Backend
from opgen.inputs.case import Case

_MOST_CALLS, _MOST_OF_A_KIND = 6, 2
_MOST_REFUSALS = 32


class CallOutline(NamedTuple):
    """What sets a call apart. Calls of one `kind` have the same dtypes, ranks, flags and modes."""

    kind: Hashable
    sizes: Hashable


def outline_of(backend: Backend, value: Any) -> CallOutline:
    """The outline of an argument, or of all of them.

    Floats are left out, or a learning rate would make each step's call a new one.
    """
    if backend.is_tensor(value):
        if not backend.parts(value):  # Its sizes may be symbols, which a comparison would fix.
            return CallOutline("unreadable", None)
        shape, dtype, layout = backend.describe(value)
        return CallOutline((len(shape), dtype, layout), shape)
    if isinstance(value, Mapping):
        return outline_of(backend, list(value.items()))
    if isinstance(value, list | tuple):
        items = [outline_of(backend, item) for item in value]
        return CallOutline(tuple(item.kind for item in items), tuple(item.sizes for item in items))
    if value is None or type(value) in (bool, str):
        return CallOutline(value, None)
    kind = backend.constant(value) or type(value).__name__
    return CallOutline(kind, value if type(value) is int else None)


@dataclass
class Selection:
    """The calls of one op that are `kept` for a recording, and those that none can hold."""

    kept: dict[CallOutline, Case] = field(default_factory=dict)
    refused: set[CallOutline] = field(default_factory=set)

    @property
    def cases(self) -> list[Case]:
        return list(self.kept.values())

    @property
    def is_full(self) -> bool:
        return len(self.kept) >= _MOST_CALLS

    def wants(self, outline: CallOutline) -> bool:
        if self.is_full or outline in self.kept or outline in self.refused:
            return False
        return sum(other.kind == outline.kind for other in self.kept) < _MOST_OF_A_KIND

    def refuse(self, outline: CallOutline) -> None:
        if len(self.refused) < _MOST_REFUSALS:
            self.refused.add(outline)

    def absorb(self, other: Selection) -> None:
        for outline in other.refused:
            self.refuse(outline)
        for outline, case in other.kept.items():
            if self.wants(outline):
                self.kept[outline] = case
