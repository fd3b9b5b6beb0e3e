"""The parameters of a live callable, with the types that it states, spelled as in a schema."""

import ast
import inspect
import re
from collections.abc import Iterator
from types import FunctionType
from typing import Any, NamedTuple

import torch

from opgen.inputs.domain import OPAQUE
from opgen.sources.hints.model import Constant

PLAIN_CLASSES = (torch.Tensor, bool, int, float, str, list, tuple, torch.dtype)
MISSING = inspect.Parameter.empty

_TYPES = {
    **{name: name for name in ("bool", "int", "float", "complex", "str", "Generator")},
    **dict.fromkeys(("SupportsInt", "SupportsIndex", "SymInt"), "int"),
    **dict.fromkeys(("SupportsFloat", "Number", "Real"), "float"),
    **dict.fromkeys(("dtype", "ScalarType"), "ScalarType"),
    "Parameter": "Tensor",
    "Size": "int[]",
    "device": "Device",
    "Scalar": "Scalar",
}
_LISTS = {"list", "List", "Sequence", "Iterable", "tuple", "Tuple"}
_SAYS_NOTHING = {"Any", "object", "constexpr", *_LISTS}


class Formal(NamedTuple):
    """A parameter. `type` is None if it is not stated, and `choices` are those of a `Literal`."""

    name: str
    type: str | None = None
    default: Any = MISSING
    keyword_only: bool = False
    is_variadic: bool = False
    choices: tuple[Constant, ...] = ()


def is_autograd_function(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, torch.autograd.Function)


def applied_by(value: Any) -> Any:
    """The Function whose `apply` this is, or None."""
    is_apply = inspect.ismethod(value) and value.__name__ == "apply"
    return value.__self__ if is_apply and is_autograd_function(value.__self__) else None


def takes_context(function: Any) -> bool:
    return function.setup_context is torch.autograd.Function.setup_context


def unwrapped(function: Any) -> Any:
    """The function inside its decorators, even those that do not use `functools.wraps`."""
    function = inspect.unwrap(getattr(function, "_init_fn", function))
    if isinstance(function, FunctionType) and function.__code__.co_flags & inspect.CO_VARARGS:
        held = inspect.getclosurevars(function).nonlocals.values()
        inner = [each for each in held if isinstance(each, FunctionType) and each is not function]
        if len(inner) == 1:
            return unwrapped(inner[0])
    return function


def parameters_of(callee: Any, overload: int = 0) -> list[Formal]:
    """Those of a Function are its `forward`'s, without the context. `**keywords` is left out.

    Raises `ValueError` if the callable does not tell.
    """
    owner = callee if is_autograd_function(callee) else applied_by(callee)
    if signatures := bound_signatures(callee):
        return list(_bound_parameters(signatures[overload]))
    function = unwrapped(owner.forward if owner else callee)
    listed = list(inspect.signature(function).parameters.values())
    if owner and takes_context(owner) and listed and listed[0].kind is not listed[0].VAR_POSITIONAL:
        del listed[0]
    scope = getattr(function, "__globals__", {})
    return [
        Formal(
            each.name,
            None if each.annotation is MISSING else annotated_type(each.annotation, scope),
            each.default,
            each.kind is each.KEYWORD_ONLY,
            each.kind is each.VAR_POSITIONAL,
            _choices(_node(each.annotation, scope)),
        )
        for each in listed
        if each.kind is not each.VAR_KEYWORD
    ]


def stated_types(callee: Any) -> dict[str, str | None]:
    """The type of each parameter of compiled code: a pybind11 function, or an op of `torch.ops`."""
    if isinstance(callee, torch._ops.OpOverloadPacket) and callee.overloads():
        callee = getattr(callee, callee.overloads()[0])
    if isinstance(callee, torch._ops.OpOverload):
        return {each.name: annotated_type(str(each.type)) for each in callee._schema.arguments}
    if bound_signatures(callee):
        return {each.name: each.type for each in parameters_of(callee)}
    return {}


