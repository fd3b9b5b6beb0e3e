"""Decides the conditions that a caller's literal arguments settle, so dead writes are left out."""

from collections.abc import Mapping

from opgen.sources.cpp import outside
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression

# A truth value, which for a pointer or an optional says whether it is set, or `Enum::item`.
Constant = bool | tuple[str, str]

_LITERALS = {"true": True, "false": False, "nullptr": False, "NULL": False, "nullopt": False}
_MAX_DEPTH = 6


def constant(
    node: nodes.Expression, routine: Routine, known: Mapping[str, Constant], depth: int = 0
) -> Constant | None:
    """`known` has the parameters that are constant. None is for all that is not certain."""
    if depth > _MAX_DEPTH:
        return None

    def of(inner: nodes.Expression) -> Constant | None:
        return constant(inner, routine, known, depth + 1)

    match expression(node):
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
        case nodes.Call(nodes.Member(owner, nodes.Name("has_value" | "defined" | "value"))):
            return of(owner)
        case nodes.Call(nodes.Member(_, nodes.Name(name))):
            return (outside.is_a("methods", "pointer", name) and name != "data") or None
        case nodes.Unary("!", operand):
            return not value if isinstance(value := of(operand), bool) else None
        case nodes.Binary("&&" | "||" as operator, left, right):
            deciding, sides = operator == "||", (of(left), of(right))
            if deciding in sides:
                return deciding
            return not deciding if sides == (not deciding, not deciding) else None
        case nodes.Binary("==" | "!=" as operator, left, right) if known:
            equal = _equal(of(left), of(right))
            return None if equal is None else equal == (operator == "==")
        case nodes.Conditional(condition, chosen, otherwise):
            if isinstance(value := of(condition), bool):
                return of(chosen if value else otherwise)
    return None


def _equal(left: Constant | None, right: Constant | None) -> bool | None:
    if isinstance(left, tuple) and isinstance(right, tuple):
        return left == right if left[0] == right[0] else None
    if isinstance(left, bool) and isinstance(right, bool) and not (left and right):
        return left == right  # Two pointers that are set may still differ.
    return None
