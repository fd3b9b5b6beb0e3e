"""Make up a schema for a callable that has none. It declares no write, and allows any alias."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

import torch

from opgen.inputs.case import SOURCE, Case, TensorSpec, Token, Value, is_list
from opgen.inputs.domain import OPAQUE
from opgen.inputs.hints import hint
from opgen.schema.model import (
    Alias,
    Argument,
    Default,
    ListOf,
    Named,
    OptionalOf,
    Schema,
    Symbol,
    Type,
)
from opgen.targets.launchers.reader import usage_of
from opgen.targets.launchers.usage import Certainty, ParameterUsage
from opgen.targets.parameters import MISSING, Formal, parameters_of

_TYPES_BY_NAME = {"tensor": "Tensor", "real": "float", "integer": "int", "string": "str"}


def schema_of(
    name: str, callee: Any, source: str, examples: Sequence[Case] = (), overload: int = 0
) -> Schema:
    """`source` is an expression for the callable, and `examples` are calls of it."""
    # pybind11 fills in the defaults that Python cannot spell.
    formals = list(takewhile(lambda each: each.default is not ..., parameters_of(callee, overload)))
    known = {each.name: _known_type(each, examples) for each in formals}
    usage, arguments = usage_of(callee, known), []
    for each in formals:
        spelled = known[each.name] or _guessed_type(each, usage)
        default = _default(each, source, has_others=len(formals) > 1)
        if default and isinstance(default.value, Symbol) and spelled.rstrip("?") != "ScalarType":
            spelled = OPAQUE
        is_absent = any(example.get(each.name, 0) is None for example in examples)
        if each.default is None or is_absent or (not each.type and usage.may_be_none(each.name)):
            spelled = spelled.removesuffix("?") + "?"
        arguments.append(Argument(each.name, _type(spelled), default, each.keyword_only))
    results = (Argument("", _type("Tensor[]")),)
    return Schema(name, str(overload + 1) if overload else "", tuple(arguments), results)


def _type(spelled: str) -> Type:
    if spelled.endswith("?"):
        return OptionalOf(_type(spelled[:-1]))
    if spelled.endswith("]"):
        element, _, size = spelled[:-1].rpartition("[")
        return ListOf(_type(element), int(size) if size else None)
    return Named(spelled, Alias(("a",)) if spelled == "Tensor" else None)


def _known_type(formal: Formal, examples: Sequence[Case]) -> str | None:
    """By what it was given, by its annotation, or by its default."""
    given = [_type_of(example.get(formal.name)) for example in examples]
    stated = formal.type and formal.type + "[]" if formal.is_variadic else formal.type
    tensors = (each for each in given if each and each.startswith("Tensor"))
    return next(filter(None, (*tensors, stated, *given, _type_of(_plain(formal.default)))), None)


def _type_of(value: Value) -> str | None:
    if isinstance(value, TensorSpec):
        return "Tensor"
    if isinstance(value, Token):
        return OPAQUE if value.kind == SOURCE else value.kind
    if is_list(value):
        types = sorted(filter(None, map(_type_of, value)), key=lambda each: each != "Tensor")
        return f"{types[0]}[]" if types else None
    return None if value is None else type(value).__name__


def _plain(default: Any) -> Value:
    """A default as a case would have it."""
    if isinstance(default, torch.dtype):
        return Token("ScalarType", str(default).removeprefix("torch."))
    if type(default) in (tuple, list) and all(type(n) in (bool, int, float) for n in default):
        return tuple(default)
    if type(default) in (bool, int, float, complex, str):
        value: Value = default
        return value
    return None if default is None or default is MISSING else Token(SOURCE)


def _guessed_type(formal: Formal, usage: ParameterUsage) -> str:
    """By how the body uses it, and where that leaves doubt by its name."""
    certainty, used = usage.types.get(formal.name, (Certainty.FAINT, None))
    if formal.is_variadic:
        return used if used and used.endswith("[]") and certainty else "Tensor[]"
    named = list(_types_by_name(formal.name))
    if used and certainty >= Certainty.CLEAR:
        return used
    if used and certainty is Certainty.NUMBER:
        return next((each for each in named if each in ("float", "int")), used)
    if used in named or (used and used.endswith("[]") and "Tensor" not in named):
        return str(used)
    return next(iter(named), used or (OPAQUE if formal.default is None else "Tensor"))


def _types_by_name(name: str) -> Iterator[str]:
    if stated := hint("parameter", name).get("type"):
        yield stated
    yield from (type_ for kind, type_ in _TYPES_BY_NAME.items() if hint(kind, name))


def _default(formal: Formal, source: str, has_others: bool) -> Default | None:
    if formal.is_variadic:
        return Default("[]", ()) if has_others else None
    if formal.default is MISSING:
        return None
    value: Any = _plain(formal.default)
    if not isinstance(value, Token):
        return Default(repr(value), value)
    signature = f'__import__("inspect").signature({source})'
    spelled = value.name or f"{signature}.parameters[{formal.name!r}].default"
    return Default(spelled, Symbol(spelled))
