"""The values of the walk through a launcher."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from opgen.dtypes import DTYPES
from opgen.sources.hints.model import Aspect, CompoundTerm, Constant, Quantity, Term
from opgen.sources.hints.notes import any_of, operation

_MOST_ITEMS, _DEEPEST_INDEX = 32, 14
_FLOATING = [name for name, dtype in DTYPES.items() if dtype.kind == "float"]


@dataclass(frozen=True)
class Array:
    """A tensor. It holds the elements of `argument` if that is named, perhaps in another shape."""

    argument: str = ""
    shape: Term = None
    dtype: Term = None

    @classmethod
    def of(cls, argument: str) -> Array:
        return cls(argument, Quantity(argument, Aspect.SHAPE), Quantity(argument, Aspect.DTYPE))

    @property
    def has_own_shape(self) -> bool:
        return self.shape == Quantity(self.argument, Aspect.SHAPE)


@dataclass(frozen=True, eq=False)
class Live:
    """An object that exists already: a module, a function, a table."""

    value: Any


@dataclass(frozen=True, eq=False)
class LocalFunction:
    """A lambda or a nested function, with the variables round it."""

    node: ast.Lambda | ast.FunctionDef
    variables: dict[str, Symbol]


@dataclass(frozen=True, eq=False)
class LaunchArguments:
    """A kernel's arguments by name, as Triton gives them to a heuristic or to a grid."""

    values: dict[str, Symbol]


@dataclass(frozen=True)
class Varying:
    """In a kernel, a value that differs between programs, lanes or rounds of a loop.

    Beside those of a `CompoundTerm`, `operator` may be `range` or `lanes`, for a counter whose
    first operand is its last value, or `load`, for the elements of the argument that is named.
    """

    operator: str
    operands: tuple[Symbol, ...]
    depth: int = field(default=0, compare=False)


# None is a value that is not known, and `NONE` is Python's.
Symbol = Term | Array | Live | LocalFunction | LaunchArguments | Varying | tuple["Symbol", ...]
NONE = Live(None)
CONTEXT = Live(torch.autograd.function.FunctionCtx)


def varying(operator: str, *operands: Symbol) -> Varying | None:
    depth = 1 + max((each.depth for each in operands if isinstance(each, Varying)), default=0)
    return Varying(operator, operands, depth) if depth <= _DEEPEST_INDEX else None


def symbol_of(value: Any, depth: int = 0) -> Symbol:
    if type(value).__name__ == "constexpr":
        value = value.value
    if value is None:
        return NONE
    if type(value) in (bool, int, float, str):
        constant: Constant = value
        return constant
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if type(value) in (tuple, list, set, frozenset) and len(value) <= _MOST_ITEMS and depth < 2:
        items = value if isinstance(value, tuple | list) else sorted(value, key=repr)
        return tuple(symbol_of(item, depth + 1) for item in items)
    return Live(value)


def as_term(symbol: Symbol) -> Term:
    if isinstance(symbol, tuple):
        sizes = tuple(map(as_term, symbol))
        return None if None in sizes else CompoundTerm("{}", sizes)
    return symbol if isinstance(symbol, Quantity | CompoundTerm | Constant) else None


def parameter_of(symbol: Symbol) -> str:
    """The parameter that this is, as it was passed, unless it is known to be a tensor."""
    is_whole = isinstance(symbol, Quantity) and symbol.aspect is Aspect.VALUE
    return symbol.argument if isinstance(symbol, Quantity) and is_whole else ""


def is_shape(symbol: Symbol) -> bool:
    if isinstance(symbol, CompoundTerm):
        if symbol.operator == "?":
            return any(map(is_shape, symbol.operands[1:]))
        return symbol.operator in ("{}", "slice", "join", "swap")
    return isinstance(symbol, Quantity) and symbol.aspect is Aspect.SHAPE


def size_at(shape: Term, at: int) -> Term:
    match shape:
        case Quantity(name, Aspect.SHAPE):
            return Quantity(name, Aspect.SIZE, at)
        case CompoundTerm("{}", sizes):
            return sizes[at] if -len(sizes) <= at < len(sizes) else None
        case CompoundTerm("swap", (inner, int(first), int(second))) if (
            (at < 0) == (first < 0) == (second < 0)
        ):
            return size_at(inner, {first: second, second: first}.get(at, at))
    return shape and operation("at", shape, at)


def rank_of(shape: Term) -> Term:
    match shape:
        case Quantity(name, Aspect.SHAPE):
            return Quantity(name, Aspect.RANK)
        case CompoundTerm("{}", sizes):
            return len(sizes)
        case CompoundTerm("swap", (inner, _, _)):
            return rank_of(inner)
    return shape and operation("len", shape)


def numel_of(shape: Term) -> Term:
    match shape:
        case Quantity(name, Aspect.SHAPE):
            return Quantity(name, Aspect.NUMEL)
        case CompoundTerm("swap", (inner, _, _)):
            return numel_of(inner)
    return shape and operation("prod", shape)


def is_floating(dtype: Term) -> Term:
    return dtype and any_of([operation("==", dtype, each) for each in _FLOATING])


def merged(condition: Term, chosen: Symbol, otherwise: Symbol) -> Symbol:
    """The value that is `chosen` if the condition holds."""
    if chosen is otherwise or (type(chosen) is type(otherwise) and chosen == otherwise):
        return chosen
    arms = chosen, otherwise
    if isinstance(chosen, tuple) and isinstance(otherwise, tuple):
        if len(chosen) == len(otherwise):
            return tuple(merged(condition, *pair) for pair in zip(chosen, otherwise, strict=True))
        shorter, longer = sorted((chosen, otherwise), key=len)
        if condition is None and longer[: len(shorter)] == shorter:  # Arguments were appended.
            return longer
    if any(isinstance(arm, Varying) for arm in arms):
        return varying("?", condition, *arms)
    if arrays := [arm for arm in arms if isinstance(arm, Array)]:
        first, last = arrays[0], arrays[-1]
        if first.argument != last.argument:
            return first if first.argument else last
        shape = merged(condition, first.shape, last.shape)
        dtype = merged(condition, first.dtype, last.dtype)
        return replace(first, shape=as_term(shape), dtype=as_term(dtype))
    if NONE in arms or condition is None:
        # A parameter that gets a fallback is still that parameter.
        return next((arm for arm in arms if parameter_of(arm)), None)
    return operation("?", condition, as_term(chosen), as_term(otherwise))
