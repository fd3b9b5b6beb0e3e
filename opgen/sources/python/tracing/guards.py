"""The conditions under which an alias holds or a write happens."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from opgen.sources.python.modules import LexicalScope


@dataclass(frozen=True)
class Guard:
    """A test, by its text, and its outcome on some path. One that is not known has no `test`."""

    text: str
    outcome: bool
    test: ast.expr | None = field(default=None, compare=False)

    @property
    def opposite(self) -> Guard:
        return Guard(self.text, not self.outcome, self.test)


UNKNOWN_GUARD = Guard("", True)


def guards_of(scope: LexicalScope, test: ast.expr | None, outcome: bool) -> Iterator[Guard]:
    """What an outcome shows, in one spelling: `not a` is true where `a is True` is false."""
    match test:
        case None:
            yield UNKNOWN_GUARD
        case ast.UnaryOp(ast.Not(), operand):
            yield from guards_of(scope, operand, not outcome)
        case ast.BoolOp(op, operands) if isinstance(op, ast.And) == outcome:
            for operand in operands:
                yield from guards_of(scope, operand, outcome)
        case ast.Compare(left, [ast.Is() | ast.Eq()], [ast.Constant(bool() as value)]):
            yield from guards_of(scope, left, outcome == value)
        case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            yield Guard(f"{scope.span(left).text} is None", isinstance(op, ast.Is) == outcome, test)
        case _:
            yield Guard(scope.span(test).text, outcome, test)
