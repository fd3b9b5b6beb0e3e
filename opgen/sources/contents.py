"""What reading one file gives, in any language."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from opgen.schema.parser import SchemaError, parse_schema
from opgen.sources.op import BuildSite, Op, qualified
from opgen.sources.text import Literal, SourceFile, Span

if TYPE_CHECKING:
    from opgen.sources.python.autograd_functions import AutogradFunction
    from opgen.sources.python.declarations import PythonKernel
    from opgen.sources.python.modules import SourceModule
    from opgen.sources.yaml.entry import YamlEntry

_LEADING_NAME = re.compile(r"\s*(?:(\w+)::)?(\w+(?:\.\w+)?)\s*(?:\(|$)", re.ASCII)
# A tensor argument anywhere, or a first argument with a type and a name, and then an arrow.
_TYPED = re.compile(r"[(,]\s*+Tensor\b[^,)]*\w|\A[^(]*+\(\s*+[^\s,():]++\s++\w(?s:.*?)->")


def is_surely_schema(text: str) -> bool:
    """Whether a string is meant as a schema, valid or not, where its receiver is unknown."""
    if not re.match(r"\s*[\w:.]+\s*\(", text):
        return False
    try:
        parse_schema(text)
    except SchemaError:
        return _TYPED.search(text) is not None
    return True


class Problem(NamedTuple):
    """Something that could not be read. `rule` names the rule that reports it."""

    rule: str
    message: str
    span: Span
    op: str | None = None


@dataclass(frozen=True, eq=False)
class BareName:
    """An op that a file names without a schema.

    `among_schemas` says that most entries of the file do have one.
    """

    name: str
    span: Span
    site: BuildSite
    among_schemas: bool = False


class Extent(NamedTuple):
    """The whole of a declaration, which a waiver on or above it covers."""

    op: str | None
    span: Span


@dataclass
class Contents:
    """All that was read from one file.

    `unread` are declarations whose schema is only known when the code is built or run. `comments`
    are those addressed to opgen. `skipped` says why the file, or a part, was not read.
    `with_autograd` names the ops, of any file, for which this one registers a gradient.
    `schemaless` are its autograd.Functions and the functions that it binds with pybind11.
    `namespace` is for the ops that it gives none. If other files complete what it declares,
    `as_written` is what it gives alone. `may_register` says that it may give an op a C++ kernel.
    """

    file: SourceFile
    ops: list[Op] = field(default_factory=list)
    schemaless: list[Op] = field(default_factory=list)
    names: list[BareName] = field(default_factory=list)
    entries: list[YamlEntry] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    unread: list[Span] = field(default_factory=list)
    extents: list[Extent] = field(default_factory=list)
    comments: list[Span] = field(default_factory=list)
    python_kernels: list[PythonKernel] = field(default_factory=list)
    autograd_functions: list[AutogradFunction] = field(default_factory=list)
    module: SourceModule | None = None
    skipped: str | None = None
    with_autograd: frozenset[str] = frozenset()
    namespace: str = ""
    may_register: bool = False
    as_written: Contents | None = None

    def declare(self, literal: Literal, namespace: str, extent: Span, **details: Any) -> str | None:
        """Add the op whose schema is `literal`, or the problem with it. Returns the op's name."""
        name: str | None
        try:
            schema = parse_schema(literal.value)
        except SchemaError as error:
            leading = _LEADING_NAME.match(literal.value)
            name = qualified(leading[1] or namespace, leading[2]) if leading else None
            span = literal.span(error.start, error.end)
            self.problems.append(Problem("invalid-schema", error.message, span, name))
        else:
            self.ops.append(Op(schema, schema.namespace or namespace, literal, **details))
            name = self.ops[-1].name
        self.extents.append(Extent(name, extent))
        return name

    def count_unread(self, call: Span, extent: Span) -> None:
        self.unread.append(call)
        self.extents.append(Extent(None, extent))
