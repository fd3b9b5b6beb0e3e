"""Python's operators on the values of the walk."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from opgen.dtypes import DTYPES
from opgen.sources.hints.model import END, Aspect, CompoundTerm, Quantity, Term, quantities
from opgen.sources.hints.notes import any_of, operation
from opgen.targets.launchers.symbols import (
    NONE,
    Array,
    LaunchArguments,
    Live,
    Symbol,
    Varying,
    as_term,
    is_shape,
    parameter_of,
    rank_of,
    size_at,
    symbol_of,
    varying,
)
from opgen.targets.launchers.usage import Certainty

if TYPE_CHECKING:
    from opgen.targets.launchers.walk import FunctionWalk

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.FloorDiv: "/",
    ast.Mod: "%",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Is: "==",
    ast.IsNot: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_COUNTS = (Aspect.SIZE, Aspect.NUMEL, Aspect.RANK, Aspect.STRIDE, Aspect.LENGTH)


def truth(body: FunctionWalk, symbol: Symbol) -> Term:
    """The symbol as a condition. It is a `bool` if it is the same for every call."""
    body.usage.note(symbol, "bool", Certainty.FAINT)
    if isinstance(symbol, Quantity | CompoundTerm):
        return symbol
    if isinstance(symbol, Live):
        return False if symbol is NONE else None
    return bool(symbol) if isinstance(symbol, int | float | str | tuple) else None


def binary(body: FunctionWalk, operator: ast.operator, left: Symbol, right: Symbol) -> Symbol:
    sign, sides = _SIGNS.get(type(operator), ""), (left, right)
    if body.grid is not None:
        if sign == "+":  # The left one may be a pointer.
            body.usage.note(right, "float", Certainty.FAINT)
        else:
            body.usage.note_all(sides, "float", Certainty.NUMBER)
        if None in map(as_term, sides):
            return varying(sign, left, right)
    elif isinstance(operator, ast.MatMult):
        return product(body, left, right)
    elif arrays := [side for side in sides if isinstance(side, Array)]:
        return Array(shape=arrays[0].shape if len(arrays) == 1 else None)
    if sign == "+" and isinstance(left, tuple) and isinstance(right, tuple):
        return left + right
    if sign == "+" and any(map(is_shape, sides)):
        return operation("join", as_term(left), as_term(right))
    if sign in ("/", "%", "<<", ">>") and not isinstance(left, str):
        body.usage.note_all(sides, "int")
    if isinstance(operator, ast.Div):
        return operation("/", operation("*", as_term(left), 1.0), as_term(right))
    return operation(sign, as_term(left), as_term(right)) if sign else None


def product(body: FunctionWalk, left: Symbol, right: Symbol) -> Array:
    first, second = (body.usage.as_array(side, body.found.path) for side in (left, right))
    if first and second and first.shape and second.shape:
        body.demand(operation("==", size_at(first.shape, -1), size_at(second.shape, -2)))
    return Array()


def compare(body: FunctionWalk, operator: ast.cmpop, left: Symbol, right: Symbol) -> Symbol:
    if isinstance(operator, ast.In | ast.NotIn):
        is_in = _membership(body, left, right)
        return is_in if isinstance(operator, ast.In) else operation("!", is_in)
    sign = _SIGNS[type(operator)]
    if NONE in (left, right):
        present = _presence(body, left if right is NONE else right)
        return present if sign == "!=" else operation("!", present)
    if isinstance(left, Varying) or isinstance(right, Varying):
        body.usage.note_all((left, right), "int", Certainty.NUMBER)
        return varying(sign, left, right)
    terms = as_term(left), as_term(right)
    if None in terms:
        return None
    for one, other in (terms, terms[::-1]):
        if type_ := _type_of(other):
            # A tensor may be compared with a number too.
            is_clear = type_ not in ("int", "float") or isinstance(other, Quantity | CompoundTerm)
            body.usage.note(one, type_, Certainty.CLEAR if is_clear else Certainty.NUMBER)
    body.notes.compare(*terms)
    return operation(sign, *terms)


def _type_of(term: Term) -> str | None:
    if isinstance(term, str):
        return "ScalarType" if term in DTYPES else "str"
    if isinstance(term, bool | int | float):
        return type(term).__name__
    if is_shape(term):
        return "int[]"
    aspects = {quantity.aspect for quantity in quantities(term)}
    if aspects == {Aspect.DTYPE}:
        return "ScalarType"
    return "int" if aspects.intersection(_COUNTS) else None


def _presence(body: FunctionWalk, symbol: Symbol) -> Term:
    if name := symbol.argument if isinstance(symbol, Array) else parameter_of(symbol):
        body.usage.optional.add(name)
        return Quantity(name, Aspect.PRESENT)
    if symbol is None or isinstance(symbol, CompoundTerm | Varying):
        return None
    return symbol is not NONE


def _membership(body: FunctionWalk, item: Symbol, container: Symbol) -> Term:
    if isinstance(container, Live) and isinstance(container.value, dict):
        container = symbol_of(tuple(container.value))
    if not isinstance(container, tuple):
        return None
    return any_of([as_term(compare(body, ast.Eq(), item, each)) for each in container])


def sliced(shape: Term, start: int | None, stop: int | None) -> Term:
    return shape and operation("slice", shape, start or 0, END if stop is None else stop)


def subscript(body: FunctionWalk, owner: Symbol, index: Symbol) -> Symbol:
    at = index if isinstance(index, int) else None
    if isinstance(owner, tuple):
        return owner[at] if at is not None and -len(owner) <= at < len(owner) else None
    if isinstance(owner, LaunchArguments):
        return owner.values.get(index) if isinstance(index, str) else None
    if is_shape(owner):
        return size(body, as_term(owner), index)
    if isinstance(owner, Live) and type(owner.value) is dict:
        body.demand(_membership(body, index, owner))
        is_known = isinstance(index, int | str) and index in owner.value
        return symbol_of(owner.value[index]) if is_known else None
    if isinstance(owner, Array) or isinstance(index, tuple):
        array = body.usage.as_array(owner, body.found.path)
        if array and isinstance(index, Array):
            body.indexes(index.argument, array.argument)
        return Array(dtype=array.dtype if array else None)
    if name := parameter_of(owner):
        body.usage.note(owner, "int[]", Certainty.FAINT)
        if at is not None:
            body.demand(operation(">", Quantity(name, Aspect.LENGTH), max(at, -at - 1)))
        return _element(body, name, at)
    return None


def size(body: FunctionWalk, shape: Term, dimension: Symbol) -> Term:
    """One size of a shape, which must therefore have that dimension."""
    body.usage.note_all(dimension, "int")
    if not isinstance(dimension, int):
        return shape and operation("at", shape, as_term(dimension))
    body.demand(operation(">", rank_of(shape), max(dimension, -dimension - 1)))
    return size_at(shape, dimension)


def length(body: FunctionWalk, symbol: Symbol) -> Term:
    if isinstance(symbol, tuple):
        return len(symbol)
    if isinstance(symbol, Array):
        return size(body, symbol.shape, 0)
    if is_shape(symbol):
        return rank_of(as_term(symbol))
    body.usage.note(symbol, "int[]", Certainty.FAINT)
    return Quantity(name, Aspect.LENGTH) if (name := parameter_of(symbol)) else None


def item(body: FunctionWalk, over: Symbol) -> Symbol:
    """Any one item of what a loop goes over."""
    if isinstance(over, Varying):
        return over
    if isinstance(over, tuple):
        return over[0] if over and isinstance(over[0], Array) else None
    body.usage.note(over, "int[]", Certainty.FAINT)
    return _element(body, name, None) if (name := parameter_of(over)) else None


def _element(body: FunctionWalk, name: str, at: int | None) -> Symbol:
    if body.usage.types.get(name) == (Certainty.TENSOR, "Tensor[]"):
        return Array.of(name)
    return Quantity(name, Aspect.ELEMENT, at)