def bound_signatures(callee: Any) -> list[str]:
    """The parameters of each overload of a pybind11 function, as its docstring lists them."""
    if not inspect.isbuiltin(callee) or inspect.ismodule(callee.__self__) or not callee.__self__:
        return []
    line = rf"^(?:\d+\. )?{re.escape(callee.__name__)}\((.*)\) -> .*$"
    return re.findall(line, callee.__doc__ or "", re.MULTILINE)


def _bound_parameters(signature: str) -> Iterator[Formal]:
    keyword_only = False
    for item in re.split(r", (?=\w+: |\*|/(?:,|$))", signature):
        declared, _, default = item.partition(" = ")
        name, _, annotation = declared.partition(": ")
        keyword_only |= name.startswith("*")
        if name.isidentifier():
            yield Formal(name, annotated_type(annotation), _literal(default), keyword_only)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text) if text else MISSING
    except (ValueError, SyntaxError):  # It has a default, which only C++ can spell.
        return ...


def annotated_type(annotation: Any, scope: dict[str, Any] | None = None) -> str | None:
    """The type that an annotation gives, or None if it leaves that open."""
    node = _node(annotation, scope or {})
    return _type(node) if node else OPAQUE


def _node(annotation: Any, scope: dict[str, Any]) -> ast.expr | None:
    if isinstance(annotation, str) and annotation.isidentifier():  # It may be an alias.
        annotation = scope.get(annotation, annotation)
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    try:
        return ast.parse(text.replace("::", "."), mode="eval").body
    except SyntaxError:
        return None


def _type(node: ast.expr) -> str | None:
    match node:
        case ast.Constant(None):
            return "NoneType"
        case ast.Constant(str(text)) | ast.Call(_, [ast.Constant(str(text))]):
            return annotated_type(text)
        case ast.Name(name) | ast.Attribute(_, name):
            if name in _SAYS_NOTHING:
                return None
            return "Tensor" if name.endswith("Tensor") else _TYPES.get(name, OPAQUE)
        case ast.BinOp(left, ast.BitOr(), right):
            return _union([_type(left), _type(right)])
        case ast.Subscript(ast.Name(name) | ast.Attribute(_, name), inner):
            return _generic(name, inner.elts if isinstance(inner, ast.Tuple) else [inner])
    return OPAQUE


def _generic(name: str, members: list[ast.expr]) -> str | None:
    if not members:
        return None
    if name == "Literal":
        return _union([type(m.value).__name__ for m in members if isinstance(m, ast.Constant)])
    first = _type(members[0])
    if name in ("Union", "Optional"):
        return _union([*map(_type, members), *(["NoneType"] if name == "Optional" else [])])
    if name in _LISTS:
        is_fixed = len(members) > 1 and not isinstance(members[-1], ast.Constant)
        size = len(members) if is_fixed else ""
        return first if first in (None, OPAQUE) else f"{first}[{size}]"
    # As `Annotated[Tensor, ...]`, or jaxtyping's `Float[Tensor, "rows columns"]`.
    return first if name == "Annotated" or (first == "Tensor" and members[1:]) else OPAQUE


def _union(types: list[str | None]) -> str | None:
    """The first member that can be made up stands for them all."""
    given = [each for each in types if each != "NoneType"]
    chosen = next((each for each in given if each != OPAQUE), OPAQUE)
    return chosen and chosen.removesuffix("?") + "?" if len(given) < len(types) else chosen


def _choices(node: ast.expr | None) -> tuple[Constant, ...]:
    return tuple(
        each.value
        for outer in (ast.walk(node) if node else ())
        if isinstance(outer, ast.Subscript) and ast.unparse(outer.value).endswith("Literal")
        for each in ast.walk(outer.slice)
        if isinstance(each, ast.Constant) and isinstance(each.value, Constant)
    )
