"""Learns from a condition that `contiguous` has made a copy, or that it will."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from opgen.sources.cpp import outside
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment

if TYPE_CHECKING:
    from opgen.sources.cpp.flow.frame import FlowFrame

_MAX_DEPTH = 6


def assume(frame: FlowFrame, conditions: Iterable[nodes.Expression], *, holds: bool) -> None:
    """Go on as if each condition held, or failed. The caller puts `frame.strided` back."""
    for condition in conditions:
        if isinstance(condition, Fragment) and outside.COPY_TESTS.isdisjoint(condition.texts):
            continue
        for failed in _failed(condition, holds, _MAX_DEPTH):
            _assume_failed(frame, failed)


def is_copy(frame: FlowFrame, node: nodes.CallExpr) -> bool:
    """Whether the call is `contiguous` of a tensor that is known not to be."""
    if not (made := _method(node, "compacting")) or node.arguments:
        return False
    if isinstance(made, nodes.Name):
        known = frame.strided.get(made.name)
        return known is not None and known is frame.variables.get(made.name)
    return _method(made, "spreading") is not None


def _failed(node: nodes.Expression, holds: bool, depth: int) -> Iterator[nodes.Expression]:
    """The parts of a condition that are surely false."""
    match node := expression(node):
        case nodes.Unary("!", operand) if depth:
            yield from _failed(operand, not holds, depth - 1)
        case nodes.Binary("&&" | "||" as symbol, left, right) if depth:
            for side in (left, right) if holds == (symbol == "&&") else ():
                yield from _failed(side, holds, depth - 1)
        case nodes.Binary("!=", left, right) if holds:
            yield nodes.Binary("==", left, right)
        case _ if not holds:
            yield node


def _assume_failed(frame: FlowFrame, test: nodes.Expression) -> None:
    match test:
        case nodes.Binary("==", left, right):
            _differ(frame, _method(left, "pointer"), _method(right, "pointer"))
        case nodes.CallExpr(_, [other]):
            _differ(frame, _method(test, "identity"), expression(other))
        case nodes.CallExpr(_, []) if isinstance(
            tensor := _method(test, "compactness"), nodes.Name
        ):
            if not (value := frame.variables.get(tensor.name)):
                return
            frame.strided = {**frame.strided, tensor.name: value}
            if len(frame.routine.reaching(tensor)) <= 1:  # It is the tensor that it was before.
                for name in [name for name in frame.variables if name != tensor.name]:
                    _forget_copy(frame, nodes.Name(name, (), None, 0, tensor.index), tensor)


def _differ(frame: FlowFrame, one: nodes.Expression | None, other: nodes.Expression | None) -> None:
    if isinstance(one, nodes.Name) and isinstance(other, nodes.Name):
        _forget_copy(frame, one, other)
        _forget_copy(frame, other, one)


def _forget_copy(frame: FlowFrame, variable: nodes.Name, original: nodes.Name) -> None:
    """Drop a variable that is `original.contiguous()`. Any other view would still share memory."""
    given = [expression(value) for value in frame.routine.reaching(variable)]
    sources = [
        _method(each, "compacting")
        if isinstance(each, nodes.CallExpr) and not each.arguments
        else None
        for each in given
    ]
    if sources and all(isinstance(s, nodes.Name) and s.name == original.name for s in sources):
        frame.set(variable.name, None)


def _method(node: nodes.Expression, kind: str) -> nodes.Expression | None:
    """The object whose method the expression calls, if that method is of this kind."""
    match expression(node):
        case nodes.CallExpr(nodes.MemberExpr(owner, name)) if outside.is_a(
            "methods", kind, name.name
        ):
            return expression(owner)
    return None
