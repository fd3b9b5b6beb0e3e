"""One declared operator, whatever it was read from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from opgen.schema.model import Argument, Schema
from opgen.sources.text import Literal, Span

if TYPE_CHECKING:
    from opgen.sources.yaml.entry import YamlEntry


class OpKind(StrEnum):
    """What declares an op, and so what it promises."""

    SCHEMA = "schema"
    AUTOGRAD_FUNCTION = "autograd.Function"  # `mark_dirty` declares a write.
    BOUND_FUNCTION = "pybind11"  # It promises nothing.
    PLAIN_FUNCTION = "function"  # Nor does this.


class BuildSite(NamedTuple):
    """Where a declaration stands, which tells what other declarations are built with it.

    `library` is the path of a file that stands alone, as a backend's does, and else empty. `scope`
    names the section, block or preprocessor branch, and `versions` the releases.
    """

    library: str = ""
    scope: str = ""
    versions: frozenset[str] | None = None

    def shares_a_version(self, other: BuildSite) -> bool:
        if self.versions is None or other.versions is None:
            return True
        return bool(self.versions & other.versions)


class Decorator(NamedTuple):
    """A `custom_op`, or a call of a project's own function that takes `mutates_args`.

    `inferred` says that the schema follows from type hints. If the call gives no `mutates_args`,
    that span is empty, and `insertion` is the text to put there, with `{}` for the list.
    `unstated_defaults` are the arguments that have a default which the schema cannot spell.
    """

    mutates_args: Span
    inferred: bool
    has_autograd: bool
    insertion: str = ""
    unstated_defaults: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Op:
    """A schema, and what its declaration says beside it.

    `literal` is the schema's text in a file. An op of a live library has none, nor has one that a
    file gives by name alone, at `named_at`. `dispatch` has one item for each key, so
    `CPU, CUDA: f` makes two. `derived_from` is the op whose `autogen` names this one.

    An op of another `kind` has no schema of its own, so `schema` is made from its parameters. Its
    namespace is its module, and it stands at `named_at`.

    `is_inferred` says that torch takes the schema from a C++ signature, and `literal` then has only
    the name. `obstacle` says why no schema can be written in the literal's place, if none can.
    """

    schema: Schema
    namespace: str = ""
    literal: Literal | None = None
    dispatch: Mapping[str, str] = field(default_factory=dict)
    tags: frozenset[str] = frozenset()
    autogen: tuple[str, ...] = ()
    derived_from: Op | None = None
    entry: YamlEntry | None = None
    decorator: Decorator | None = None
    named_at: Span | None = None
    site: BuildSite = field(default_factory=BuildSite)
    kind: OpKind = OpKind.SCHEMA
    is_inferred: bool = False
    obstacle: str = ""

    @property
    def name(self) -> str:
        """`namespace::name.overload`, as reports show it."""
        return qualified(self.namespace, self.schema.full_name)

    def span(self, argument: str | None = None) -> Span | None:
        """Where the argument is declared, or else the op."""
        if self.derived_from:
            return self.derived_from.span(argument)
        if not self.literal:
            return self.named_at
        for declared in self.schema.arguments:
            if declared.name == argument:
                return self.span_of(declared)
        return self.literal.span()

    def span_of(self, item: Argument) -> Span | None:
        """Where one of the schema's own arguments or results stands."""
        if self.is_inferred or self.obstacle:
            return self.span()
        return self.literal.span(item.start, item.end) if self.literal else None


def qualified(namespace: str, name: str) -> str:
    return f"{namespace}::{name}" if namespace else name


def name_matches(name: str, pattern: str) -> bool:
    """Match a qualified name against a glob, which may leave the namespace out."""
    candidate = name if "::" in pattern else name.rpartition("::")[2]
    return fnmatchcase(candidate, pattern.removesuffix(".default"))
