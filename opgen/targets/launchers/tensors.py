"""What a tensor's attributes and methods give, and what they demand of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import torch

from opgen.sources.hints.model import END, Aspect, CompoundTerm, Quantity, Term
from opgen.sources.hints.notes import operation
from opgen.targets.launchers import operators
from opgen.targets.launchers.symbols import (
    Array,
    Symbol,
    as_term,
    is_floating,
    is_shape,
    numel_of,
    rank_of,
)

if TYPE_CHECKING:
    from opgen.targets.launchers.walk import FunctionWalk

_KEEPING = {"contiguous", "clone", "detach", "cuda", "cpu", "requires_grad_", "data"}
_CONVERTING = {"to", "type", "type_as", "float", "double", "half", "bfloat16", "long", "int"}
_FACTORIES = {"empty", "zeros", "ones", "full", "rand", "randn"}
_INDEXING = {"gather", "index_select", "scatter", "scatter_", "scatter_add", "scatter_add_"}
# The types of the keywords that many functions of torch share.
_KEYWORDS = {"dim": "int", "keepdim": "bool", "dtype": "ScalarType", "device": "Device"}


def is_tensors_own(name: str) -> bool:
    """Whether a tensor has this attribute, and no plain value has."""
    others = (int, float, str, list, dict, torch.dtype, torch.device)
    return hasattr(torch.Tensor, name) and not any(hasattr(other, name) for other in others)


def attribute(array: Array, name: str) -> Symbol:
    if name in ("T", "mT"):
        return _swapped(array, -2, -1)
    if name == "ndim":
        return rank_of(array.shape)
    return {"shape": array.shape, "dtype": array.dtype, "data": array}.get(name)


def function(
    body: FunctionWalk, name: str, values: tuple[Symbol, ...], keywords: Mapping[str, Symbol]
) -> Symbol:
    """The result of `torch.name(...)`, which is mostly that of the first argument's method."""
    first = values[0] if values else None
    if name in _FACTORIES:
        _note_keywords(body, keywords)
        return Array(shape=_shape(body, values[:1] if name == "full" else values))
    if name == "Size":
        return first
    if name in ("cat", "stack"):
        body.usage.note(first, "Tensor[]")
    elif name in ("mm", "bmm", "matmul") and values[1:]:
        return operators.product(body, *values[:2])
    elif name == "linear" and values[1:] and (weight := body.usage.as_array(values[1])):
        return operators.product(body, first, _swapped(weight, -2, -1))
    is_method = name.endswith("_like") or (hasattr(torch.Tensor, name) and name != "where")
    if is_method and (array := body.usage.as_array(first, body.found.path)):
        return method(body, array, name, values[1:], keywords)
    _note_keywords(body, keywords)
    return None


def method(
    body: FunctionWalk,
    array: Array,
    name: str,
    values: tuple[Symbol, ...],
    keywords: Mapping[str, Symbol],
) -> Symbol:
    _note_keywords(body, keywords)
    shape = array.shape
    match name, *values:
        case ("size",):
            return operators.size(body, shape, keywords["dim"]) if "dim" in keywords else shape
        case "size", dimension:
            return operators.size(body, shape, dimension)
        case "stride", int(dimension):
            operators.size(body, shape, dimension)
            return _stride(array, dimension)
        case ("dim" | "ndimension",):
            return rank_of(shape)
        case ("numel" | "nelement",):
            return numel_of(shape)
        case ("is_floating_point",):
            return is_floating(array.dtype)
        case "view" | "reshape", *sizes if not isinstance(sizes[0] if sizes else "", str):
            return _reshaped(body, array, _shape(body, values))
        case "view_as" | "reshape_as", Array(_, other):
            return _reshaped(body, array, other)
        case ("flatten",) if not keywords:
            return replace(array, shape=as_term((numel_of(shape),)))
        case "transpose", int(first), int(second):
            operators.size(body, shape, max(first, second, key=abs))
            return _swapped(array, first, second)
        case ("t",):
            return _swapped(array, -2, -1)
        case "unsqueeze", int(at):
            cut = at if at >= 0 else at + 1 or END
            head = operation("join", operators.sliced(shape, 0, cut), CompoundTerm("{}", (1,)))
            return replace(array, shape=operation("join", head, operators.sliced(shape, cut, None)))
        case "squeeze" | "permute" | "flatten" | "unflatten" | "transpose" | "unsqueeze", *_:
            body.usage.note_all(values, "int")
            return replace(array, shape=None)
    return _other_method(body, array, name, values, keywords)


def _other_method(
    body: FunctionWalk,
    array: Array,
    name: str,
    values: tuple[Symbol, ...],
    keywords: Mapping[str, Symbol],
) -> Symbol:
    if name in _KEEPING:
        return array
    if name in _CONVERTING:
        return replace(array, dtype=None)
    if name.endswith("_like"):
        return Array(shape=array.shape)
    if name.removeprefix("new_") in _FACTORIES:
        return function(body, name.removeprefix("new_"), values, keywords)
    if name in _INDEXING:
        body.usage.note_all(values[:1], "int")
        if index := body.usage.as_array(values[1] if values[1:] else keywords.get("index")):
            body.indexes(index.argument, array.argument)
    return None


def _note_keywords(body: FunctionWalk, keywords: Mapping[str, Symbol]) -> None:
    for keyword in keywords.keys() & _KEYWORDS.keys():
        body.usage.note(keywords[keyword], _KEYWORDS[keyword])


def _shape(body: FunctionWalk, values: tuple[Symbol, ...]) -> Term:
    """The shape that is given as one sequence, or as several sizes."""
    if len(values) == 1 and is_shape(values[0]):
        return as_term(values[0])
    sizes = values[0] if len(values) == 1 and isinstance(values[0], tuple) else values
    if len(sizes) > 1:
        body.usage.note_all(sizes, "int")
    return as_term(sizes) if sizes else None


def _reshaped(body: FunctionWalk, array: Array, shape: Term) -> Array:
    numel = numel_of(array.shape)
    if isinstance(shape, CompoundTerm) and shape.operator == "{}" and -1 in shape.operands:
        rest = numel_of(CompoundTerm("{}", tuple(size for size in shape.operands if size != -1)))
        body.demand(numel and operation("==", operation("%", numel, rest), 0))
        free = numel and operation("/", numel, rest)
        shape = as_term(tuple(free if size == -1 else size for size in shape.operands))
    elif numel and shape:
        body.demand(operation("==", numel, numel_of(shape)))
    return replace(array, shape=shape)


def _swapped(array: Array, first: int, second: int) -> Array:
    return replace(array, shape=array.shape and operation("swap", array.shape, first, second))


def _stride(array: Array, dimension: int) -> Term:
    """Any tensor but an argument itself is taken to be contiguous."""
    if array.has_own_shape:
        return Quantity(array.argument, Aspect.STRIDE, dimension)
    if dimension == -1:
        return 1
    return numel_of(operators.sliced(array.shape, dimension + 1, None))
