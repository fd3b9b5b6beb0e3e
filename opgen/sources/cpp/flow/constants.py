"""Decides the conditions that a caller's literal arguments settle, so dead writes are left out."""

import operator
import re
from collections.abc import Callable, Mapping

from opgen.sources.cpp import outside
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression

# An integer, `Enum::item`, or a truth value, which for a pointer or an optional says if it is set.
Constant = bool | int | tuple[str, str]

_LITERALS = {"true": True, "false": False, "nullptr": False, "NULL": False, "nullopt": False}
_INTEGER = re.compile(r"(0|[1-9]\d{0,18})[uUlL]*")
_ORDERS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MAX_DEPTH = 6


def truth(value: Constant | None) -> bool | None:
    """What a condition makes of a constant."""
    return bool(value) if isinstance(value, int) else None


def constant(
    node: nodes.Expression, routine: Routine, known: Mapping[str, Constant], depth: int = 0
) -> Constant | None:
    """The value of an expression, or None unless it is certain.

    `known` has the parameters that are constant.
    """
    if depth > _MAX_DEPTH:
        return None

    def of(inner: nodes.Expression) -> Constant | None:
        return constant(inner, routine, known, depth + 1)

    match expression(node):
        case nodes.LiteralExpr(text) if digits := _INTEGER.fullmatch(text):
            return int(digits[1])
        case nodes.Name(name) if name in _LITERALS:
            return _LITERALS[name]
        case nodes.Name(name, ()) if name in known:
            return known[name]
        case nodes.Name(name, ()) if known and len(routine.assigned(name)) == 1:
            local = routine.local(name)
            is_fixed = local and local.type.is_const and not local.type.is_pointer
            return of(routine.assigned(name)[0]) if is_fixed else None
        case nodes.Name(name, (*_, owner), None) if owner[0].isupper() and name != "value":
            return owner, name
        case nodes.Cast(_, operand):
            return of(operand)
        case nodes.CallExpr(nodes.MemberExpr(owner, nodes.Name("has_value" | "defined" | "value"))):
            return of(owner)
        case nodes.CallExpr(nodes.MemberExpr(_, nodes.Name(name))):
            return (outside.is_a("methods", "pointer", name) and name != "data") or None
        case nodes.Unary("!", operand):
            return None if (holds := truth(of(operand))) is None else not holds
        case nodes.Binary("&&" | "||" as symbol, left, right):
            deciding, sides = symbol == "||", (truth(of(left)), truth(of(right)))
            if deciding in sides:
                return deciding
            return not deciding if sides == (not deciding, not deciding) else None
        case nodes.Binary("==" | "!=" as symbol, left, right) if known:
            same = equal(of(left), of(right))
            return None if same is None else same == (symbol == "==")
        case nodes.Binary(symbol, left, right) if known and symbol in _ORDERS:
            if type(one := of(left)) is int and type(other := of(right)) is int:
                return _ORDERS[symbol](one, other)
        case nodes.Ternary(condition, chosen, otherwise):
            if (holds := truth(of(condition))) is not None:
                return of(chosen if holds else otherwise)
    return None


def equal(left: Constant | None, right: Constant | None) -> bool | None:
    """Whether two constants are equal, or None if that is not known."""
    if isinstance(left, tuple) and isinstance(right, tuple):
        return left == right if left[0] == right[0] else None
    if type(left) is int and type(right) is int:
        return left == right
    if isinstance(left, int) and isinstance(right, int) and not (left and right):
        return left == right  # Two pointers that are set may still differ.
    return None
