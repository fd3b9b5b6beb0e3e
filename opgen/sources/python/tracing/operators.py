"""What indexing and conditions make of the values in a kernel."""

import ast
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from opgen.sources.python.tracing.facts import UNKNOWN, Fact, Kind

Evaluate = Callable[[ast.expr], Fact]

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}


def subscript(node: ast.Subscript, evaluate: Evaluate) -> Fact:
    """An item or a view. Indexing by a tensor copies, so an index that may be one gives none."""
    owner = evaluate(node.value)
    indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    facts = [evaluate(index) for index in indices]
    if owner.items is not None:
        at = facts[0].constant[0] if facts and facts[0].constant else None
        return owner.items[at] if type(at) is int and at < len(owner.items) else UNKNOWN
    if isinstance(node.value, ast.Attribute) and node.value.attr == "shape":
        return Fact(is_integer=not isinstance(node.slice, ast.Slice))
    if owner.holds(Kind.POINTER):
        return owner
    if owner.holds(Kind.LIST):
        return owner if isinstance(node.slice, ast.Slice) else owner.element()
    pairs = zip(indices, facts, strict=True)
    if not all(isinstance(i, ast.Slice) or f.is_integer or f.constant for i, f in pairs):
        return UNKNOWN
    is_dense = len(indices) == 1 and not getattr(node.slice, "step", None)
    is_item = all(fact.is_integer for fact in facts)
    views = (
        a.item() if is_item else replace(a, is_view=True, may_be_scalar=False)
        for a in owner.aliases
    )
    return Fact(tuple(view if is_dense else replace(view, is_dense=False) for view in views))


def logic(node: ast.UnaryOp | ast.BoolOp | ast.Compare, evaluate: Evaluate) -> Fact:
    """The value of a condition, as far as constants decide it."""
    match node:
        case ast.UnaryOp(op, operand):
            fact = evaluate(operand)
            if isinstance(op, ast.Not):
                return UNKNOWN if fact.truth is None else Fact.of(not fact.truth)
            return Fact(is_integer=fact.is_integer)
        case ast.BoolOp(op, operands):
            is_known = True
            for operand in operands:
                fact = evaluate(operand)
                if fact.truth is isinstance(op, ast.Or):
                    return fact if is_known else Fact(truth=fact.truth)
                is_known &= fact.truth is not None
            return fact if is_known else UNKNOWN
        case ast.Compare(left, [op], [right]):
            one, other = evaluate(left), evaluate(right)
            if isinstance(op, ast.Is | ast.IsNot) and other.constant == (None,):
                if one.constant or not one.may_be_none:
                    return Fact.of((one.constant == (None,)) == isinstance(op, ast.Is))
            elif one.constant and other.constant and type(op) in _COMPARISONS:
                is_ordered = one.is_integer and other.is_integer
                if is_ordered or isinstance(op, ast.Eq | ast.NotEq):
                    return Fact.of(_COMPARISONS[type(op)](one.constant, other.constant))
    return UNKNOWN
