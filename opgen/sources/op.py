"""One declared operator, whatever it was read from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from opgen.schema.model import Schema
from opgen.sources.text import Literal, Span


@dataclass(frozen=True, eq=False)
class Op:
    """A schema, and what its declaration says beside it.

    `literal` is the schema's text in a file; an op of a live library has none. `dispatch` has one
    item for each key, so `CPU, CUDA: f` makes two. `derived_from` is the op whose `autogen` names
    this one.
    """

    schema: Schema
    namespace: str = ""
    literal: Literal | None = None
    dispatch: Mapping[str, str] = field(default_factory=dict)
    tags: frozenset[str] = frozenset()
    autogen: tuple[str, ...] = ()
    derived_from: Op | None = None

    @property
    def name(self) -> str:
        """`namespace::name.overload`, as reports show it."""
        prefix = f"{self.namespace}::" if self.namespace else ""
        return prefix + self.schema.full_name

    def span(self, argument: str | None = None) -> Span | None:
        """Where the argument is declared, or else the op."""
        if self.derived_from:
            return self.derived_from.span(argument)
        if not self.literal:
            return None
        for declared in self.schema.arguments:
            if declared.name == argument:
                return self.literal.span(declared.start, declared.end)
        return self.literal.span()
