"""The classes of the files: their bases, and the methods that they have or inherit."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opgen.sources.python.modules import Defined, LexicalScope, SourceModule
from opgen.sources.python.syntax import Function, last_name, name_of, touches
from opgen.sources.text import Span

_MAX_ANCESTORS = 64


class ClassDefinition(NamedTuple):
    """A class, and the scope in which it stands."""

    scope: LexicalScope
    node: ast.ClassDef

    def lineage(self) -> list[ClassDefinition | str]:
        """The class and its ancestors, nearest first. One from outside is its dotted name."""
        found: list[ClassDefinition | str] = []
        pending: list[ClassDefinition | str] = [self]
        for _ in range(_MAX_ANCESTORS):
            if not pending:
                break
            found.append(each := pending.pop())
            if isinstance(each, ClassDefinition):
                pending += reversed(list(each._bases()))
        # A base that several share comes after all of them.
        return list(reversed(dict.fromkeys(reversed(found))))

    def method(self, name: str, after: ClassDefinition | None = None) -> FunctionDefinition | None:
        """The method of this name. With `after`, the one that `super()` gives in that class."""
        lineage = [each for each in self.lineage() if isinstance(each, ClassDefinition)]
        start = lineage.index(after) + 1 if after in lineage else 0
        for each in lineage[start:]:
            inner = each.scope.inner(each.node)
            if name in inner.bindings:
                return _function(inner, inner.bindings[name][-1])
        return None

    def _bases(self) -> Iterator[ClassDefinition | str]:
        for base in self.node.bases:
            name = base.value if isinstance(base, ast.Subscript) else base
            for meaning in self.scope.meanings(name):
                if isinstance(meaning, str):
                    yield meaning
                elif isinstance(meaning.node, ast.ClassDef) and meaning.node is not self.node:
                    yield ClassDefinition(meaning.scope, meaning.node)


class FunctionDefinition(NamedTuple):
    """A function or a method, and the scope in which it stands."""

    scope: LexicalScope
    node: Function

    @property
    def span(self) -> Span:
        """Where its name stands."""
        return name_of(self.scope.module.file, self.node).span()

    @property
    def owner(self) -> ClassDefinition | None:
        """The class in whose body it stands."""
        if isinstance(self.scope.node, ast.ClassDef) and self.scope.parent:
            return ClassDefinition(self.scope.parent, self.scope.node)
        return None

    def has_decorator(self, name: str) -> bool:
        return any(last_name(decorator) == name for decorator in self.node.decorator_list)


def _function(scope: LexicalScope, bound: object) -> FunctionDefinition | None:
    """A `def`, or the function that is assigned, as in `forward = staticmethod(f)`."""
    match bound:
        case ast.FunctionDef():
            return FunctionDefinition(scope, bound)
        case ast.Call(ast.Name("staticmethod"), [value]) | (ast.expr() as value):
            meaning = scope.resolve(value)
            if isinstance(meaning, Defined) and isinstance(meaning.node, ast.FunctionDef):
                return FunctionDefinition(meaning.scope, meaning.node)
    return None


def definitions_at(module: SourceModule, offsets: Sequence[int]) -> Iterator[Defined]:
    """The classes and the functions, at any depth, whose first line holds one of these offsets."""
    lines = sorted(module.file.position(offset)[0] for offset in offsets)
    wanted = set(lines)
    pending: list[tuple[LexicalScope, ast.AST]] = [(module.scope, module.scope.node)]
    while pending:
        scope, node = pending.pop()
        if isinstance(node, Function | ast.ClassDef):
            if node.lineno in wanted:
                yield Defined(scope, node)
            scope = scope.inner(node)
        for block in ("finalbody", "orelse", "handlers", "cases", "body"):
            for inner in reversed(getattr(node, block, ())):
                if not isinstance(inner, ast.stmt) or touches(inner, lines):
                    pending.append((scope, inner))
